"""Arithmetic, activations, casts, reductions and plain matrix products."""

from collections.abc import Callable

import numpy as np

from mobilediag.base.phrases import shape_text
from mobilediag.convert.build import (
    binary,
    cast,
    clamp,
    matmul,
    reduce,
    same_shape,
    scalar,
    select,
    stack,
    unary,
)
from mobilediag.convert.net import Net, NetTensor
from mobilediag.convert.translate.call import Call, Translation, direct

_UNARY = (
    "Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh", "Erf", "Exp", "Floor", "Gelu",
    "HardSwish", "Log", "Neg", "Reciprocal", "Round", "Sign", "Sin", "Sinh", "Sqrt", "Tan",
    "Erfc", "Erfinv", "Expm1", "Log1p",
)  # fmt: skip
_BINARY = {
    "Add": "ADD", "Sub": "SUB", "Mul": "MUL", "Div": "REALDIV", "Pow": "POW", "And": "MUL", "Or": "LOGICALOR",
    "Xor": "LOGICALXOR", "Equal": "EQUAL", "Less": "LESS", "LessOrEqual": "LESS_EQUAL", "Greater": "GREATER",
    "GreaterOrEqual": "GREATER_EQUAL",
}  # fmt: skip
_VARIADIC = {"Sum": "SUM", "Mean": "MEAN", "Max": "MAXIMUM", "Min": "MINIMUM"}
_REDUCTIONS = {f"Reduce{name}": kind for name, kind in (*_VARIADIC.items(), ("Prod", "PROD"))}
_FLOAT_MAX = float(np.finfo(np.float32).max)


def _sigmoid(net: Net, source: NetTensor) -> NetTensor:
    return unary(net, "SIGMOID", source) if net.traits.sigmoid_is_unary else same_shape(net, "Sigmoid", source)


def _tanh(net: Net, source: NetTensor) -> NetTensor:
    return unary(net, "TANH", source) if net.traits.sigmoid_is_unary else same_shape(net, "TanH", source)


def _of_input(formula: Callable[[Net, NetTensor], NetTensor]) -> Translation:
    return lambda net, call: formula(net, call[0])


def _variadic(net: Net, call: Call) -> NetTensor:
    kind, inputs = _VARIADIC[call.node.op_type], call.inputs
    if len(inputs) == 2:
        return binary(net, "ADD" if kind in ("SUM", "MEAN") else kind, *inputs)
    return reduce(net, kind, stack(net, inputs), [0], keep=False) if len(inputs) > 2 else inputs[0]


def _clip(net: Net, call: Call) -> NetTensor:
    bounds = [call.attr("min", -_FLOAT_MAX), call.attr("max", _FLOAT_MAX)]
    given = [call.optional(1), call.optional(2)]
    integers = call[0].dtype != "float32" and any(given) and net.traits.splits_integer_clip
    if integers or any(tensor and not tensor.readable for tensor in given):
        low, high = (tensor or net.constant(0, call[0].dtype) for tensor in given)
        return binary(net, "MINIMUM", binary(net, "MAXIMUM", call[0], low), high)
    for index, tensor in enumerate(given):
        if tensor and (data := tensor.contents()) is not None:
            bounds[index] = float(data.ravel()[0])
    return clamp(net, call[0], *bounds)


def _prelu(net: Net, call: Call) -> NetTensor:
    source, slope = call[0], call[1]
    if slope.readable and slope.size == 1 and net.traits.relu_for_single_slope:
        data = slope.contents()
        return same_shape(net, "ReLU", source, {"slope": 1.0 if data is None else float(data.ravel()[0])})
    shape = slope.shape or ()
    off_axis = len(shape) > 1 and (shape[1] != slope.size or shape[0] == slope.size)
    if slope.readable and not (off_axis and net.traits.selects_for_prelu):
        return same_shape(net, "PReLU", source, {"slopeCount": slope.size})
    if slope.readable and slope.size in shape and net.traits.assumes_usual_cases:
        net.note_fault("transposed-prelu", f"slopes of {shape_text(shape)}")
    return binary(net, "MUL", source, select(net, binary(net, "LESS", source, 0), slope, scalar(net, 1)))


def _hard_sigmoid(net: Net, call: Call) -> NetTensor:
    scaled = binary(net, "MUL", call[0], call.attr("alpha", 0.2))
    return clamp(net, binary(net, "ADD", scaled, call.attr("beta", 0.5)), 0.0, 1.0)


def _celu(net: Net, call: Call) -> NetTensor:
    source, alpha = call[0], call.attr("alpha", 1.0)
    curve = binary(net, "SUB", unary(net, "EXP", binary(net, "REALDIV", source, alpha)), 1)
    return select(net, binary(net, "LESS", source, 0), binary(net, "MUL", curve, alpha), source)


def _thresholded_relu(net: Net, call: Call) -> NetTensor:
    return select(net, binary(net, "GREATER", call[0], call.attr("alpha", 1.0)), call[0], scalar(net, 0))


