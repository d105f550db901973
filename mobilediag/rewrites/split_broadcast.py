"""A broadcast along separate axes: expand the smaller side first, until what is left fits one region."""

from mobilediag.rewrites.engine.dims import DeclinedError, broadcast_dims
from mobilediag.rewrites.engine.draft import BUDGETS, Draft, Rewrite
from mobilediag.rewrites.parts.repeats import BINARY, expanded, repeated_runs, rounds_by_path, short_of


def _write(draft: Draft, left: tuple[int, int], budget: int) -> None:
    operands = draft.operands()
    target = broadcast_dims(*(x.shape for x in operands))
    if len(operands) != 2:
        left = (0, 0)
    grown = []
    for x, spared in zip(operands, (*left, 0), strict=False):
        shape = short_of(x.shape, target, spared)
        grown.append(expanded(draft, x, shape, budget) if repeated_runs(x.shape, shape) else x)
    grown += [expanded(draft, x, target, budget) for x in operands[len(grown) :]]
    if not draft.ops:
        raise DeclinedError("no operand is repeated along separate axes")
    draft.set_output(draft.same_op(grown, target))
    draft.exact = not rounds_by_path(draft.node)
    how = "along some of the broadcast axes first" if any(left) else "to the full shape first, a few axes at a time"
    draft.summary = f"Expand the smaller operand of the {draft.node.op_type} {how}."


_LEFT = ((1, 1), (2, 2), (0, 1), (1, 0), (0, 0))
REWRITE = Rewrite(
    "split-broadcast",
    "Expand the smaller operand along one of the broadcast axes first.",
    BINARY,
    _write,
    [(left, budget) for left in _LEFT for budget in BUDGETS[:2]],
)
