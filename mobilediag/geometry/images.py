"""Convolution, pooling and resizing, which need packed tensors and are sometimes unfolded into regions."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from mobilediag.geometry import patterns
from mobilediag.geometry.arithmetic import binary_step, reduce_step, unpacked
from mobilediag.geometry.lowering import Lowering, UnloweredError, ints_of, shape_of
from mobilediag.geometry.movement import change_layout, in_layout
from mobilediag.geometry.patterns import Pattern, Window, gather_into, pack
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.plan import Axis
from mobilediag.ir.sizes import Shape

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
    state.step(kind, [source], result, params, named=True)


def _windows_2d(common: Mapping[str, Any], image: Shape, output: Shape | None, kernel: Shape = ()) -> list[Window]:
    windows = []
    for place, axis in enumerate("YX"):
        size, stride, dilation = image[place], common.get(f"stride{axis}", 1), common.get(f"dilate{axis}", 1)
        taps = kernel[place] if kernel else common.get(f"kernel{axis}", 1)
        before, after = (common.get("pads") or [common.get(f"pad{axis}", 0)] * 4)[place::2]
        length = output[place] if output else (size + before + after - taps) // stride + 1
        if common.get("padMode") == "SAME":
            before = ((length - 1) * stride + (taps - 1) * dilation + 1 - size) // 2
        windows.append(Window(size, length, taps, stride, dilation, before))
    return windows


def _taps(windows: Sequence[Window], tap_stride: int) -> list[tuple[list[Axis], int, int]]:
    if prod(window.kernel for window in windows) > _MAX_TAPS:
        raise UnloweredError(f"its kernel has more than {_MAX_TAPS:,} positions")
    return patterns.taps(windows, tap_stride)


def _unfolded_planes(planes: int, windows: Sequence[Window]) -> list[Pattern]:
    """One region for each kernel position, over all the planes."""
    area, kernel = prod(window.output for window in windows), prod(window.kernel for window in windows)
    across = Axis(planes, prod(window.source for window in windows), area * kernel)
    return [pack([across, *axes], src, dst) for axes, src, dst in _taps(windows, area)]


def _unfold(state: Lowering, source: Tensor, windows: Sequence[Window], target: Tensor | None = None) -> Tensor:
    batch, channels = shape_of(source)[:2]
    area, rows = prod(window.output for window in windows), channels * prod(window.kernel for window in windows)
    target = target or unpacked(state, (rows, batch * area), source)
    images = unpacked(state, (batch * rows, area), source) if batch > 1 else target
    state.view(images, source, *_unfolded_planes(batch * channels, windows))
    if batch > 1:
        state.view(target, images, pack(gather_into((rows, batch, area), (area, rows * area, 1))))
    return target


def _activation(state: Lowering, common: Mapping[str, Any], source: Tensor) -> Tensor:
    if not common.get("relu") and not common.get("relu6"):
        return source
    return state.step("ReLU6", [source], state.temporary(shape_of(source), source), {})


def _multiply_unfolded(state: Lowering, op: Op, columns: Tensor, weights: Tensor, bias: Sequence[Tensor]) -> None:
    output = op.outputs[0]
    batch, channels, area = patterns.around(shape_of(output), 1)
    matrix = state.view(
        unpacked(state, (channels, weights.size // channels), output), weights, patterns.run(weights.size)
    )
    product = unpacked(state, (batch * area, channels), output)
    state.step("MatMul", [columns, matrix, *bias], product, {"transposeA": True, "transposeB": True})
    back = patterns.swap(batch, area, channels) if area > 1 else patterns.run(output.size)
    state.view(output, _activation(state, op.params.get("common", {}), product), back)


def convolution(state: Lowering, op: Op) -> None:
    source, traits, common = op.inputs[0], state.traits, op.params.get("common", {})
    is_packed = source.layout == "NC4HW4" and common.get("outputCount")
    if len(op.inputs) == 1 or not (traits.unfolds_packed_conv if is_packed else traits.unfolds_conv):
        packed_kernel(state, op)
        return
    weights = op.inputs[1]
    image, output, kernel = ((*shape_of(tensor), 1, 1)[2:4] for tensor in (source, op.outputs[0], weights))
    columns = _unfold(state, source, _windows_2d(common, image, output, kernel))
    _multiply_unfolded(state, op, columns, weights, op.inputs[2:])


def image_to_columns(state: Lowering, op: Op) -> None:
    source = op.inputs[0]
    _unfold(state, source, _windows_2d(op.params["common"], shape_of(source)[2:], None), op.outputs[0])


def columns_to_image(state: Lowering, op: Op) -> None:
    batch, channels, *image = shape_of(op.outputs[0])
    taps = len(_unfolded_planes(channels, _windows_2d(op.params["common"], tuple(image), None)))
    state.loop("scatter", batch, taps, op.inputs[:1], op.outputs[0], init=True, operation="ADD")


def _unfolded_volume(
    common: Mapping[str, Any], volume: Shape, positions: Shape
) -> tuple[list[Pattern], tuple[Axis, ...]]:
    """One region for each kernel position, and the channels and batch over which these repeat."""
    batch, channels, *sizes = volume
    settings = (common[key] for key in ("kernels", "strides", "dilates", "pads"))
    windows = list(map(Window, sizes, positions, *settings))
    area, kernel = prod(positions), prod(common["kernels"])
    outer = (Axis(channels, prod(sizes), kernel * batch * area), Axis(batch, channels * prod(sizes), area))
    made = [pack(axes, src, dst) for axes, src, dst in _taps(windows, batch * area)]
    return made, tuple(axis for axis in outer if axis.size > 1)


def convolution_3d(state: Lowering, op: Op) -> None:
    source, common = op.inputs[0], op.params["common"]
    shape, (_, outputs, *positions) = shape_of(source), shape_of(op.outputs[0])
    rows = shape[1] * prod(common["kernels"])
    columns = unpacked(state, (rows, shape[0] * prod(positions)), source)
    covers_input = tuple(common["kernels"]) == shape[2:] and not any(common["pads"][:3]) and max(common["dilates"]) == 1
    if covers_input and state.traits.whole_kernel_unfold:
        state.view(columns, source, pack([Axis(rows, 1, shape[0]), Axis(shape[0], rows, 1)]))
    else:
        made, outer = _unfolded_volume(common, shape, tuple(positions))
        state.declare(columns, state.in_turns(source, outer, made))
    _multiply_unfolded(state, op, columns, state.constant((outputs * rows,)), [state.constant((outputs,))])


def transposed_convolution_3d(state: Lowering, op: Op) -> None:
    """Each kernel position's products go to a copy of the output of their own, and the copies are summed."""
    source, output, common = op.inputs[0], op.outputs[0], op.params["common"]
    batch, inputs, area = patterns.around(shape_of(source), 1)
    rows = shape_of(output)[1] * prod(common["kernels"])
    by_channel = pack(gather_into((inputs, batch, area), (area, inputs * area, 1)))
    columns = state.view(unpacked(state, (inputs, batch * area), source), source, by_channel)
    matrix = state.view(
        unpacked(state, (inputs, rows), source), state.constant((inputs * rows,)), patterns.run(inputs * rows)
    )
    product = state.step(
        "MatMul", [matrix, columns], unpacked(state, (rows, batch * area), source), {"transposeA": True}
    )
    made, outer = _unfolded_volume(common, shape_of(output), shape_of(source)[2:])
    made = [
        Pattern(first._replace(dst_offset=first.dst_offset + turn * output.size))
        for turn, (first, _) in enumerate(map(patterns.mirrored, made))
    ]
    copies = patterns.strides_of([*(axis.size for axis in outer), len(made), output.size])
    outer = tuple(Axis(axis.size, axis.dst, axis.src + copy) for axis, copy in zip(outer, copies, strict=False))
    spread = state.declare(
        unpacked(state, (1, batch * rows, output.size), output), state.in_turns(product, outer, made)
    )
    total = reduce_step(state, "SUM", spread)
    per_channel = pack(gather_into(patterns.around(shape_of(output), 1), (0, 1, 0)))
    bias = state.view(state.temporary(shape_of(total), total), state.constant(shape_of(output)[1:2]), per_channel)
    state.view(output, _activation(state, common, binary_step(state, "ADD", total, bias)), patterns.run(output.size))


