"""A Tile or Expand as Expands of at most three axes. A repeating region has a zero stride, so these never fuse."""

from mobilediag.base.phrases import counted
from mobilediag.rewrites.engine.draft import BUDGETS, Draft, Rewrite
from mobilediag.rewrites.parts.repeats import (
    REPEATS,
    repeated,
)


def _write(draft: Draft, budget: int, merge: bool) -> None:
    draft.set_output(repeated(draft, budget, merge))
    count, op_type = sum(op.op_type == "Expand" for op in draft.ops), draft.node.op_type
    draft.summary = {
        0: f"Remove the {op_type}: it repeats nothing.",
        1: f"Replace the {op_type} with one Expand, which repeats by a zero stride.",
    }.get(count, f"Replace the {op_type} with {counted(count, 'Expand')}, each along few axes.")


REWRITE = Rewrite(
    "split-repeat",
    "Repeat with Expands of at most three axes.",
    REPEATS,
    _write,
    [(budget, merge) for merge in (False, True) for budget in BUDGETS],
)
