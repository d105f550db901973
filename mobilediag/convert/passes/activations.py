"""Elementwise patterns that become one op, and activations that move ahead of a reshape."""

import numpy as np

from mobilediag.convert.build import binary, unary, weights
from mobilediag.convert.net import Net, NetOp, NetTensor
from mobilediag.convert.passes.rules import Rule, beside_constant, either_way, is_number, operand
from mobilediag.convert.translate.quantised import fuse_dynamic_product
from mobilediag.ir.ops import OpClass, mnn_ops

_RESHAPES = mnn_ops(OpClass.RESHAPE, OpClass.LAYOUT) - {"Identity", "ExpandDims"}  # those that the pass crosses
_ACTIVATIONS = frozenset({"ReLU", "ReLU6", "UnaryOp"})
_GELU_CONSTANTS = (3, 0.044715, 0.7978846, 1, 0.5)  # of the tanh form, from the inside out


def swap_with_producer(net: Net, op: NetOp, producer: NetOp, source: NetTensor) -> NetTensor:
    """Apply an elementwise op to `source`, the input of the op that feeds it, and that op to the result."""
    early = net.op(op.type, [source], source.shape, op.params, op.outputs[0].dtype)
    net.nodes = producer.nodes
    return net.op(producer.type, [early, *producer.inputs[1:]], producer.outputs[0].shape, producer.params)


def hoist_activations(net: Net, order: list[NetOp]) -> bool:
    """Move each activation ahead of the reshapes that only it reads. Returns whether any moved."""
    tops: dict[NetOp | None, NetOp] = {}  # for a reshape, the first of the unbranched run of them that it ends
    moved = False
    for op in order:
        if op.type in _RESHAPES:
            source = op.inputs[0]
            tops[op] = tops.get(source.producer, op) if source.uses == 1 else op
        elif op.type in _ACTIVATIONS:
            middle, result = op.inputs[0], op.outputs[0]
            last = middle.producer
            if last is None or last not in tops:
                continue
            source = middle if middle.uses > 1 else tops[last].inputs[0]
            # The converter doesn't count being an output as a use, so it goes on where this stops.
            if source.uses == 2 and source.producer in tops and net.is_result(source):
                net.set_origin(op)
                net.note_fault("overwritten-output", f"{source.name} holds this node's values")
            if source is middle:
                continue
            last.outputs, result.producer = [result], last
            op.inputs, op.outputs, middle.producer = [source], [middle], op
            middle.shape, middle.layout = source.shape, source.layout
            tops[last].inputs[0] = middle
            moved = True
    return moved


def _tanh_gelu(net: Net, op: NetOp) -> NetTensor | None:
    """x * (c * (c + tanh(c * (x + c * x ** 3)))), whatever the constants."""
    product = next((tensor for tensor in op.inputs if tensor.made_by("MUL")), None)
    curve = beside_constant(beside_constant(product, "MUL"), "ADD")
    inner = beside_constant(operand(curve, "TANH") or operand(curve, "TanH"), "MUL")
    total = inner.made_by("ADD") if inner else None
    for cubic, source in either_way(total) if total else ():
        if cubic.made_by("MUL"):
            power = beside_constant(cubic, "MUL")
            if not (power and power.made_by("POW")):
                return None
            stages = (power, cubic, inner, beside_constant(product, "MUL"), product)
            if not all(map(_applies, stages, _GELU_CONSTANTS)):
                net.note_fault("false-gelu", "its constants are not those of GELU")
            elif source not in op.inputs or operand(power, "POW") is not source:
                net.note_fault("false-gelu", "it reads more than one tensor")
            return unary(net, "GELU", source)
    return None


def _applies(tensor: NetTensor | None, number: float) -> bool:
    """Whether the constant of the op that made `tensor` is about this number, as far as that can be told."""
    operands = tensor.producer.inputs if tensor and tensor.producer else []
    constants = [each.contents() for each in operands if each.folded]
    return all(data is None or np.allclose(data, number, rtol=5e-3) for data in constants)


def _divide_by_constant(net: Net, op: NetOp) -> NetTensor | None:
    source, divisor = op.inputs
    if not divisor.readable or divisor.dtype != "float32":
        return None
    net.rebuild(op)
    inverse = weights(net, divisor.dims)
    if divisor.shape == () and (data := divisor.contents()) is not None:
        with np.errstate(all="ignore"):
            inverse.data = np.asarray(np.float32(1) / np.float32(data))
    return binary(net, "MUL", source, inverse)


