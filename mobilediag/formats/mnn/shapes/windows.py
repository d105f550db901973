"""Output shapes of the ops that work on images: convolutions, pools, resampling and detection."""

from collections.abc import Iterator, Sequence
from math import isclose, prod
from typing import Any, NamedTuple

import numpy as np

from mobilediag.formats.mnn.shapes.operands import Operands, ShapeRule, ceil_div, require
from mobilediag.ir.sizes import Shape
from mobilediag.ir.window import Convolution, Window

_NO_STRIDE = "it has no stride"


class _Image(NamedTuple):
    batch: int
    channels: int
    sides: Shape


def _image(o: Operands) -> _Image:
    """The first input. MNN reads the axes that a tensor lacks, up to the fourth, as 1."""
    batch, *rest = (*o.shape(), 1, 1, 1, 1)[: max(o.rank, 4)]
    return _Image(batch, rest[-1], tuple(rest[:-1])) if o.channels_last else _Image(batch, rest[0], tuple(rest[1:]))


def _shaped(o: Operands, channels: int, sides: Sequence[int]) -> Shape:
    """An output of the first input's batch, rank and axis order."""
    rest = (*sides, *_image(o).sides[len(sides) :])
    return (o.shape()[0], *((*rest, channels) if o.channels_last else (channels, *rest)))[: o.rank]


def _along_sides(o: Operands, windows: Sequence[Window]) -> Iterator[tuple[int, Window]]:
    require(all(window.stride > 0 for window in windows), _NO_STRIDE)
    return zip(_image(o).sides, windows, strict=False)


def _output_sides(o: Operands, windows: Sequence[Window]) -> list[int]:
    sides = []
    for side, window in _along_sides(o, windows):
        sides.append(window.output_size(side))
        require(sides[-1] or not side, "the kernel is larger than the input")
    return sides


def _convolution(o: Operands) -> Shape:
    conv, channels = Convolution.of(o["common"]), _image(o).channels
    require(o.rank > 1 and conv.groups > 0, "it needs a channel axis and a group count")
    if len(o) > 1 and not conv.output_channels:  # the weights are an input, and only they know their size
        conv = Convolution.of(o["common"], (*o.shape(1), 1)[2:4])._replace(output_channels=o.shape(1)[0])
    if len(o) == 1 and o.op.type == "Convolution" and (wanted := conv.input_channels):
        require(channels in (wanted, wanted * conv.groups), f"its weights are for {wanted} channels")
    return _shaped(o, conv.output_channels, _output_sides(o, conv.windows))


def _deconvolution(o: Operands) -> Shape:
    conv = Convolution.of(o["common"])
    if o["common"]["hasOutputShape"] and o.op.type != "ConvTranspose3D" and min(sides := o.ints(-1)[1:3]) > 0:
        return _shaped(o, conv.output_channels, sides)
    sides = [window.transposed_output_size(side) for side, window in _along_sides(o, conv.windows)]
    return _shaped(o, conv.output_channels, sides)


