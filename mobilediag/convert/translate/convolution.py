"""Convolutions, pooling and resampling."""

from collections.abc import Sequence
from math import prod
from typing import Any

from mobilediag.convert.build import NotModelledError, binary, squeeze, unary, unsqueeze, weights
from mobilediag.convert.net import Net, NetTensor, named
from mobilediag.convert.translate.call import Call, Translation, direct

_PAD_MODES = {"SAME_UPPER": "SAME", "SAME_LOWER": "SAME", "VALID": "VALID"}
_COORDINATES = {
    "align_corners": "AlignCorners",
    "half_pixel": "HalfPixels",
    "pytorch_half_pixel": "PytorchHalfPixels",
    "tf_half_pixel_for_nn": "TensorflowHalfPixels",
    "tf_crop_and_resize": "TensorflowCropAndResize",
    "asymmetric": "Asymmetric",
}
_GLOBAL_POOLS = ("GlobalMaxPool", "GlobalAveragePool")
_LP_POOLS = ("LpPool", "GlobalLpPool")
_MAX_WEIGHT_READERS = 4


def embeddable(weight: NetTensor) -> bool:
    """Whether the converter copies a weight into the op. It leaves one that many nodes share as an input."""
    return weight.readable and (weight.source is None or len(weight.source.consumers) <= _MAX_WEIGHT_READERS)


def _plane(key: str, numbers: Sequence[int], default: int = 1) -> dict[str, int]:
    height, width = (*numbers, default, default)[:2]
    return {f"{key}Y": height, f"{key}X": width}


def _convolution(net: Net, call: Call) -> NetTensor:
    source, weight = call[0], call[1]
    transposed, group = call.node.op_type == "ConvTranspose", call.attr("group", 1)
    first, second, *kernel = weight.dims
    counts = (first, second * group) if transposed else (second * group, first)
    common: dict[str, Any] = {"inputCount": counts[0], "outputCount": counts[1], "group": group}
    if len(kernel) > 2:
        return _convolution_3d(net, call, common | {"kernels": kernel})
    pads = list(call.attr("pads", ()))
    pads = [pads[0], 0, pads[1], 0] if len(pads) == 2 else pads
    common |= _plane("kernel", kernel) | _plane("stride", call.attr("strides", ())) | _plane("pad", pads, 0)
    common |= _plane("dilate", call.attr("dilations", ()))
    common |= {"pads": pads, "padMode": _PAD_MODES.get(call.attr("auto_pad"), "CAFFE")}
    if extra := call.attr("output_padding"):
        common["outPads"] = [*extra, 0][:2]
    inputs = [] if embeddable(weight) else call.inputs[1:]
    if wanted := call.attr("output_shape"):
        common |= {"hasOutputShape": True, "padMode": "SAME"}
        inputs.append(net.constant([1, *wanted, 1]))
    op_type = ("Deconvolution" if transposed else "Convolution") + ("Depthwise" if 1 < group == first * second else "")
    if not (source.has_info and len(source.dims) == 3):
        return call.emit(net, op_type, [source, *inputs], {"common": common})[0]
    planar = net.add(op_type, [unsqueeze(net, source, 3), *inputs], [(*call.dims, 1)], {"common": common})[0]
    return squeeze(net, named(planar, net.name), 3)


def _convolution_3d(net: Net, call: Call, common: dict[str, Any]) -> NetTensor:
    if len(common["kernels"]) > 3 or not call[1].readable:
        raise NotModelledError("MNN's converter takes up to three spatial axes, and three only with constant weights")
    common |= {
        "strides": list(call.attr("strides", (1, 1, 1))),
        "dilates": list(call.attr("dilations", (1, 1, 1))),
        "pads": list(call.attr("pads", (0,) * 6)),
        "outPads": list(call.attr("output_padding", ())),
    }
    op_type = "ConvTranspose3D" if call.node.op_type == "ConvTranspose" else "Convolution3D"
    return call.emit(net, op_type, [call[0]], {"common": common})[0]


