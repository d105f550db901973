"""Output shapes of the ops that work on images: convolutions, pools, resampling and detection."""

from collections.abc import Mapping, Sequence
from math import isclose, prod
from typing import Any, NamedTuple

import numpy as np

from mobilediag.formats.mnn.shapes.operands import Operands, ShapeRule, ceil_div, require
from mobilediag.ir.sizes import Shape

_NO_STRIDE = "it has no stride"


class _Image(NamedTuple):
    batch: int
    channels: int
    sides: Shape


class _Window(NamedTuple):
    """A kernel along one axis."""

    span: int  # with dilation
    stride: int
    padding: int  # both ends together
    extra: int = 0  # a transposed convolution's output padding


def _image(o: Operands) -> _Image:
    """The first input. MNN reads the axes that a tensor lacks, up to the fourth, as 1."""
    batch, *rest = (*o.shape(), 1, 1, 1, 1)[: max(o.rank, 4)]
    return _Image(batch, rest[-1], tuple(rest[:-1])) if o.channels_last else _Image(batch, rest[0], tuple(rest[1:]))


def _shaped(o: Operands, channels: int, sides: Sequence[int]) -> Shape:
    """An output of the first input's batch, rank and axis order."""
    rest = (*sides, *_image(o).sides[len(sides) :])
    return (o.shape()[0], *((*rest, channels) if o.channels_last else (channels, *rest)))[: o.rank]


def _both_ends(pads: Sequence[int], axes: int) -> list[int]:
    ends = pads[axes:] if len(pads) == 2 * axes else pads
    return [pads[axis] + ends[axis] for axis in range(axes)] if pads else [0] * axes


def _windows(common: Mapping[str, Any], kernels: Sequence[int] | None = None) -> list[_Window]:
    if "kernelX" in common:
        own, strides, dilations, pads = (
            [common[f"{name}Y"], common[f"{name}X"]] for name in ("kernel", "stride", "dilate", "pad")
        )
    else:
        own, strides, dilations, pads = common["kernels"], common["strides"], common.get("dilates") or [1] * 3, []
    paddings, extras = _both_ends(common.get("pads") or pads, len(own)), common.get("outPads") or [0] * len(own)
    require(min(strides) > 0, _NO_STRIDE)
    return [
        _Window((kernel - 1) * dilations[axis] + 1, strides[axis], paddings[axis], extras[axis])
        for axis, kernel in enumerate(kernels or own)
    ]


def _positions(side: int, window: _Window, mode: str) -> int:
    if mode == "SAME":
        return ceil_div(side, window.stride)
    room = side - window.span + (0 if mode == "VALID" else window.padding)
    require(room >= 0 or not side, "the kernel is larger than the input")
    return max(room // window.stride + 1, 0)


def _convolved_sides(o: Operands, kernels: Sequence[int] | None = None) -> list[int]:
    common = o["common"]
    windows = _windows(common, kernels)
    return [_positions(side, w, common["padMode"]) for side, w in zip(_image(o).sides, windows, strict=False)]


def _convolution(o: Operands) -> Shape:
    common, channels = o["common"], _image(o).channels
    require(o.rank > 1 and common["group"] > 0, "it needs a channel axis and a group count")
    if len(o) > 1 and not common["outputCount"]:  # the weights are an input, and only they know their size
        return _shaped(o, o.shape(1)[0], _convolved_sides(o, (*o.shape(1), 1)[2:4]))
    if len(o) == 1 and o.op.type == "Convolution" and (wanted := common["inputCount"]):
        require(channels in (wanted, wanted * common["group"]), f"its weights are for {wanted} channels")
    return _shaped(o, common["outputCount"], _convolved_sides(o))


def _deconvolution(o: Operands) -> Shape:
    common = o["common"]
    if common["hasOutputShape"] and o.op.type != "ConvTranspose3D" and min(sides := o.ints(-1)[1:3]) > 0:
        return _shaped(o, common["outputCount"], sides)
    sides = [
        side * w.stride if common["padMode"] == "SAME" else (side - 1) * w.stride + w.span - w.padding + w.extra
        for side, w in zip(_image(o).sides, _windows(common), strict=False)
    ]
    return _shaped(o, common["outputCount"], sides)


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
    paddings = [sum(pads), 0] if len(pads) == 2 else _both_ends(pads, 2) if len(pads) == 4 else [0, 0]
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
    # Only the leading pads count, and at both ends.
    pads = o.get("pads") or [0] * len(sides)
    windows = [_Window(o["kernels"][axis], o["strides"][axis], 2 * pads[axis]) for axis in range(o.rank - 2)]
    return _shaped(o, channels, [_positions(s, w, o["padType"]) for s, w in zip(sides, windows, strict=False)])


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


def _kernel_area(o: Operands) -> int:
    return int(o["common"]["kernelX"] * o["common"]["kernelY"])


def _col2im(o: Operands) -> Shape:
    batch, columns, _ = (1, *o.shape())[-3:]
    return (batch, columns // _kernel_area(o), *o.ints(1))


_CONVOLUTIONS = """Convolution ConvolutionDepthwise Convolution3D ConvInt8 DepthwiseConvInt8 TfQuantizedConv2D
    QuantizedDepthwiseConv2D Dilation2D"""

WINDOW_SHAPES: dict[str, ShapeRule] = {
    **dict.fromkeys(_CONVOLUTIONS.split(), _convolution),
    **dict.fromkeys(("Deconvolution", "DeconvolutionDepthwise", "ConvTranspose3D"), _deconvolution),
    "Im2Col": lambda o: (_image(o).channels * _kernel_area(o), o.shape()[0] * prod(_convolved_sides(o))),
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
