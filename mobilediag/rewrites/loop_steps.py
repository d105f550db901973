"""An op that works in steps, as a Loop. That takes any length, but needs a Module."""

from mobilediag.rewrites import unroll_attention, unroll_recurrence
from mobilediag.rewrites.engine.draft import Draft, Rewrite, qualified_type
from mobilediag.rewrites.parts import scans
from mobilediag.rewrites.parts.steps import looped

_WRITERS = {
    **dict.fromkeys(unroll_recurrence.REWRITE.op_types, unroll_recurrence.write_steps),
    **dict.fromkeys(unroll_attention.REWRITE.op_types, unroll_attention.write_steps),
    **dict.fromkeys(("CumProd", "LogCumSumExp"), scans.write_steps),
}


def _write(draft: Draft) -> None:
    _WRITERS[qualified_type(draft.node)](draft, looped)


REWRITE = Rewrite(
    "loop-steps",
    "Write one step in a Loop that carries its own counter and results.",
    _WRITERS.keys(),
    _write,
    last_resort=True,
)
