"""A Slice of high rank: merge the axes that it leaves alone, which MNN doesn't, and cut few axes at a time."""

from mobilediag.rewrites.engine.draft import BUDGETS, Draft, Rewrite
from mobilediag.rewrites.parts.slices import (
    Flip,
    cuts_of,
    sliced,
)


def _write(draft: Draft, budget: int, flip: Flip) -> None:
    cuts = cuts_of(draft)
    draft.set_output(sliced(draft, draft.operand(), cuts, budget, flip))
    if any(cut.step < 0 for cut in cuts):
        draft.summary = {
            "in place": "Reverse one axis at a time, with the other axes merged into at most two.",
            "in front": "Move the reversed axis to the front, with the other axes merged, and reverse it there.",
            "gather": "Reverse the axis with a Gather of constant indices.",
        }[flip]
    elif not cuts:
        draft.summary = "Remove the Slice: it takes everything."
    else:
        several = sum(op.op_type == "Slice" for op in draft.ops) > 1
        draft.summary = f"Merge the axes that the Slice leaves alone first{', and cut in steps' if several else ''}."


_VARIANTS = [(budget, flip) for flip in ("in place", "in front", "gather") for budget in BUDGETS]
REWRITE = Rewrite(
    "split-slice",
    "Cut a few merged axes at a time, and reverse on three axes or with a Gather.",
    frozenset({"Slice"}),
    _write,
    _VARIANTS,
)
