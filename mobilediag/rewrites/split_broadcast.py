"""A broadcast along separate axes: expand the smaller side first, until what is left fits one region."""

from mobilediag.ir.source import Node
from mobilediag.rewrites.engine.dims import DeclinedError, Dims, broadcast_dims
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.split_repeat import BUDGETS, expanded, partly, repeated_runs

BINARY = frozenset(
    {"Add", "Sub", "Mul", "Div", "Pow", "Mod", "Max", "Min", "Sum", "Mean", "And", "Or", "Xor", "BitShift"}
    | {"Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "BitwiseAnd", "BitwiseOr", "BitwiseXor"}
)


def rounds_by_path(node: Node) -> bool:
    """Runtimes take a shortcut for these when an operand is broadcast, and it can round differently."""
    return node.op_type in ("MatMul", "Pow")


def short_of(source: Dims, target: Dims, left: int) -> Dims:
    """`target`, but for the `left` longest runs of repeats, which the op itself broadcasts."""
    repeats = repeated_runs(source, target)
    return partly(source, target, [axis for run in repeats[: max(len(repeats) - left, 0)] for axis in run])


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
    if not draft.steps:
        raise DeclinedError("no operand is repeated along separate axes")
    draft.give(draft.again(grown, target))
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
