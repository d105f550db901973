"""A Slice with its axes named and its starts inside them, which MNN reads as ONNX does."""

from mobilediag.rewrites.engine.draft import BUDGETS, Draft, Rewrite
from mobilediag.rewrites.parts.slices import Flip, cuts_of, sliced


def _write(draft: Draft, flip: Flip) -> None:
    draft.set_output(sliced(draft, draft.operand(), cuts_of(draft), BUDGETS[1], flip))


REWRITE = Rewrite(
    "plain-slice",
    "Name the Slice's axes, and keep each start inside its axis.",
    frozenset({"Slice"}),
    _write,
    [("in front",), ("gather",)],
)
