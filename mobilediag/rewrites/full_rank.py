"""Operands with as many axes as the result, so that a GPU lays them out alike."""

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, aligned, broadcast_dims, product
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import all_given, given
from mobilediag.rewrites.parts.repeats import BINARY


def _product(draft: Draft) -> None:
    left, right = given(draft), given(draft, 1)
    if min(left.rank, right.rank) > 1:
        raise DeclinedError("no operand is a vector")
    y = (left.unsqueeze(0) if left.rank == 1 else left) @ (right.unsqueeze(1) if right.rank == 1 else right)
    y.reshape(*y.shape[:-2], *y.shape[-2:-1][: left.rank - 1], *y.shape[-1:][: right.rank - 1]).output()
    draft.summary, draft.exact = "Make the vector a matrix of one row or column, and squeeze the result.", False


def _write(draft: Draft) -> None:
    if draft.node.op_type == "MatMul":
        return _product(draft)
    operands = all_given(draft)
    shape = broadcast_dims(*(x.shape for x in operands))
    raised = [x if product(x.shape) == ONE else x.reshape(*aligned(x.shape, len(shape))) for x in operands]
    if all(new.shape == old.shape for new, old in zip(raised, operands, strict=True)):
        raise DeclinedError("its operands have the rank of the result")
    return draft.set_output(draft.same_op([x.view for x in raised], shape))


REWRITE = Rewrite(
    "full-rank",
    "Unsqueeze each operand to the rank of the result.",
    {*BINARY, "Where", "MatMul"},
    _write,
)
