"""Output shapes of the ops that only move elements."""

from itertools import pairwise
from math import prod
from types import EllipsisType

from mobilediag.formats.mnn.shapes.operands import Operands, ShapeRule, axis_in, broadcast, inserted, require, spliced
from mobilediag.ir.sizes import Shape

Subscript = slice | int | EllipsisType | None


def _reshape(o: Operands) -> Shape:
    wanted = o.ints(1) if len(o) > 1 else o.get("dims", [])
    if len(o) > 1 and o.op.inputs[0].layout == "NC4HW4" and o.get("dimType", "NHWC") == "NHWC":
        wanted = [wanted[axis] for axis in (0, 3, 1, 2)]
    # A zero copies the input's size, except in a shape that came from TensorFlow.
    if len(o) == 1 or o.op.inputs[1].layout != "NHWC":
        wanted = [size or (*o.shape(), 1, 1, 1, 1)[axis] for axis, size in enumerate(wanted)]
    total, given = prod(o.shape()), prod(size for size in wanted if size != -1)
    shape = tuple((given and total // given) if size == -1 else size for size in wanted)
    require(prod(shape) == total, f"{total:,} elements don't fill {wanted}")
    return shape


def _flatten(o: Operands) -> Shape:
    shape, first, last = o.shape(), o["axis"], o["endAxis"]
    if last in (0, -o.rank):
        return prod(shape[:first]), prod(shape[first:])
    first, end = axis_in(first, o.rank), axis_in(last, o.rank) + 1
    return (*shape[:first], prod(shape[first:end]), *shape[end:])


def _squeeze(o: Operands) -> Shape:
    named = {axis_in(axis, o.rank) for axis in o.list_from("squeezeDims", 1)}
    require(all(o.shape()[axis] == 1 for axis in named), "only an axis of size 1 can be squeezed")
    return tuple(size for axis, size in enumerate(o.shape()) if (axis not in named if named else size != 1))


def _unsqueeze(o: Operands) -> Shape:
    shape, added = o.shape(), o.list_from("squeezeDims", 1)
    for axis in sorted({axis_in(axis, o.rank + len(added)) for axis in added}):
        shape = inserted(shape, axis, 1)
    return shape


def permutation(o: Operands) -> list[int]:
    """The input axis behind each output axis of a Permute, a Transpose or a ConvertTensor."""
    axes = list(range(o.rank))
    if o.op.type != "ConvertTensor":
        order = [axis_in(axis, o.rank) for axis in o.list_from("dims", 1)] or axes[::-1]
        require(sorted(order) == axes, f"{order} is not an order of its axes")
        return order
    if o.rank < 3 or o.channels_last == (o["dest"] == "NHWC"):
        return axes
    return [0, axes[-1], *axes[1:-1]] if o.channels_last else [0, *axes[2:], 1]


def _concat(o: Operands) -> Shape:
    axis = axis_in(o.get("axis", 0), o.rank)
    shapes = [o.shape(index) for index in range(len(o))]
    # An axis that an input lacks counts as 1, and an empty input fits anywhere.
    others = {spliced(shape + (1,) * (o.rank - len(shape)), axis) for shape in shapes if shape and 0 not in shape}
    require(len(others) <= 1, "the inputs differ off the joined axis")
    return spliced(o.shape(), axis, sum(shape[axis] if axis < len(shape) else 1 for shape in shapes))


def _split(o: Operands) -> list[Shape]:
    parts, points, framework = len(o.op.outputs), o.get("slicePoints", []), o["sourceType"]
    total = o.shape()[axis_in(o["axis"], o.rank)]
    if framework == "CAFFE":
        sizes = [end - start for start, end in pairwise([0, *points[: parts - 1], total])]
    elif len(o) > 1 or len(points) > 1:
        sizes = o.ints(1) if len(o) > 1 else points
        sizes = [total - sum(sizes) - 1 if size == -1 else size for size in sizes]
    elif points and framework == "TORCH":
        sizes = points * parts
    else:
        sizes = [total // (points[0] if points and framework == "TENSORFLOW" else parts)] * parts
    require(sum(sizes) <= total or framework == "TORCH", "the parts are longer than the axis")
    return [spliced(o.shape(), o["axis"], size) for size in sizes]


def _bounded(size: int, start: int, end: int, step: int) -> slice:
    require(step, "a step is zero")
    if start < -size:  # MNN wraps round where ONNX clamps
        start = start % size if step > 0 and size else 0
    return slice(start, end, step)


def subscripts(o: Operands) -> list[Subscript]:
    """What a StridedSlice or a SliceTf takes, as a NumPy index with an entry for every axis."""
    shape, starts, ends = o.shape(), o.ints(1), o.ints(2)
    index: list[Subscript] = [slice(None)] * o.rank
    if o.op.type == "SliceTf":
        for axis, size in enumerate(shape):
            start = starts[axis] + size if starts[axis] < 0 else starts[axis]
            end = size if ends[axis] == -1 else start + ends[axis]
            require(0 <= start <= end <= size, "the slice leaves the tensor")
            index[axis] = slice(start, end)
    elif o["fromType"] == 1:
        axes = o.ints(3) if len(o) > 3 else range(len(starts))
        steps = o.ints(4) if len(o) > 4 else [1] * len(starts)
        for entry, start in enumerate(starts):
            axis = axis_in(axes[entry], o.rank)
            index[axis] = _bounded(shape[axis], start, ends[entry], steps[entry])
    else:
        index = _masked_subscripts(o, starts, ends, o.ints(3) if len(o) > 3 else [1] * len(starts))
    return index


def _masked_subscripts(o: Operands, starts: list[int], ends: list[int], steps: list[int]) -> list[Subscript]:
    """TensorFlow's form, in which bit masks say what each entry means."""
    index: list[Subscript] = []
    for entry, (start, end, step) in enumerate(zip(starts, ends, steps, strict=False)):
        masks = {
            name for name in ("begin", "end", "ellipsis", "newAxis", "shrinkAxis") if o[f"{name}Mask"] >> entry & 1
        }
        if "ellipsis" in masks:
            index.append(...)
        elif "newAxis" in masks:
            index.append(None)
        elif "shrinkAxis" in masks:
            index.append(0 if "begin" in masks else start)
        else:
            index.append(slice(None if "begin" in masks else start, None if "end" in masks else end, step))
    gap = index.index(...) if ... in index else len(index)
    untouched = o.rank - sum(isinstance(entry, slice | int) for entry in index)
    require(untouched >= 0, "the slice has more axes than the tensor")
    return [*index[:gap], *[slice(None)] * untouched, *index[gap + 1 :]]


def writes_a_slice(o: Operands) -> bool:
    return o.get("fromType") == 0 and len(o) == 5


def _slice(o: Operands) -> Shape:
    if writes_a_slice(o):
        return o.shape()
    sizes, shape = list(o.shape()), []
    for entry in subscripts(o):
        size = 1 if entry is None else sizes.pop(0)
        if not isinstance(entry, int):
            shape.append(len(range(size)[entry]) if isinstance(entry, slice) else size)
    return tuple(shape)


def gather_axis(o: Operands) -> int:
    # Only an Axis table counts: MNN ignores the axis in a Gather table.
    return int(o["axis"]) if list(o.op.params) == ["axis"] else o.ints(2)[0] if len(o) > 2 else 0


def _gather(o: Operands) -> Shape:
    if len(o) == 1:  # an embedding whose table is kept outside the graph
        return spliced(o["dims"], 0, *o.shape())
    return spliced(o.shape(), gather_axis(o), *o.shape(1))


def _gather_nd(o: Operands) -> Shape:
    *lookups, depth = o.shape(1)
    if not prod(o.shape(1)):
        return 0, o.shape()[-1]
    require(depth <= o.rank, "the indices have more axes than the tensor")
    return (*lookups, *o.shape()[depth + o.get("axis", 0) :])


def _pad(o: Operands) -> Shape:
    amounts = o.ints(1)
    require(len(amounts) >= 2 * o.rank, "it needs two amounts for every axis")
    return tuple(size + amounts[2 * axis] + amounts[2 * axis + 1] for axis, size in enumerate(o.shape()))


def _tile(o: Operands) -> Shape:
    repeats = o.ints(1)
    return tuple(size * repeats[axis] for axis, size in enumerate(o.shape()))


def _broadcast_to(o: Operands) -> Shape:
    # With an axis parameter the input lines up with the leading axes, and the shape is taken as it is.
    return tuple(o.ints(1)) if o.get("axis") else broadcast(o.shape(), o.ints(1))


def _depth_and_space(o: Operands) -> Shape:
    require(o.rank == 4 and o["blockSize"] > 0, "it needs four axes and a block size")
    block, channel = o["blockSize"], 3 if o.channels_last else 1
    grow, shrink = (block, 1) if o.op.type == "DepthToSpace" else (1, block)
    sides = [size * grow // shrink for size in o.shape()]
    shape = spliced([o.shape()[0], *sides[1:]], channel, o.shape()[channel] * shrink**2 // grow**2)
    require(prod(shape) == prod(o.shape()), "the block size doesn't divide the tensor")
    return shape


def _batch_and_space(o: Operands) -> Shape:
    blocks, pads = (o.ints(1), o.ints(2)) if len(o) == 3 else (o["blockShape"]["int32s"], o["padding"]["int32s"])
    shape, to_batch = list(o.shape()), o.op.type == "SpaceToBatchND"
    shape[0] = shape[0] * prod(blocks) if to_batch else shape[0] // prod(blocks)
    for entry, block in enumerate(blocks):
        axis, padding = entry + (1 if o.channels_last else 2), pads[2 * entry] + pads[2 * entry + 1]
        shape[axis] = (shape[axis] + padding) // block if to_batch else shape[axis] * block - padding
    return tuple(shape)


def _permuted(o: Operands) -> Shape:
    return tuple(o.shape()[axis] for axis in permutation(o))


MOVEMENT_SHAPES: dict[str, ShapeRule] = {
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "ExpandDims": lambda o: inserted(o.shape(), o.ints(1)[0] if len(o) > 1 else o["axis"], 1),
    **dict.fromkeys(("Permute", "Transpose", "ConvertTensor"), _permuted),
    "Concat": _concat,
    "Pack": lambda o: inserted(o.shape(), o["axis"], len(o)),
    "Unpack": lambda o: spliced(o.shape(), o["axis"]),
    "Slice": _split,
    **dict.fromkeys(("StridedSlice", "SliceTf"), _slice),
    "Crop": lambda o: o.shape()[: o["axis"]] + o.shape(1)[o["axis"] :],
    **dict.fromkeys(("Gather", "GatherV2"), _gather),
    "GatherND": _gather_nd,
    "GatherElements": lambda o: o.shape(1),
    "ScatterNd": lambda o: tuple(o.ints(2)),
    "Padding": _pad,
    "Tile": _tile,
    "BroadcastTo": _broadcast_to,
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), _depth_and_space),
    **dict.fromkeys(("BatchToSpaceND", "SpaceToBatchND"), _batch_and_space),
}