def pooling_3d(state: Lowering, op: Op) -> None:
    """A 2-D pooling of each slice, then one across the slices."""
    source, output = op.inputs[0], op.outputs[0]
    params = {key: value for key, value in op.params.items() if key in ("type", "isGlobal", "padType")}
    if len(shape_of(source)) < 5:
        state.step("Pooling", [source], output, params)
        return
    batch, channels, depth, height, width = shape_of(source)
    *_, out_depth, out_height, out_width = shape_of(output)
    area, out_area = height * width, out_height * out_width

    def packed(*shape: int) -> Tensor:
        return state.temporary(shape, source, "NC4HW4")

    volume = channels * depth * area
    by_slice = [Axis(batch, volume, volume), *gather_into((depth, channels, area), (area, depth * area, 1))]
    slices = state.view(packed(batch * depth, channels, height, width), source, pack(by_slice))
    pooled = state.step("Pooling", [slices], packed(batch * depth, channels, out_height, out_width), params)
    # MNN gives every image of the batch the offsets of the first here.
    by_channel = [Axis(batch, 0, 0), *gather_into((channels, depth, out_area), (out_area, channels * out_area, 1))]
    stacked = state.view(packed(batch, channels, depth, out_area), pooled, pack(by_channel))
    state.copy(output, state.step("Pooling", [stacked], packed(batch, channels, out_depth, out_area), params))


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
    windows = [
        Window(size, length, step, step, 1, pad)
        for size, length, step, pad in zip(sizes, outputs, (*block, 1), (*margins[::2], 0), strict=False)
    ]
    planes = image.size // prod(sizes)
    depth = shape_of(image)[-1] if last else 1
    across = Axis(planes, 1, 1) if last else Axis(planes, prod(sizes), prod(outputs))
    made = [
        pack([across, *(Axis(a.size, a.src * depth, a.dst * depth) for a in axes)], src * depth, dst * depth)
        for axes, src, dst in _taps(windows, planes * prod(outputs) // depth)
    ]
    state.view(op.outputs[0], op.inputs[0], *(made if spreads else map(patterns.mirrored, made)))