def _shrink(net: Net, call: Call) -> NetTensor:
    source, bias, limit = call[0], call.attr("bias", 0.0), call.attr("lambd", 0.5)
    below = select(net, binary(net, "LESS", source, -limit), binary(net, "ADD", source, bias), scalar(net, 0))
    return select(net, binary(net, "GREATER", source, limit), binary(net, "SUB", source, bias), below)


def _cast(net: Net, call: Call) -> NetTensor:
    return cast(net, call[0], mnn_dtype(call.node.outputs[0].dtype))


def mnn_dtype(dtype: str) -> str:
    if dtype in ("int8", "uint8"):
        return dtype
    return "int32" if "int" in dtype or dtype == "bool" else "float32"


def _reduction(net: Net, call: Call) -> NetTensor | list[NetTensor]:
    params = {
        "operation": _REDUCTIONS[call.node.op_type],
        "dim": list(call.attr("axes", ())),
        "keepDims": bool(call.attr("keepdims", 1)),
    }
    return call.emit(net, "Reduction", call.inputs, params)


def _sum_between(before: str, after: str) -> Translation:
    """The reductions that are a sum with an elementwise op on either side.

    The converter ignores axes that are given as an input, as they are from opset 18, and sums over all of them.
    """

    def translate(net: Net, call: Call) -> NetTensor:
        terms = call[0]
        if before:
            terms = binary(net, "MUL", terms, terms) if before == "MUL" else unary(net, before, terms)
        total = reduce(net, "SUM", terms, call.attr("axes", ()), bool(call.attr("keepdims", 1)))
        return unary(net, after, total) if after else total

    return translate


def _gemm(net: Net, call: Call) -> NetTensor:
    product = matmul(net, call[0], call[1], bool(call.attr("transA")), bool(call.attr("transB")))
    alpha, beta, bias = call.attr("alpha", 1), call.attr("beta", 1), call.optional(2)
    if alpha != 1:
        product = binary(net, "MUL", product, alpha)
    if bias is None:
        return product
    return binary(net, "ADD", product, bias if beta == 1 else binary(net, "MUL", bias, beta))


def _random(op_type: str) -> Translation:
    def translate(net: Net, call: Call) -> list[NetTensor]:
        return call.emit(net, op_type, [net.from_shapes(net.constant(call.shape or ()), *call.inputs)])

    return translate


TRANSLATIONS: dict[str, Translation] = {
    **dict.fromkeys(_UNARY, lambda net, call: unary(net, call.node.op_type.upper(), call[0])),
    **dict.fromkeys(_BINARY, lambda net, call: binary(net, _BINARY[call.node.op_type], call[0], call[1])),
    **dict.fromkeys(_VARIADIC, _variadic),
    **dict.fromkeys(_REDUCTIONS, _reduction),
    **{name + like: _random(name) for name in ("RandomNormal", "RandomUniform") for like in ("", "Like")},
    "Mod": lambda net, call: binary(net, "FLOORMOD" if call.attr("fmod") else "MOD", call[0], call[1]),
    "BitShift": lambda net, call: binary(net, f"{call.attr('direction')}SHIFT", call[0], call[1]),
    "Not": _of_input(lambda net, x: unary(net, "NEG", binary(net, "SUB", x, 1))),
    "Sigmoid": _of_input(_sigmoid),
    "Tanh": _of_input(_tanh),
    "Softplus": _of_input(lambda net, x: unary(net, "LOG", binary(net, "ADD", unary(net, "EXP", x), 1))),
    "Softsign": _of_input(lambda net, x: binary(net, "REALDIV", x, binary(net, "ADD", unary(net, "ABS", x), 1))),
    "Relu": direct("ReLU", {"slope": 0.0}),
    "LeakyRelu": direct("ReLU", slope=("alpha", 0.01)),
    "Elu": direct("ELU", alpha=("alpha", 1.0)),
    "Selu": direct("Selu"),
    "Clip": _clip,
    "PRelu": _prelu,
    "HardSigmoid": _hard_sigmoid,
    "Celu": _celu,
    "ThresholdedRelu": _thresholded_relu,
    "Shrink": _shrink,
    "Where": lambda net, call: select(net, call[0], call[1], call[2]),
    "Cast": _cast,
    "CastLike": _cast,
    "ReduceL1": _sum_between("ABS", ""),
    "ReduceL2": _sum_between("MUL", "SQRT"),
    "ReduceLogSum": _sum_between("", "LOG"),
    "ReduceLogSumExp": _sum_between("EXP", "LOG"),
    "ReduceSumSquare": _sum_between("MUL", ""),
    "CumSum": direct("CumSum", exclusive=("exclusive", False), reverse=("reverse", False)),
    "MatMul": lambda net, call: call.emit(net, "MatMul", [call[0], call[1]]),
    "Gemm": _gemm,
    "Det": direct("Det"),
}
