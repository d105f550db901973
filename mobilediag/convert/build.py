"""The ops that translations and passes are written with. Those that can do so tolerate unknown shapes."""

from collections.abc import Sequence
from itertools import zip_longest
from math import prod

from mobilediag.convert.net import MAX_EXPANSION, NO_PARAMS, Net, NetTensor, Params
from mobilediag.ir.ops import MNN_COMPARISONS
from mobilediag.ir.sizes import Shape


class NotModelledError(Exception):
    """The message says why an op has no counterpart in the converted graph."""


def bounded(count: int) -> int:
    """A number of ops about to be made of one."""
    if not 0 < count <= MAX_EXPANSION:
        raise NotModelledError(f"the converter would write it out as {count:,} ops")
    return count


def broadcast(*shapes: Shape | None) -> Shape | None:
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes):
        return None
    columns = zip_longest(*[reversed(shape) for shape in known], fillvalue=1)
    return tuple([max(column) if min(column) else 0 for column in columns])[::-1]


def scalar(net: Net, value: float) -> NetTensor:
    return net.constant(value, "float32")


def weights(net: Net, shape: Shape, dtype: str = "float32") -> NetTensor:
    """A folded constant whose contents nothing asks for."""
    return NetTensor(f"{net.name}/Const", shape, dtype, constant=True, folded=True)


def same_shape(net: Net, op_type: str, source: NetTensor, params: Params = NO_PARAMS, dtype: str = "") -> NetTensor:
    return net.op(op_type, [source], source.shape, params, dtype)


def unary(net: Net, kind: str, source: NetTensor) -> NetTensor:
    return net.op("UnaryOp", [source], source.shape, {"opType": kind})


def binary(net: Net, kind: str, left: NetTensor, right: NetTensor | float) -> NetTensor:
    other = right if isinstance(right, NetTensor) else net.constant(right, left.dtype)
    shape = left.shape if other.shape in ((), left.shape) else broadcast(left.shape, other.shape)
    return net.op("BinaryOp", [left, other], shape, {"opType": kind}, "int32" if kind in MNN_COMPARISONS else "")


def select(net: Net, condition: NetTensor, chosen: NetTensor, otherwise: NetTensor) -> NetTensor:
    shape = broadcast(condition.shape, chosen.shape, otherwise.shape)
    return net.op("Select", [condition, chosen, otherwise], shape, dtype=chosen.dtype)


def clamp(net: Net, source: NetTensor, low: float, high: float) -> NetTensor:
    return same_shape(net, "ReLU6", source, {"minValue": low, "maxValue": high})


def cast(net: Net, source: NetTensor, dtype: str) -> NetTensor:
    return same_shape(net, "Cast", source, {"dstT": "DT_FLOAT" if dtype == "float32" else f"DT_{dtype.upper()}"}, dtype)


def reshape(net: Net, source: NetTensor, shape: Sequence[int], *measured: NetTensor) -> NetTensor:
    """`measured` are the tensors from whose shapes the converter has the new one computed."""
    sizes = net.from_shapes(net.constant(shape), *measured)
    return net.op("Reshape", [source, sizes], tuple(shape), {"dimType": "NCHW"})


def squeeze(net: Net, source: NetTensor, axis: int) -> NetTensor:
    shape = source.dims
    return net.op("Squeeze", [source], shape[:axis] + shape[axis + 1 :], {"squeezeDims": [axis]})


def unsqueeze(net: Net, source: NetTensor, axis: int) -> NetTensor:
    shape = source.dims
    return net.op("Unsqueeze", [source], (*shape[:axis], 1, *shape[axis:]), {"squeezeDims": [axis]})


def permute(net: Net, source: NetTensor, order: Sequence[int]) -> NetTensor:
    return net.op("Permute", [source], tuple([source.dims[axis] for axis in order]), {"dims": list(order)})


def transpose(net: Net, source: NetTensor, order: Sequence[int]) -> NetTensor:
    """As `permute`, but with the order as an input."""
    return net.op("Transpose", [source, net.constant(order)], tuple([source.dims[axis] for axis in order]))


def concat(net: Net, parts: list[NetTensor], axis: int) -> NetTensor:
    if len(parts) == 1:
        return parts[0]
    shape = list(parts[0].dims)
    shape[axis] = sum(part.dims[axis] for part in parts)
    return net.op("Concat", parts, tuple(shape), {"axis": axis})


def stack(net: Net, parts: list[NetTensor]) -> NetTensor:
    shape = broadcast(*[part.shape for part in parts])
    return net.op("Pack", parts, None if shape is None else (len(parts), *shape), {"axis": 0})


def unstack(net: Net, source: NetTensor, axis: int) -> list[NetTensor]:
    shape = source.dims
    return net.add("Unpack", [source], [shape[:axis] + shape[axis + 1 :]] * bounded(shape[axis]), {"axis": axis})


def split(net: Net, source: NetTensor, sizes: Sequence[int], axis: int) -> list[NetTensor]:
    shapes = [(*source.dims[:axis], size, *source.dims[axis + 1 :]) for size in sizes]
    if source.constant:
        return [net.op("Slice", [source], shape) for shape in shapes]
    return net.add("Slice", [source], shapes, {"axis": axis, "slicePoints": list(sizes), "sourceType": "TORCH"})


def split_evenly(net: Net, source: NetTensor, parts: int, axis: int) -> list[NetTensor]:
    return split(net, source, [source.dims[axis] // parts] * bounded(parts), axis)


def rows(net: Net, source: NetTensor, start: int, count: int) -> NetTensor:
    """A run along the first axis."""
    bounds = [net.constant([number]) for number in (start, start + count, 0)]
    return net.op("StridedSlice", [source, *bounds], (count, *source.dims[1:]), {"fromType": 1})


def reduce(
    net: Net, operation: str, source: NetTensor, axes: Sequence[int], keep: bool = True, given: NetTensor | None = None
) -> NetTensor:
    """No axes mean all of them. `given` holds them where the op takes them as an input."""
    shape = source.shape
    if shape:
        gone = {axis % len(shape) for axis in axes} or set(range(len(shape)))
        shape = tuple([1 if axis in gone else size for axis, size in enumerate(shape) if keep or axis not in gone])
    params = {"operation": operation, "dim": [] if given else list(axes), "keepDims": keep}
    return net.op("Reduction", [source, given] if given else [source], shape, params)


def matmul(net: Net, left: NetTensor, right: NetTensor, flip_left: bool = False, flip_right: bool = False) -> NetTensor:
    shape = None
    if left.shape and right.shape and min(len(left.shape), len(right.shape)) > 1:
        batch = broadcast(left.shape[:-2], right.shape[:-2]) or ()
        shape = (*batch, left.shape[-1 if flip_left else -2], right.shape[-2 if flip_right else -1])
    return net.op("MatMul", [left, right], shape, {"transposeA": flip_left, "transposeB": flip_right})


def dense(net: Net, source: NetTensor, depth: int, columns: int, op_type: str = "Convolution") -> NetTensor:
    """A product with a constant matrix, as a 1x1 convolution over one pixel per row."""
    pixels = reshape(net, source, (prod(source.dims) // max(depth, 1), depth, 1, 1))
    common = {"inputCount": depth, "outputCount": columns}
    return net.add(op_type, [pixels], [(pixels.dims[0], columns, 1, 1)], {"common": common})[0]
