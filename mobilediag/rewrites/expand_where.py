"""Give a Where operands of its full shape, so that MNN has nothing to broadcast."""

from math import prod

from mobilediag.rewrites.engine.dims import DeclinedError, broadcast_dims, planned
from mobilediag.rewrites.engine.draft import BUDGETS, Draft, Rewrite
from mobilediag.rewrites.parts.repeats import expanded, repeated_runs


def _write(draft: Draft, which: tuple[int, ...], budget: int) -> None:
    operands = draft.operands()
    target = broadcast_dims(*(x.shape for x in operands))
    for index in which:
        x = operands[index]
        if prod(planned(x.shape)) > 1 and repeated_runs(x.shape, target):  # MNN reads a single element rightly
            operands[index] = expanded(draft, x, target, budget)
    if not draft.ops:
        raise DeclinedError("no operand is broadcast")
    draft.set_output(draft.same_op(operands, target))
    if which != (2,):
        draft.summary = "Expand the operands of the Where to the shape of its result first."


_VARIANTS = [(which, budget) for which in ((2,), (0, 1, 2)) for budget in BUDGETS[:2]]
REWRITE = Rewrite(
    "expand-where",
    "Expand the last operand of the Where to the shape of its result first.",
    frozenset({"Where"}),
    _write,
    _VARIANTS,
)
