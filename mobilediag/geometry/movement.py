"""Ops that only move data, and so become regions and no command of their own."""

from math import prod

from mobilediag.geometry import patterns
from mobilediag.geometry.lowering import Lowering, ints_of, shape_of
from mobilediag.geometry.patterns import collapse_around, gather_into, pack
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.plan import Axis, Family


def change_layout(state: Lowering, target: Tensor, source: Tensor) -> Tensor:
    """Regions address a packed tensor as if it were NCHW, so only NHWC on one side moves anything."""
    shape = shape_of(source)
    if len(shape) < 3 or (source.layout == "NHWC") == (target.layout == "NHWC"):
        return state.copy(target, source)
    inner = (prod(shape[1:-1]), shape[-1]) if source.layout == "NHWC" else (shape[1], prod(shape[2:]))
    return state.view(target, source, patterns.swap(shape[0], *inner))


def in_layout(state: Lowering, tensor: Tensor, channels_last: bool) -> Tensor:
    """A temporary for the same data, as NHWC or packed."""
    shape = shape_of(tensor)
    if len(shape) > 2 and channels_last != (tensor.layout == "NHWC"):
        shape = (shape[0], *shape[2:], shape[1]) if channels_last else (shape[0], shape[-1], *shape[1:-1])
    return state.temporary(shape, tensor, "NHWC" if channels_last else "NC4HW4")


def convert_tensor(state: Lowering, op: Op) -> None:
    change_layout(state, op.outputs[0], op.inputs[0])


def reshape(state: Lowering, op: Op) -> None:
    source, target = op.inputs[0], op.outputs[0]
    if source.layout == "NC4HW4" and op.params.get("dimType") == "NHWC":
        change_layout(state, target, change_layout(state, in_layout(state, target, True), source))
    else:
        state.reshape(target, source)


def identity(state: Lowering, op: Op) -> None:
    for source, target in zip(op.inputs, op.outputs, strict=False):
        state.reshape(target, source)


def transpose(state: Lowering, op: Op) -> None:
    shape = shape_of(op.inputs[0])
    order = ints_of(op.inputs[1]) if op.type == "Transpose" else op.params.get("dims") or range(len(shape))[::-1]
    state.view(op.outputs[0], op.inputs[0], patterns.transpose(shape, tuple(axis % len(shape) for axis in order)))


