"""Quantisation ops, and the integer product that dynamic quantisation leaves."""

from mobilediag.base.phrases import shape_text
from mobilediag.convert.build import NotModelledError, binary, cast, matmul, permute, reduce, same_shape, weights
from mobilediag.convert.net import Net, NetTensor
from mobilediag.convert.translate.call import Call, Translation
from mobilediag.ir.source import Node


def _dequantize(net: Net, call: Call) -> NetTensor:
    source, scale = call[0], call[1]
    if source.dtype == "int32":
        return binary(net, "MUL", cast(net, source, "float32"), scale)
    if net.traits.dequantize_permutes and source.has_info and len(source.dims) == 4:
        # MNN goes on with the swapped shape. What follows is analysed at the shape that the model means.
        if source.dims[0] * source.dims[1] > 1:
            net.note_fault("swapped-axes", f"{shape_text(source.dims)} is read as if it were a convolution's weights")
        return net.op("Int8ToFloat", [permute(net, source, (1, 0, 2, 3))], source.shape, dtype="float32")
    result = same_shape(net, "Int8ToFloat", source, dtype="float32")
    if scale.readable:
        return result
    zero = call.optional(2)
    return binary(net, "MUL", binary(net, "SUB", result, cast(net, zero, "float32")) if zero else result, scale)


def _quantize_dynamically(net: Net, source: NetTensor) -> list[NetTensor]:
    outputs = net.add("DynamicQuant", [source], [source.shape, (1,), (1,)])
    outputs[0].dtype = "int8"
    return outputs


def _dynamic_product(node: Node | None) -> bool:
    """Whether a node is the MatMulInteger of a dynamically quantised input with a constant matrix."""
    if node is None or node.op_type != "MatMulInteger" or len(node.inputs) < 4:
        return False
    source, weight = node.inputs[:2]
    quantised = source and source.producer and source.producer.op_type == "DynamicQuantizeLinear"
    return bool(quantised and weight and weight.constant and len(weight.shape or ()) == 2)


def _integer_product(net: Net, call: Call) -> NetTensor:
    if not _dynamic_product(call.node):
        raise NotModelledError("MNN's converter takes it only after DynamicQuantizeLinear, with a constant matrix")
    return call.emit(net, "MatMulInteger", call.inputs)[0]


def fuse_dynamic_product(net: Net, scaled: NetTensor, bias: NetTensor | None) -> NetTensor | None:
    """`Cast(MatMulInteger) * scales`, as an int8 product with float corrections for both zero points."""
    multiply = scaled.made_by("MUL")
    casts = [op for tensor in multiply.inputs if (op := tensor.made_by("Cast"))] if multiply else []
    product = casts[0].inputs[0].made_by("MatMulInteger") if casts else None
    quantise = product.inputs[0].made_by("DynamicQuant") if product else None
    if product is None or quantise is None:
        return None
    net.nodes = quantise.nodes
    source, scale, zero = _quantize_dynamically(net, quantise.inputs[0])  # each product gets its own, merged later
    net.nodes = product.nodes
    weight, weight_zero = product.inputs[1], product.inputs[3]
    columns = weight.dims[1]
    result = net.op("MatMul", [source, weights(net, weight.dims, "int8")], scaled.shape, dtype="float32")
    sums = reduce(net, "SUM", same_shape(net, "Int8ToFloat", source, dtype="float32"), [-1])
    if weight_zero.shape or not net.traits.scalar_zero_point:
        correction = matmul(net, sums, weights(net, (1, weight_zero.size)))
    else:
        correction = binary(net, "MUL", sums, weights(net, ()))
    offset = binary(net, "MUL", binary(net, "MUL", zero, weights(net, (1, columns))), scale)
    offset = binary(net, "SUB", offset, bias) if bias else offset
    return binary(net, "SUB", binary(net, "MUL", binary(net, "SUB", result, correction), scale), offset)


TRANSLATIONS: dict[str, Translation] = {
    "QuantizeLinear": lambda net, call: same_shape(net, "FloatToInt8", call[0], dtype="int8"),
    "DequantizeLinear": _dequantize,
    "DynamicQuantizeLinear": lambda net, call: _quantize_dynamically(net, call[0]),
    "MatMulInteger": _integer_product,
}
