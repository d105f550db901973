"""Ops that move elements by their position alone."""

from mobilediag.convert.build import NotModelledError, binary, reshape, select, weights
from mobilediag.convert.net import Net, NetTensor
from mobilediag.convert.translate.call import Call, Translation, direct
from mobilediag.formats.onnx.fold import ints

_PAD_MODES = {"constant": "CONSTANT", "reflect": "REFLECT", "edge": "EDGE"}
_INT_MAX = 2**31 - 1


def _transpose(net: Net, call: Call) -> list[NetTensor]:
    order = call.attr("perm") or range(len(call[0].shape or ()))[::-1]
    return call.emit(net, "Permute", [call[0]], {"dims": list(order)})


def _concat(net: Net, call: Call) -> NetTensor | list[NetTensor]:
    inputs = call.inputs
    return inputs[0] if len(inputs) == 1 else call.emit(net, "Concat", inputs, {"axis": call.attr("axis", 0)})


def _split(net: Net, call: Call) -> NetTensor | list[NetTensor]:
    if len(call.node.outputs) == 1:
        return call[0]
    params = {"axis": call.attr("axis", 0), "slicePoints": list(call.attr("split", ())), "sourceType": "TORCH"}
    return call.emit(net, "Slice", call.inputs, params)


def _slice(net: Net, call: Call) -> list[NetTensor]:
    if "starts" in call.node.attrs:
        lists = [call.attr(key) for key in ("starts", "ends", "axes") if key in call.node.attrs]
        bounds = [net.constant([max(-_INT_MAX, min(number, _INT_MAX)) for number in numbers]) for numbers in lists]
    else:
        bounds = call.inputs[1:]
        if call.optional(4) and not call.optional(3):
            bounds.insert(2, net.constant(range(call[1].size)))
    return call.emit(net, "StridedSlice", [call[0], *bounds], {"fromType": 1})


def _pad(net: Net, call: Call) -> list[NetTensor]:
    mode = call.attr("mode", "constant")
    if mode not in _PAD_MODES:
        raise NotModelledError(f"MNN's converter has no {mode} padding")
    amounts, given = ints(call.node, "pads", 1), call.optional(1)
    if amounts is None:
        pads = call[1]
    else:
        count = len(amounts) // 2
        axes = ints(call.node, "axes", 3)
        rank = len(call[0].dims) if axes else count
        pairs = [0] * (2 * rank)  # before and after, axis by axis
        for index, axis in enumerate(axes or range(count)):
            pairs[axis % rank * 2 : axis % rank * 2 + 2] = amounts[index], amounts[index + count]
        pads = net.from_shapes(net.constant(pairs), *[given] if given else [])
    return call.emit(net, "Padding", [call[0], pads, *filter(None, [call.optional(2)])], {"mode": _PAD_MODES[mode]})


def _trilu(net: Net, call: Call) -> NetTensor:
    source = call[0]
    shape = (1,) * (len(source.dims) - 2) + source.dims[-2:]
    mask = net.from_shapes(weights(net, shape, "int32"), source)
    if (diagonal := call.optional(1)) and not diagonal.constant:
        row, column = (weights(net, shape, "int32") for shape in ((1, source.dims[-1]), (source.dims[-2], 1)))
        mask = reshape(net, binary(net, "GREATER_EQUAL", row, binary(net, "ADD", column, diagonal)), shape, source)
    return select(net, mask, source, net.constant(0))


TRANSLATIONS: dict[str, Translation] = {
    "Identity": direct("Identity"),
    "Dropout": lambda _, call: [call[0]] * len(call.node.outputs),
    "Reshape": direct("Reshape", {"dimType": "NCHW"}),
    "Flatten": direct("Flatten", axis=("axis", 1)),
    "Squeeze": direct("Squeeze", squeezeDims=("axes", [])),
    "Unsqueeze": direct("Unsqueeze", squeezeDims=("axes", [])),
    "Transpose": _transpose,
    "Tile": direct("Tile"),
    "Expand": direct("BroadcastTo"),
    "Concat": _concat,
    "Split": _split,
    "Slice": _slice,
    "Pad": _pad,
    "Trilu": _trilu,
    "DepthToSpace": direct("DepthToSpace", blockSize=("blocksize", 1), mode=("mode", "DCR")),
    "SpaceToDepth": direct("SpaceToDepth", blockSize=("blocksize", 1)),
    "ReverseSequence": direct("ReverseSequence", batchDim=("batch_axis", 1), seqDim=("time_axis", 0)),
    # These reach a translation only where a shape depends on data: otherwise they are constants.
    "Shape": direct("Shape"),
    "Size": direct("Size"),
    "Range": direct("Range"),
    "ConstantOfShape": lambda net, call: call.emit(net, "Fill", [call[0], weights(net, ())]),
    "EyeLike": lambda net, call: call.emit(net, "EyeLike", [call[0], net.constant([call.attr("k", 0)])]),
}
