"""Normalisations and Softmax."""

from math import prod

import numpy as np

from mobilediag.convert.build import NotModelledError, binary, reduce, reshape, same_shape, unary
from mobilediag.convert.net import Net, NetTensor
from mobilediag.convert.translate.call import Call, Translation


def _batch_norm(net: Net, call: Call) -> NetTensor:
    training = any(value.consumers for value in call.node.outputs[1:])
    if training or not all(tensor.readable for tensor in call.inputs[1:]):
        raise NotModelledError("MNN's converter takes it only for inference, with constant statistics")
    return same_shape(net, "Scale", call[0], {"channels": call[1].size})


def _is_neutral(scale: NetTensor, bias: NetTensor) -> bool:
    """Exporters write a GroupNorm as an InstanceNormalization with such weights, followed by the real ones."""
    factors, offsets = scale.contents(), bias.contents()
    if factors is None or offsets is None:
        return False
    return bool(max(np.sum((factors - 1.0) ** 2), np.sum(offsets**2.0)) <= 1e-6)


def _instance_norm(net: Net, call: Call) -> NetTensor:
    source, scale, bias = call.inputs
    batch, channels, *spatial = source.dims
    flat = reshape(net, source, (batch, channels, prod(spatial)))
    params = {"axis": [-1], "epsilon": call.attr("epsilon", 1e-10), "group": 1}
    result = reshape(net, same_shape(net, "LayerNorm", flat, params), source.dims, source)
    constant = scale.readable and bias.readable
    if constant and _is_neutral(scale, bias):
        return result
    if constant and net.traits.scales_instance_norm:
        return same_shape(net, "Scale", result, {"channels": channels})
    column = (channels,) + (1,) * len(spatial)
    result = binary(net, "MUL", result, reshape(net, scale, column, source))
    return binary(net, "ADD", result, reshape(net, bias, column, source))


def _layer_norm(net: Net, call: Call) -> list[NetTensor]:
    source, scale, bias = call[0], call[1], call.optional(2)
    axis, epsilon = call.attr("axis", -1), call.attr("epsilon", 1e-5)
    is_one_axis = axis == -1 or net.traits.one_axis_layer_norm
    if len(call.node.outputs) == 1 and (is_one_axis or axis <= 0) and net.traits.direct_layer_norm:
        axes = [axis] if is_one_axis else list(range(axis, 0))
        params = {"axis": axes, "epsilon": epsilon} | ({"affine": True} if scale.readable else {})
        result = same_shape(net, "LayerNorm", source, params)
        result = result if scale.readable else binary(net, "MUL", result, scale)
        return [binary(net, "ADD", result, bias) if bias and not (scale.readable and bias.readable) else result]
    # Written out with axes computed from the rank, which no fusion recognises as constant.
    rank = len(source.dims)
    axes = list(range(axis % rank, rank))
    computed = net.from_shapes(net.constant(axes), source)
    mean = reduce(net, "MEAN", source, axes, given=computed)
    centred = binary(net, "SUB", source, mean)
    variance = reduce(net, "MEAN", unary(net, "SQUARE", centred), axes, given=computed)
    inverse = unary(net, "RSQRT", binary(net, "ADD", variance, epsilon))
    result = binary(net, "MUL", binary(net, "MUL", centred, inverse), scale)
    return [binary(net, "ADD", result, bias) if bias else result, mean, inverse]


def _mean_variance(net: Net, call: Call) -> NetTensor:
    axes = call.attr("axes", (0, 2, 3))
    centred = binary(net, "SUB", call[0], reduce(net, "MEAN", call[0], axes))
    variance = reduce(net, "MEAN", binary(net, "MUL", centred, centred), axes)
    return binary(net, "MUL", centred, unary(net, "RSQRT", variance))


def _lp_norm(net: Net, call: Call) -> NetTensor:
    source, axis, squared = call[0], call.attr("axis", -1), call.attr("p", 2) != 1
    terms = binary(net, "MUL", source, source) if squared else unary(net, "ABS", source)
    total = reduce(net, "SUM", terms, [axis], given=net.constant(axis))
    return binary(net, "MUL", source, unary(net, "RSQRT", total)) if squared else binary(net, "REALDIV", source, total)


def _softmax(net: Net, call: Call) -> NetTensor:
    source, axis = call[0], call.attr("axis", -1)
    if call.node.opset >= 13 or axis == -1 or source.shape is None:
        return same_shape(net, "Softmax", source, {"axis": axis})
    flat = net.op("Flatten", [source], (prod(source.shape[:axis]), prod(source.shape[axis:])), {"axis": axis})
    return reshape(net, same_shape(net, "Softmax", flat, {"axis": -1}), source.shape, source)


def _log_softmax(net: Net, call: Call) -> NetTensor:
    axes = [call.attr("axis", -1)]
    shifted = binary(net, "SUB", call[0], reduce(net, "MAXIMUM", call[0], axes))
    return binary(net, "SUB", shifted, unary(net, "LOG", reduce(net, "SUM", unary(net, "EXP", shifted), axes)))


TRANSLATIONS: dict[str, Translation] = {
    "BatchNormalization": _batch_norm,
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": _layer_norm,
    "MeanVarianceNormalization": _mean_variance,
    "LpNormalization": _lp_norm,
    "Softmax": _softmax,
    "LogSoftmax": _log_softmax,
}