def _pool(net: Net, call: Call, source: NetTensor | None = None) -> list[NetTensor]:
    op_type, kernel, inputs = call.node.op_type, call.attr("kernel_shape", ()), [source or call[0]]
    kind = "MAXPOOL" if op_type in ("MaxPool", "GlobalMaxPool") else "AVEPOOL"
    params: dict[str, Any] = {"type": kind, "isGlobal": op_type in (*_GLOBAL_POOLS, "GlobalLpPool")}
    pads, strides = list(call.attr("pads", ())), list(call.attr("strides", ()))
    if len(kernel) == 3:
        params |= {"kernels": list(kernel), "strides": strides or [1, 1, 1], "pads": pads[:3] or [0, 0, 0]}
    if len(kernel) == 3 or op_type in _GLOBAL_POOLS:
        return call.emit(net, "Pooling3D", inputs, params)
    params |= _plane("kernel", kernel) | _plane("stride", strides) | _plane("pad", pads[: len(pads) // 2], 0)
    params |= {"pads": pads, "padType": _PAD_MODES.get(call.attr("auto_pad"), "CAFFE")}
    params |= {"ceilModel": bool(call.attr("ceil_mode"))}
    if call.attr("count_include_pad") or op_type in _LP_POOLS:
        params["countType"] = "INCLUDE_PADDING"
    return call.emit(net, "Pooling", inputs, params)


def _lp_pool(net: Net, call: Call) -> NetTensor:
    power = call.attr("p", 2)
    mean = _pool(net, call, binary(net, "POW", unary(net, "ABS", call[0]), power))[0]
    window = prod(call.attr("kernel_shape") or call[0].dims[2:])
    return binary(net, "POW", binary(net, "MUL", mean, window), 1 / power)


def _resize(net: Net, call: Call) -> list[NetTensor]:
    mode, coordinates = call.attr("mode", ""), call.attr("coordinate_transformation_mode", "half_pixel")
    nearest = 1 if call.attr("nearest_mode") == "floor" else 4
    params = {
        "resizeType": {"nearest": nearest, "cubic": 3}.get(mode, 2),
        "alignCorners": coordinates == "align_corners",
        "halfPixelCenters": coordinates == "half_pixel",
        "ctm": _COORDINATES.get(coordinates, "NotSet"),
    }
    return call.emit(net, "Interp", [call[0], call.inputs[-1]], params)


def _upsample(net: Net, call: Call) -> list[NetTensor]:
    given = call.optional(1)
    if given and not given.readable:
        return call.emit(net, "Interp", call.inputs)
    scales = given.contents() if given else call.attr("scales")
    height, width = (*map(float, () if scales is None else scales[2:]), 1.0, 1.0)[:2]
    kind = {"nearest": 1, "cubic": 3}.get(call.attr("mode", "nearest"), 2)
    return call.emit(net, "Interp", [call[0]], {"resizeType": kind, "heightScale": height, "widthScale": width})


def _stft(net: Net, call: Call) -> list[NetTensor]:
    window = call.optional(2)
    if window is None:
        length = call[3].contents()
        window = weights(net, (1 if length is None else int(length.item()),))
    return call.emit(net, "Stft", [call[0], call[1], window], {"abs": bool(call.attr("onesided", 1))})


TRANSLATIONS: dict[str, Translation] = {
    **dict.fromkeys(("Conv", "ConvTranspose"), _convolution),
    **dict.fromkeys(("MaxPool", "AveragePool", *_GLOBAL_POOLS), _pool),
    **dict.fromkeys(_LP_POOLS, _lp_pool),
    "Resize": _resize,
    "Upsample": _upsample,
    "GridSample": direct("GridSample", alignCorners=("align_corners", False)),
    "RoiAlign": direct("ROIAlign", pooledHeight=("output_height", 1), pooledWidth=("output_width", 1)),
    "MaxRoiPool": direct("ROIPooling", spatialScale=("spatial_scale", 1.0)),
    "LRN": direct("LRN", localSize=("size", 1)),
    "STFT": _stft,
}
