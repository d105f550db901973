"""A ReduceProd as products of the two halves of each axis."""

from mobilediag.rewrites.engine.dims import settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.reductions import reduced_axes
from mobilediag.rewrites.engine.tensors import Tensor, given


def _product(x: Tensor, axis: int) -> Tensor:
    (length,) = settled([x.shape[axis]])
    if length == 1:
        return x
    half, odd = divmod(length, 2)
    pairs = _product(x.narrow(axis, 0, half) * x.narrow(axis, half, half), axis)
    return pairs * x.narrow(axis, length - 1, 1) if odd else pairs


def _write(draft: Draft) -> None:
    y, axes, keep = given(draft), reduced_axes(draft), draft.node.attrs.get("keepdims", 1)
    for axis in axes:
        y = _product(y, axis)
    y.reshape(*(size for axis, size in enumerate(y.shape) if keep or axis not in axes)).output()
    draft.exact = False


REWRITE = Rewrite(
    "halving-product", "Multiply the two halves of the axis until one value is left.", {"ReduceProd"}, _write
)
