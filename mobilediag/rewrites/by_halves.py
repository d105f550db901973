"""A ReduceProd, or a ReduceMax or ReduceMin of integers, as binary ops on the two halves of each axis."""

from mobilediag.rewrites.engine.dims import DeclinedError, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, given
from mobilediag.rewrites.parts.reductions import kept_axes, reduced_axes

_BINARY = {"ReduceProd": "Mul", "ReduceMax": "Max", "ReduceMin": "Min"}
_INTEGER_EXTREMES = 12  # the opset from which Max and Min take integers


def _folded(x: Tensor, axis: int, op_type: str) -> Tensor:
    (length,) = settled([x.shape[axis]])
    if length == 1:
        return x
    half, odd = divmod(length, 2)
    pairs = _folded(x.narrow(axis, 0, half).apply(op_type, x.narrow(axis, half, half)), axis, op_type)
    return pairs.apply(op_type, x.narrow(axis, length - 1, 1)) if odd else pairs


def _write(draft: Draft) -> None:
    y, axes, op_type = given(draft), reduced_axes(draft), _BINARY[draft.node.op_type]
    if op_type != "Mul" and ("int" not in y.dtype or draft.opset < _INTEGER_EXTREMES):
        raise DeclinedError(f"it takes a {op_type} of integers, which needs opset {_INTEGER_EXTREMES}")
    for axis in axes:
        y = _folded(y, axis, op_type)
    y.reshape(*kept_axes(draft, y.shape, axes)).output()
    draft.exact = op_type != "Mul"


REWRITE = Rewrite("by-halves", "Combine the two halves of the axis until one value is left.", _BINARY.keys(), _write)
