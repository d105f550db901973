"""Convolution, pooling and resizing, which need packed tensors and are sometimes unfolded into regions."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from mobilediag.geometry import patterns
from mobilediag.geometry.arithmetic import emit_binary, emit_reduce
from mobilediag.geometry.lowering import Lowering, UnloweredError, ints_of, shape_of
from mobilediag.geometry.movement import change_layout, in_layout
from mobilediag.geometry.patterns import Pattern, gather_into, pack
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.plan import Axis
from mobilediag.ir.sizes import Shape
from mobilediag.ir.window import Convolution, Window

_MAX_TAPS = 1 << 16


def _packed_ends(state: Lowering, op: Op) -> tuple[Tensor, Tensor]:
    """The op's input and output, with a layout change on each side unless it is packed already."""
    source, output = op.inputs[0], op.outputs[0]
    if source.layout == "NC4HW4":
        return source, output
    result = in_layout(state, output, channels_last=False)
    change_layout(state, output, result)
    return change_layout(state, in_layout(state, source, channels_last=False), source), result


def packed_kernel(state: Lowering, op: Op) -> None:
    source, result = _packed_ends(state, op)
    rest = op.inputs[1:-1] if op.params.get("common", {}).get("hasOutputShape") else op.inputs[1:]
    state.kernel([source, *rest], [result, *op.outputs[1:]])


def interp(state: Lowering, op: Op) -> None:
    source, result = _packed_ends(state, op)
    before, after = shape_of(source), shape_of(result)
    if before[:2] != after[:2] and state.traits.interp_reshapes:
        # The axes to resize are pushed past a batch and a channel axis.
        kept = int(before[0] == after[0])
        lead = (before[0] if kept else 1, 1)
        source = state.copy(state.temporary(lead + before[kept:], source), source)
        resized = state.temporary(lead + after[kept:], result)
        state.copy(result, resized)
        result = resized
    params = {"resizeType": 2} if op.type == "Resize" else op.params
    kind = "Interp3D" if len(shape_of(source)) > 4 else "Interp"
    state.emit(kind, [source], result, params, named=True)


def _plane(tensor: Tensor) -> Shape:
    """Height and width. MNN reads an axis that a tensor lacks as 1."""
    return (*shape_of(tensor), 1, 1)[2:4]


def _taps(windows: Sequence[Window], image: Shape, output: Shape, tap_stride: int) -> list[tuple[list[Axis], int, int]]:
    if prod(max(window.kernel, 1) for window in windows) > _MAX_TAPS:
        raise UnloweredError(f"its kernel has more than {_MAX_TAPS:,} positions")
    return patterns.taps(windows, image, output, tap_stride)


def _column_positions(conv: Convolution, image: Shape) -> Shape:
    """Im2Col and Col2Im count them as if the kernel were not dilated, and with the pads as they are given."""
    plain = (window._replace(dilation=1, pad_mode="CAFFE") for window in conv.windows)
    return tuple(map(Window.output_size, plain, image))


def _unfold(
    state: Lowering, source: Tensor, conv: Convolution, positions: Shape, target: Tensor | None = None
) -> Tensor:
    """One region for each kernel position, over all the planes."""
    (batch, channels), image = shape_of(source)[:2], _plane(source)
    area, rows = prod(positions), channels * prod(conv.kernel)
    across = Axis(batch * channels, prod(image), area * prod(conv.kernel))
    made = [pack([across, *axes], src, dst) for axes, src, dst in _taps(conv.windows, image, positions, area)]
    target = target or state.unpacked((rows, batch * area), source)
    images = state.unpacked((batch * rows, area), source) if batch > 1 else target
    state.view(images, source, *made)
    if batch > 1:
        state.view(target, images, pack(gather_into((rows, batch, area), (area, rows * area, 1))))
    return target


def _activation(state: Lowering, common: Mapping[str, Any], source: Tensor) -> Tensor:
    if not common.get("relu") and not common.get("relu6"):
        return source
    return state.emit("ReLU6", [source], state.temporary(shape_of(source), source), {})


