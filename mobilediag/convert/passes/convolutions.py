"""What is fused into a convolution or a matrix product: a bias, padding, a scale or an activation."""

from math import prod
from typing import Any

from mobilediag.base.phrases import shape_text
from mobilediag.convert.net import Net, NetOp, NetTensor, named
from mobilediag.convert.passes.activations import swap_with_producer
from mobilediag.convert.passes.rules import Rule

_PLANAR = ("Convolution", "ConvolutionDepthwise", "Deconvolution", "DeconvolutionDepthwise")
_FUSING = ("Convolution", "ConvolutionDepthwise", "Deconvolution", "Convolution3D", "ConvTranspose3D")


def common(op: NetOp) -> dict[str, Any]:
    """Empty for a convolution whose weights have no known shape."""
    return dict(op.params.get("common", {}))


def activation_before_squeeze(net: Net, op: NetOp) -> NetTensor | None:
    """A 1-D convolution that has other readers is run twice for this, once with the activation."""
    squeeze = op.inputs[0].made_by("Squeeze")
    if squeeze is None:
        return None
    source = squeeze.inputs[0]
    convolution = source.made_by(*_PLANAR)
    if convolution and source.uses == 1 and op.inputs[0].uses > 1:
        net.set_origin(convolution)
        source = named(net.op(convolution.type, list(convolution.inputs), source.shape, convolution.params), net.name)
        net.set_origin(op)
    return swap_with_producer(net, op, squeeze, source)


def _follows_channels(bias: NetTensor, total: NetTensor, inner: int) -> bool:
    """Whether adding `bias` to `total` moves on to its next value every `inner` elements, or that doesn't matter."""
    sizes = (1,) * (len(total.dims) - len(bias.dims)) + bias.dims
    varying = [axis for axis, size in enumerate(sizes) if size > 1]
    if not varying:
        return True
    spanned, after = total.dims[varying[0] : varying[-1] + 1], total.dims[varying[-1] + 1 :]
    if prod(spanned) == bias.size and prod(after) == inner:
        return True
    data = bias.contents()
    return data is not None and bool((data == data.flat[0]).all())


def _check_bias(net: Net, op: NetOp, result: NetTensor, bias: NetTensor, inner: int) -> None:
    """The converter takes `bias` for one value per channel, each `inner` elements long, whatever its shape."""
    total, detail = op.outputs[0], f"{shape_text(result.dims)} + {shape_text(bias.dims)}"
    if total.size != result.size or not _follows_channels(bias, total, inner):
        net.note_fault("bias-axis", detail)
    elif total.shape != result.shape:
        net.note_fault("bias-rank", detail)


def _readers(net: Net, tensor: NetTensor) -> int:
    return tensor.uses - 1 if tensor.uses > 1 and tensor in net.outputs else tensor.uses


def _bias(net: Net, op: NetOp) -> bool:
    """The converter goes by the number of elements alone, and looks through one Reshape."""
    source, bias = op.inputs
    if not bias.readable:
        return False
    reshape = source.made_by("Reshape")
    result = reshape.inputs[0] if reshape else source
    convolution = result.made_by(*_PLANAR)
    if convolution is None or len(convolution.inputs) > 1 or _readers(net, result) > 1:
        return False
    table = common(convolution)
    if bias.size != table.get("outputCount"):
        return False
    if result.shape and source.shape and op.outputs[0].shape:
        _check_bias(net, op, source, bias, prod(result.dims[2:]))
    if (table.get("relu") or table.get("relu6")) and ((data := bias.contents()) is None or data.any()):
        net.note_fault("bias-after-activation", "ReLU6" if table.get("relu6") else "ReLU")
    if result.uses > 1 or source.uses > 1 or source.shape != op.outputs[0].shape:
        return False
    net.rebuild(op)
    net.unnamed.add(op.outputs[0])
    (reshape or convolution).name = op.name
    net.take_over(reshape or convolution, op)
    return True


def _padding(net: Net, op: NetOp) -> NetTensor | None:
    padding = op.inputs[0].made_by("Padding")
    if padding is None or padding.params.get("mode") != "CONSTANT" or common(op).get("padMode") != "CAFFE":
        return None
    if not net.traits.fuses_pad_into_convolution:
        return None
    source, *constants = padding.inputs
    amounts, *fill = (tensor.contents() if tensor.readable else None for tensor in constants)
    if amounts is None or amounts.size != 8 or amounts[:4].any() or any(data is None or data.any() for data in fill):
        return None
    top, bottom, left, right = amounts[4:].tolist()
    pads = [a + b for a, b in zip(common(op)["pads"] or [0] * 4, (top, left, bottom, right), strict=True)]
    params = {"common": common(op) | {"pads": pads}}
    net.rebuild(op)
    net.unnamed.add(op.outputs[0])
    return net.op(op.type, [source, *op.inputs[1:]], op.outputs[0].shape, params)


def _product_bias(net: Net, op: NetOp) -> NetTensor | None:
    result, bias = op.inputs[::-1] if op.inputs[0].folded or not op.inputs[0].producer else op.inputs
    product = result.made_by("MatMul")
    if product is None or len(product.inputs) > 2 or not bias.folded or _readers(net, result) > 1:
        return None
    weight = product.inputs[1]
    if not weight.known or len(weight.dims) != 2:
        return None
    if bias.size != weight.dims[0 if product.params.get("transposeB") else 1]:
        return None
    if result.shape and op.outputs[0].shape:
        _check_bias(net, op, result, bias, 1)
    if result.uses > 1 or result.shape != op.outputs[0].shape:
        return None
    net.rebuild(op)
    net.nodes = product.nodes
    return net.op("MatMul", [*product.inputs, bias], result.shape, product.params)


def _into_convolution(net: Net, op: NetOp) -> bool:
    convolution = op.inputs[0].made_by(*_FUSING)
    if convolution is None or op.inputs[0].uses > 1:
        return False
    table = common(convolution)
    if op.type == "Scale":
        if table.get("relu") or table.get("relu6") or len(convolution.inputs) > 1:
            return False
    elif op.params in ({"slope": 0}, {"minValue": 0, "maxValue": 6}):
        convolution.params = {"common": table | {op.type.lower(): True}}
    else:
        return False
    net.take_over(convolution, op)
    return True


def _relu_into_binary(net: Net, op: NetOp) -> bool:
    source = op.inputs[0]
    producer = source.producer
    if producer is None or producer.type != "BinaryOp" or op.params["slope"]:
        return False
    if source.uses == 2 and net.is_result(source):  # the converter doesn't count that as a use
        net.note_fault("output-before-relu", source.name)
    if source.uses > 1:
        return False
    producer.params = {**producer.params, "activationType": 1}
    net.take_over(producer, op)
    return True


EARLY_RULES = (
    Rule(("ReLU", "ReLU6"), activation_before_squeeze),
    Rule(("ADD",), _bias),
    Rule(("Convolution", "ConvolutionDepthwise"), _padding),
    Rule(("ADD",), _product_bias),
)
ACTIVATION_RULES = (Rule(("Scale", "ReLU", "ReLU6"), _into_convolution), Rule(("ReLU",), _relu_into_binary))