def tile(state: Lowering, op: Op) -> None:
    shape, target = shape_of(op.inputs[0]), shape_of(op.outputs[0])
    repeats = tuple(total // size for total, size in zip(target, shape, strict=True))
    pattern = patterns.tile_per_repeat if state.traits.tile_per_repeat else patterns.tile
    state.view(op.outputs[0], op.inputs[0], pattern(shape, repeats))


def broadcast_to(state: Lowering, op: Op) -> None:
    source, target = op.inputs[0], op.outputs[0]
    shape = shape_of(source)
    if op.params.get("axis") and state.traits.forward_broadcast:
        shape += (1,) * (len(shape_of(target)) - len(shape))
    state.view(target, source, patterns.broadcast(shape, shape_of(target)))


def concat(state: Lowering, op: Op) -> None:
    target, axis = op.outputs[0], op.params.get("axis", 0)
    outside, total, inside = collapse_around(shape_of(target), axis)
    families, start = [], 0
    for source in op.inputs:
        if length := source.size // (outside * inside):
            part = patterns.mirrored(patterns.section(outside, length, inside, start, total))
            families += state.families(source, part)
            start += length
    state.declare(target, families)


def split(state: Lowering, op: Op) -> None:
    axis = op.params.get("axis", 0 if op.type == "Unpack" else 1)
    outside, total, inside = collapse_around(shape_of(op.inputs[0]), axis)
    start = 0
    for target in op.outputs:
        length = target.size // (outside * inside)
        state.view(target, op.inputs[0], patterns.section(outside, length, inside, start, total))
        start += length


def box_slice(state: Lowering, op: Op) -> None:
    pattern = patterns.box_slice(shape_of(op.inputs[0]), ints_of(op.inputs[1]), shape_of(op.outputs[0]))
    state.view(op.outputs[0], op.inputs[0], pattern)


def strided_slice(state: Lowering, op: Op) -> None:
    source, target = op.inputs[0], op.outputs[0]
    from_onnx = op.params.get("fromType") == 1
    ranges = _onnx_ranges(op) if from_onnx else _masked_ranges(op)
    pattern = patterns.strided_slice(shape_of(source), ranges)
    if from_onnx or len(op.inputs) < 5:
        state.view(target, source, pattern)
        return
    # With a fifth input, the slice is written into a copy of the first.
    values, taken = op.inputs[4], tuple(map(len, ranges))
    if values.shape != taken:
        values = state.view(state.temporary(taken, values), values, patterns.broadcast(shape_of(values), taken))
    copy = state.families(source, patterns.run(source.size))
    state.declare(target, copy + state.families(values, patterns.mirrored(pattern)))


def _onnx_ranges(op: Op) -> tuple[range, ...]:
    """The output's shape gives the lengths, so only where each axis starts and how it steps is needed."""
    shape, starts = shape_of(op.inputs[0]), ints_of(op.inputs[1])
    axes = ints_of(op.inputs[3]) if len(op.inputs) > 3 else range(len(starts))
    steps = ints_of(op.inputs[4]) if len(op.inputs) > 4 else (1,) * len(starts)
    lengths = shape_of(op.outputs[0])
    ranges = [range(size) for size in shape]
    for axis, start, step in zip(axes, starts, steps, strict=False):
        first = min(max(start + shape[axis] if start < 0 else start, 0), shape[axis] - 1)
        ranges[axis] = range(first, first + step * lengths[axis], step)
    return tuple(ranges)


def _masked_ranges(op: Op) -> tuple[range, ...]:
    """TensorFlow's form, where bit masks qualify each entry."""
    shape, starts, ends = shape_of(op.inputs[0]), ints_of(op.inputs[1]), ints_of(op.inputs[2])
    steps = ints_of(op.inputs[3]) if len(op.inputs) > 3 else (1,) * len(starts)

    def marked(mask: str, entry: int) -> bool:
        return bool(op.params.get(f"{mask}Mask", 0) >> entry & 1)

    entries = [entry for entry in range(len(starts)) if not marked("newAxis", entry)]
    ranges: list[range] = []
    for entry in entries:
        rest = [range(size) for size in shape[len(ranges) :]]
        if marked("ellipsis", entry):
            ranges += rest[: len(shape) - len(entries) + 1]
        elif marked("shrinkAxis", entry):
            ranges.append(rest[0][starts[entry] :][:1])
        else:
            start = None if marked("begin", entry) else starts[entry]
            end = None if marked("end", entry) else ends[entry]
            ranges.append(rest[0][start : end : steps[entry]])
    return (*ranges, *map(range, shape[len(ranges) :]))


def depth_to_space(state: Lowering, op: Op) -> None:
    source, target = op.inputs[0], op.outputs[0]
    spreads = op.type == "DepthToSpace"
    depth_first = op.params.get("mode", "DCR") == "DCR"
    deep = shape_of(source if spreads else target)
    pattern = patterns.depth_to_space(deep, op.params["blockSize"], depth_first, target.layout == "NHWC")
    state.view(target, source, pattern if spreads else patterns.mirrored(pattern))


def fill(state: Lowering, op: Op) -> None:
    state.view(op.outputs[0], op.inputs[1], pack([Axis(op.outputs[0].size, 0, 1)]))


def eye_like(state: Lowering, op: Op) -> None:
    *batch, rows, columns = shape_of(op.outputs[0])
    shift = ints_of(op.inputs[1])[0] if len(op.inputs) > 1 else 0
    length = min(rows + min(shift, 0), columns - max(shift, 0))
    axes = [Axis(prod(batch), 0, rows * columns), Axis(length, 0, columns + 1), patterns.UNIT]
    diagonal = [pack(axes, 0, shift if shift >= 0 else -shift * columns)] if length > 0 else []
    state.view(op.outputs[0], state.constant(), *diagonal)


def reverse(state: Lowering, op: Op) -> None:
    outside, length, inside = collapse_around(shape_of(op.inputs[0]), ints_of(op.inputs[1])[0])
    axes = gather_into((outside, length, inside), (length * inside, -inside, 1))
    state.view(op.outputs[0], op.inputs[0], pack(axes, (length - 1) * inside))


def reverse_sequence(state: Lowering, op: Op) -> None:
    shape = shape_of(op.inputs[0])
    strides = patterns.strides_of(shape)
    time, batch = (op.params.get(key, 0) % len(shape) for key in ("seqDim", "batchDim"))
    low, high = sorted((time, batch))
    before = Axis(prod(shape[:low]), shape[low] * strides[low], shape[low] * strides[low])
    rest = [Axis(prod(shape[low + 1 : high]), strides[high - 1], strides[high - 1]), Axis(strides[high], 1, 1)]
    step, made = strides[time], []
    for row, length in enumerate(ints_of(op.inputs[1])):
        start = row * strides[batch]
        made.append(pack([before, Axis(length, -step, step), *rest], start + (length - 1) * step, start))
        if length < shape[time]:
            start += length * step
            made.append(pack([before, Axis(shape[time] - length, step, step), *rest], start, start))
    state.view(op.outputs[0], op.inputs[0], *made)


def stored_raster(state: Lowering, op: Op) -> None:
    """A Raster that the file spells out."""
    state.declare(op.outputs[0], [Family(region, (), op.inputs[i], (op,)) for i, region in op.params["regions"]])