def _pooled(side: int, kernel: int, stride: int, mode: str, round_up: bool) -> int:
    """`side` includes the padding. A kernel that is larger than that is cut down to it."""
    if mode == "SAME":
        return ceil_div(side, stride)
    room = max(side - kernel, 0)
    return (ceil_div(room, stride) if round_up and mode == "CAFFE" else room // stride) + 1


def _pool(o: Operands) -> Shape:
    _, channels, sides = _image(o)
    if o["isGlobal"]:
        return _shaped(o, channels, (1, 1))
    require(min(o["strideX"], o["strideY"]) > 0, _NO_STRIDE)
    pads = o.get("pads") or [o["padY"], o["padX"]] * 2
    paddings = [sum(pads), 0] if len(pads) == 2 else [sum(pads[::2]), sum(pads[1::2])] if len(pads) == 4 else [0, 0]
    pooled = [
        _pooled(side + padding, o[f"kernel{axis}"], o[f"stride{axis}"], o["padType"], o["ceilModel"])
        for side, padding, axis in zip(sides, paddings, "YX", strict=False)
    ]
    return _shaped(o, channels, pooled)


def _pool_3d(o: Operands) -> Shape:
    _, channels, sides = _image(o)
    if o["isGlobal"]:
        return _shaped(o, channels, [1] * len(sides))
    require(min(o.get("strides", [0])) > 0, _NO_STRIDE)
    pads = o.get("pads") or [0] * len(sides)  # only the leading ones count, and at both ends
    windows = [Window(o["kernels"][i], o["strides"][i], 1, pads[i], pads[i], o["padType"]) for i in range(o.rank - 2)]
    return _shaped(o, channels, _output_sides(o, windows))


def _scaled(sizes: Sequence[int], scales: Any) -> Shape:
    """In single precision, whose rounding can decide the result."""
    with np.errstate(all="ignore"):
        return tuple(map(int, np.array(sizes, np.float32) * np.array(scales, np.float32)))


def _interp(o: Operands) -> Shape:
    _, channels, sides = _image(o)
    if len(o) > 1 and o.shape(1) == (o.rank,):
        return _scaled(o.shape(), o.value(1)) if o.op.inputs[1].dtype == "float32" else tuple(o.ints(1))
    if len(o) > 1:
        return _shaped(o, channels, o.ints(1))
    names = ("Depth", "Height", "Width")[-len(sides) :]
    sizes = [o[f"output{name}"] for name in names]
    return _shaped(o, channels, sizes if all(sizes) else _scaled(sides, [o[f"{name.lower()}Scale"] for name in names]))


def _prior_box(o: Operands) -> Shape:
    ratios = [1.0]
    require(len(o.get("aspectRatios", [])) < 1000, "it has too many aspect ratios")
    for ratio in o.get("aspectRatios", []):
        if not any(isclose(ratio, known, abs_tol=1e-6) for known in ratios):
            ratios += [ratio, 1 / ratio] if o["flip"] else [ratio]
    priors = len(o.get("minSizes", [])) * len(ratios) + len(o.get("maxSizes", []))
    return 1, 2, 4 * priors * prod(_image(o).sides), 1


def _detections(o: Operands) -> list[Shape]:
    boxes = (o.shape()[0], o["maxDetections"] * o["maxClassesPerDetection"])
    return [(*boxes, 4), boxes, boxes, (1,)]


def _proposals(o: Operands) -> list[Shape]:
    return [(o["afterNmsTopN"] * o.shape()[0], width, 1, 1) for width in (5, 1)]


def _regions_of_interest(o: Operands) -> Shape:
    return o.shape(1)[0], o.shape()[1], o["pooledHeight"], o["pooledWidth"]


def _im2col(o: Operands) -> Shape:
    conv = Convolution.of(o["common"])
    return _image(o).channels * prod(conv.kernel), o.shape()[0] * prod(_output_sides(o, conv.windows))


def _col2im(o: Operands) -> Shape:
    batch, columns, _ = (1, *o.shape())[-3:]
    return (batch, columns // prod(Convolution.of(o["common"]).kernel), *o.ints(1))


_CONVOLUTIONS = """Convolution ConvolutionDepthwise Convolution3D ConvInt8 DepthwiseConvInt8 TfQuantizedConv2D
    QuantizedDepthwiseConv2D Dilation2D"""

WINDOW_SHAPES: dict[str, ShapeRule] = {
    **dict.fromkeys(_CONVOLUTIONS.split(), _convolution),
    **dict.fromkeys(("Deconvolution", "DeconvolutionDepthwise", "ConvTranspose3D"), _deconvolution),
    "Im2Col": _im2col,
    "Col2Im": _col2im,
    **dict.fromkeys(("Pooling", "PoolInt8"), _pool),
    "Pooling3D": _pool_3d,
    **dict.fromkeys(("Interp", "Interp3D"), _interp),
    "Resize": lambda o: o.shape()[:2] + _scaled(o.shape()[2:], [o["yScale"], o["xScale"]]),
    "GridSample": lambda o: tuple(o.ints(2)) if len(o) > 2 else o.shape()[:2] + o.shape(1)[1:-1],
    "CropAndResize": lambda o: (o.shape(1)[0], *o.ints(3), o.shape()[3]),
    **dict.fromkeys(("ROIAlign", "ROIPooling"), _regions_of_interest),
    "PriorBox": _prior_box,
    "Proposal": _proposals,
    "DetectionOutput": lambda o: (1, 1, o["keepTopK"], 6),
    "DetectionPostProcess": _detections,
}