def _is_relu6_of(tensor: NetTensor | None, source: NetTensor) -> bool:
    """Whether a tensor is relu6(source + 3)."""
    op = tensor.made_by("ReLU6") if tensor else None
    bounded = op is not None and (op.params["minValue"], op.params["maxValue"]) == (0, 6)
    return op is not None and bounded and operand(op.inputs[0], "ADD", 3) is source


def _hard_swish(net: Net, op: NetOp) -> NetTensor | None:
    left, right = op.inputs
    if (product := left.made_by("MUL")) and right.folded:
        source, gate = product.inputs
        if _is_relu6_of(gate, source) and is_number(right, 1 / 6):
            return unary(net, "HARDSWISH", source)
    return unary(net, "HARDSWISH", left) if _is_relu6_of(operand(right, "MUL", 1 / 6), left) else None


def _neutral(net: Net, op: NetOp) -> NetTensor | None:
    """Adding 0 or multiplying by 1. The converter finds the constant on the left only in a sum of integers."""
    left, right = op.inputs
    neutral = 1 if op.kind == "MUL" else 0
    if op.params.get("activationType"):
        return None
    if is_number(right, neutral):
        return left
    return right if op.kind == "ADD" and left.dtype == "int32" and is_number(left, 0) else None


def _squared_difference(net: Net, op: NetOp) -> NetTensor | None:
    left, right = op.inputs
    difference = left.made_by("SUB") if left is right else None
    return binary(net, "SquaredDifference", *difference.inputs) if difference else None


def _silu(net: Net, op: NetOp) -> NetTensor | None:
    for source, gate in either_way(op):
        if operand(gate, "SIGMOID") is source and net.traits.fuses_silu:
            return unary(net, "SILU", source)
    return None


def _inverse_root(net: Net, op: NetOp) -> NetTensor | None:
    radicand = operand(op.inputs[-1], "SQRT")
    inverts = radicand and (op.kind == "RECIPROCAL" or is_number(op.inputs[0], 1))
    return unary(net, "RSQRT", radicand) if radicand and inverts else None


def _square(net: Net, op: NetOp) -> NetTensor | None:
    left, right = op.inputs
    squares = is_number(right, 2) if op.kind == "POW" else left is right and net.traits.squares_products
    return unary(net, "SQUARE", left) if squares else None


def _divide_by_root(net: Net, op: NetOp) -> NetTensor | None:
    radicand = operand(op.inputs[1], "SQRT")
    return binary(net, "MUL", op.inputs[0], unary(net, "RSQRT", radicand)) if radicand else None


def _erf_gelu(net: Net, op: NetOp) -> NetTensor | None:
    """(x * (erf(x / sqrt 2) + 1)) * 0.5. With the half applied earlier, it stays as written."""
    product = op.inputs[0].made_by("MUL")
    for source, gate in either_way(product) if product and is_number(op.inputs[1], 0.5) else ():
        if operand(operand(operand(gate, "ADD", 1), "ERF"), "MUL", 0.707106769) is source:
            return unary(net, net.traits.erf_gelu, source)
    return None


def _dynamic_product(net: Net, op: NetOp) -> NetTensor | None:
    if "MatMulInteger" not in net.by_kind:
        return None
    if op.kind == "MUL":
        return fuse_dynamic_product(net, op.outputs[0], None)
    return next((fuse_dynamic_product(net, scaled, bias) for scaled, bias in either_way(op) if bias.folded), None)


TANH_GELU = Rule(("MUL",), _tanh_gelu)
RULES = (
    Rule(("REALDIV",), _divide_by_constant),
    Rule(("MUL",), _hard_swish),
    Rule(("ADD", "SUB", "MUL"), _neutral),
    Rule(("MUL",), _squared_difference),
    Rule(("MUL",), _silu),
    Rule(("RECIPROCAL", "REALDIV"), _inverse_root),
    Rule(("POW", "MUL"), _square),
    Rule(("REALDIV",), _divide_by_root),
    Rule(("MUL",), _erf_gelu),
    Rule(("ADD", "MUL"), _dynamic_product),
)