def _multiply_unfolded(state: Lowering, op: Op, columns: Tensor, weights: Tensor, bias: Sequence[Tensor]) -> None:
    output = op.outputs[0]
    batch, channels, area = patterns.collapse_around(shape_of(output), 1)
    matrix = state.unpacked((channels, weights.size // channels), output)
    state.view(matrix, weights, patterns.run(weights.size))
    product = state.unpacked((batch * area, channels), output)
    state.emit("MatMul", [columns, matrix, *bias], product, {"transposeA": True, "transposeB": True})
    back = patterns.swap(batch, area, channels) if area > 1 else patterns.run(output.size)
    state.view(output, _activation(state, op.params.get("common", {}), product), back)


def convolution(state: Lowering, op: Op) -> None:
    source, traits, common = op.inputs[0], state.traits, op.params.get("common", {})
    is_packed = source.layout == "NC4HW4" and common.get("outputCount")
    if len(op.inputs) == 1 or not (traits.unfolds_packed_conv if is_packed else traits.unfolds_conv):
        packed_kernel(state, op)
        return
    columns = _unfold(state, source, Convolution.of(common, _plane(op.inputs[1])), _plane(op.outputs[0]))
    _multiply_unfolded(state, op, columns, op.inputs[1], op.inputs[2:])


def image_to_columns(state: Lowering, op: Op) -> None:
    source, conv = op.inputs[0], Convolution.of(op.params["common"])
    _unfold(state, source, conv, _column_positions(conv, shape_of(source)[2:]), op.outputs[0])


def columns_to_image(state: Lowering, op: Op) -> None:
    shape, conv = shape_of(op.outputs[0]), Convolution.of(op.params["common"])
    taps = _taps(conv.windows, shape[2:4], _column_positions(conv, shape[2:]), 0)
    state.loop("scatter", shape[0], len(taps), op.inputs[:1], op.outputs[0], init=True, operation="ADD")


def _unfolded_volume(conv: Convolution, volume: Shape, positions: Shape) -> tuple[list[Pattern], tuple[Axis, ...]]:
    """One region for each kernel position, and the channels and batch over which these repeat."""
    (batch, channels), sizes, area = volume[:2], volume[2:], prod(positions)
    windows = [window._replace(pad_mode="CAFFE") for window in conv.windows]  # here the pads count in every mode
    outer = (Axis(channels, prod(sizes), prod(conv.kernel) * batch * area), Axis(batch, channels * prod(sizes), area))
    made = [pack(axes, src, dst) for axes, src, dst in _taps(windows, sizes, positions, batch * area)]
    return made, tuple(axis for axis in outer if axis.size > 1)


def convolution_3d(state: Lowering, op: Op) -> None:
    source, conv = op.inputs[0], Convolution.of(op.params["common"])
    shape, (_, outputs, *positions) = shape_of(source), shape_of(op.outputs[0])
    rows = shape[1] * prod(conv.kernel)
    columns = state.unpacked((rows, shape[0] * prod(positions)), source)
    covers_input = conv.kernel == shape[2:] and all(w.pad_before == 0 and w.dilation == 1 for w in conv.windows)
    if covers_input and state.traits.whole_kernel_unfold:
        state.view(columns, source, pack([Axis(rows, 1, shape[0]), Axis(shape[0], rows, 1)]))
    else:
        made, outer = _unfolded_volume(conv, shape, tuple(positions))
        state.declare(columns, state.in_turns(source, outer, made))
    _multiply_unfolded(state, op, columns, state.constant((outputs * rows,)), [state.constant((outputs,))])


def transposed_convolution_3d(state: Lowering, op: Op) -> None:
    """Each kernel position's products go to a copy of the output of their own, and the copies are summed."""
    source, output, common = op.inputs[0], op.outputs[0], op.params["common"]
    batch, inputs, area = patterns.collapse_around(shape_of(source), 1)
    rows = shape_of(output)[1] * prod(common["kernels"])
    by_channel = pack(gather_into((inputs, batch, area), (area, inputs * area, 1)))
    columns = state.rearranged(source, (inputs, batch * area), by_channel)
    weights, product = state.constant((inputs * rows,)), state.unpacked((rows, batch * area), source)
    matrix = state.view(state.unpacked((inputs, rows), source), weights, patterns.run(weights.size))
    state.emit("MatMul", [matrix, columns], product, {"transposeA": True})
    made, outer = _unfolded_volume(Convolution.of(common), shape_of(output), shape_of(source)[2:])
    made = [
        Pattern(first._replace(dst_offset=first.dst_offset + turn * output.size))
        for turn, (first, _) in enumerate(map(patterns.mirrored, made))
    ]
    copies = patterns.strides_of([*(axis.size for axis in outer), len(made), output.size])
    outer = tuple(Axis(axis.size, axis.dst, axis.src + copy) for axis, copy in zip(outer, copies, strict=False))
    spread = state.unpacked((1, batch * rows, output.size), output)
    state.declare(spread, state.in_turns(product, outer, made))
    total = emit_reduce(state, "SUM", spread)
    per_channel = pack(gather_into(patterns.collapse_around(shape_of(output), 1), (0, 1, 0)))
    bias = state.view(state.temporary(shape_of(total), total), state.constant(shape_of(output)[1:2]), per_channel)
    state.view(output, _activation(state, common, emit_binary(state, "ADD", total, bias)), patterns.run(output.size))


def pooling_3d(state: Lowering, op: Op) -> None:
    """A 2-D pooling of each slice, then one across the slices."""
    source, output = op.inputs[0], op.outputs[0]
    params = {key: value for key, value in op.params.items() if key in ("type", "isGlobal", "padType")}
    if len(shape_of(source)) < 5:
        state.emit("Pooling", [source], output, params)
        return
    batch, channels, depth, height, width = shape_of(source)
    *_, out_depth, out_height, out_width = shape_of(output)
    area, out_area = height * width, out_height * out_width

    def packed(*shape: int) -> Tensor:
        return state.temporary(shape, source, "NC4HW4")

    volume = channels * depth * area
    by_slice = [Axis(batch, volume, volume), *gather_into((depth, channels, area), (area, depth * area, 1))]
    slices = state.view(packed(batch * depth, channels, height, width), source, pack(by_slice))
    pooled = state.emit("Pooling", [slices], packed(batch * depth, channels, out_height, out_width), params)
    # MNN gives every image of the batch the offsets of the first here.
    by_channel = [Axis(batch, 0, 0), *gather_into((channels, depth, out_area), (out_area, channels * out_area, 1))]
    stacked = state.view(packed(batch, channels, depth, out_area), pooled, pack(by_channel))
    state.copy(output, state.emit("Pooling", [stacked], packed(batch, channels, out_depth, out_area), params))


def space_to_batch(state: Lowering, op: Op) -> None:
    """One region for each position in the block."""
    spreads = op.type == "SpaceToBatchND"
    image, batches = (op.inputs[0], op.outputs[0]) if spreads else (op.outputs[0], op.inputs[0])
    if len(op.inputs) == 3:
        block, margins = ints_of(op.inputs[1]), ints_of(op.inputs[2])
    else:
        block, margins = (tuple(op.params[key]["int32s"]) for key in ("blockShape", "padding"))
    last = image.layout == "NHWC"
    sizes, outputs = ((*(shape_of(t)[1:-1] if last else shape_of(t)[2:]), 1)[:2] for t in (image, batches))
    windows = [Window(step, step, 1, pad) for step, pad in zip((*block, 1)[:2], (*margins[::2], 0), strict=False)]
    planes = image.size // prod(sizes)
    depth = shape_of(image)[-1] if last else 1
    across = Axis(planes, 1, 1) if last else Axis(planes, prod(sizes), prod(outputs))
    made = [
        pack([across, *(Axis(a.size, a.src * depth, a.dst * depth) for a in axes)], src * depth, dst * depth)
        for axes, src, dst in _taps(windows, sizes, outputs, planes * prod(outputs) // depth)
    ]
    state.view(op.outputs[0], op.inputs[0], *(made if spreads else map(patterns.mirrored, made)))
