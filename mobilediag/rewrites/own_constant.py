"""An op whose constants differ in shape from those of other ops, since the converter stores equal ones only once."""

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, aligned, broadcast_dims
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given
from mobilediag.rewrites.parts.repeats import BINARY


def _gather(draft: Draft) -> None:
    """A table gets a last axis of 1, and indices a first one."""
    table, indices, axis = given(draft), given(draft, 1), draft.axis()
    is_table, is_listed = (bool(value and value.constant) for value in draft.node.inputs)
    taken = (table.unsqueeze(-1) if is_table else table).take(axis, indices.unsqueeze(0) if is_listed else indices)
    taken.reshape(*table.shape[:axis], *indices.shape, *table.shape[axis + 1 :]).output()


def _write(draft: Draft, extra: int) -> None:
    """`extra` is how many more axes than the result a constant gets."""
    stored = [bool(value and value.constant) for value in draft.node.inputs]
    if not any(stored):
        raise DeclinedError("the converter makes the constant")
    if draft.node.op_type == "Gather":
        return _gather(draft)
    operands = draft.operands()
    shape = broadcast_dims(*(x.shape for x in operands))
    inputs = [
        x.reshaped(aligned(x.shape, len(shape) + extra)) if is_stored or (extra and x.shape) else x
        for x, is_stored in zip(operands, stored, strict=True)
    ]
    if all(new.shape == old.shape for new, old in zip(inputs, operands, strict=True)):
        raise DeclinedError("")
    return draft.set_output(draft.same_op(inputs, (*[ONE] * extra, *shape)).reshaped(shape), here=True)


REWRITE = Rewrite(
    "own-constant",
    "Give its constants more axes of length 1, so that the converter doesn't merge them with equal ones.",
    {*BINARY, "Where", "Gather"},
    _write,
    [(0,), (1,)],
)
