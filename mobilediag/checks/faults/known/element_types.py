"""Kernels that take the bits of one element type for another."""

from functools import partial
from math import prod

from mobilediag.checks.faults.known.details import BYTES, operands_text
from mobilediag.checks.faults.ranges import may_be_negative
from mobilediag.checks.faults.record import (
    BACKEND,
    GEOMETRY,
    NO_SESSION,
    ON_ARM,
    ONNX_PASS,
    WRONG_OR_FAILS,
    Fault,
)
from mobilediag.checks.faults.triggers import Detail, InFile, OnKernel, OnNode, OnOp
from mobilediag.ir.graph import Op
from mobilediag.ir.nodes import AnyNode, input_shape, is_float, operand, operands, output_shape
from mobilediag.ir.source import Node
from mobilediag.target import BACKENDS

_ORDERINGS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_MNN_ORDERINGS = ("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
_ON_FOUR_BYTES = (
    *_ORDERINGS, "Equal", "Add", "Sub", "Mul", "Div", "Mod", "Max", "Min", "Clip", "BitShift", "Abs", "Neg", "Sign",
    "ReduceMax", "ReduceMin", "ArgMax", "ArgMin", "TopK", "NonZero", "Resize",
)  # fmt: skip
_FLOAT_ACTIVATIONS = ("metal", "vulkan", "vulkan-buffer")  # their Relu and Clip never look at the type
_fault = partial(Fault, rule="mistranslated-op", ran_on=ON_ARM)
_comparison = partial(
    _fault,
    rule="wrong-copy",
    message="MNN broadcasts the first operand of this comparison into an integer tensor, and compares the bits.",
    effect="The opposite answer wherever both values are negative.",
    source=GEOMETRY + "GeometryBinary.cpp",
)


def _integer_type(node: AnyNode, index: int = 0) -> str:
    """Empty for floats, and where it is not known."""
    value = operand(node, index)
    return value.dtype if value and not is_float(value) else ""


def _orders_floats(node: AnyNode) -> bool:
    orders = isinstance(node, Node) or node.params.get("opType") in _MNN_ORDERINGS
    return orders and is_float(operand(node, 0)) and min(prod(input_shape(node, side)) for side in (0, 1)) > 1


def _is_stretched(node: AnyNode, index: int) -> bool:
    return prod(input_shape(node, index)) < prod(output_shape(node))


def _broadcasts_both(node: AnyNode) -> Detail:
    both = _orders_floats(node) and _is_stretched(node, 0) and _is_stretched(node, 1)
    return both and all(map(may_be_negative, operands(node))) and operands_text(node, "with")


TWO_SIDED_COMPARISON = _comparison(
    kind="two-sided-comparison",
    trigger=InFile((*_ORDERINGS, "BinaryOp"), _broadcasts_both),
    remedy="expand-comparison",
    example="g (float[6,1,5] a, float[1,7,5] b) => (y) { y = Greater (a, b) }",
    near_miss={"[1,7,5]": "[6,7,5]"},
)


def _broadcasts_packed(op: Op) -> Detail:
    first_only = _orders_floats(op) and _is_stretched(op, 0) and not _is_stretched(op, 1)
    return first_only and op.outputs[0].layout == "NC4HW4" and operands_text(op, "with")


PACKED_COMPARISON = _comparison(
    kind="packed-comparison",
    trigger=OnOp("BinaryOp", _broadcasts_packed),
    remedy="expand-comparison",
    example="""g (float[1,8,4,4] x, float[8,8,1,1] W) => (y) {
        c = Conv (x, W) p = GlobalAveragePool (c) y = Greater (p, c) }""",
    near_miss={"(p, c)": "(c, p)"},
)


def _multiplies_integers(node: Node) -> Detail:
    """An Einsum that sums over no axis becomes a Mul, and one of a single operand a sum."""
    left, _, right = str(node.attrs.get("equation", "")).partition("->")
    sums = node.op_type != "Einsum" or (len(node.inputs) == 2 and any(c.isalpha() and c not in right for c in left))
    return sums and _integer_type(node)


INTEGER_PRODUCT = _fault(
    kind="integer-product",
    message="MNN multiplies the bits of these integers as if they were floats.",
    trigger=OnNode(("MatMul", "Gemm", "Einsum"), _multiplies_integers),
    remedy="multiply-sum",
    source=BACKEND + "cpu/CPUMatMul.cpp",
    example="g (int32[4,8] a, int32[8,4] b) => (y) { y = MatMul (a, b) }",
    near_miss={"int32": "float"},
)

INTEGER_RELU = _fault(
    kind="integer-relu",
    message="MNN's Relu takes integers for floats, and lets the negative ones through.",
    trigger=OnOp("ReLU", lambda op: op.inputs[0].dtype == "int32"),
    remedy="plain-clip",
    backends=tuple(backend for backend in BACKENDS if backend not in ("opencl-buffer", "opencl-image")),
    source=BACKEND + "cpu/CPURelu.cpp",
    example="g (int32[4,8] x) => (y) { n = Neg (x) y = Relu (n) }",
    near_miss={"int32": "float"},
)

BYTE_RELU = _fault(
    kind="byte-relu",
    message="{backend}'s Relu takes 8-bit integers for floats.",
    trigger=OnKernel("ReLU", lambda relu: relu.inputs[0].dtype in BYTES),
    remedy="wider-type",
    backends=_FLOAT_ACTIVATIONS,
    source=BACKEND + "metal/MetalReLU6.mm",
    ran_on=("vulkan", "vulkan-buffer"),
    example="g (int8[4,8] x) => (y) { y = Relu (x) }",
    near_miss={"int8": "float"},
)


def _clips_without_bounds(node: Node) -> bool:
    return len(node.inputs) == 1 and _integer_type(node) in ("int32", "int64") and may_be_negative(node.input(0))


_boundless = partial(
    _fault,
    message="MNN's converter takes the integers of a Clip without bounds for floats, which spoils negative ones.",
    trigger=OnNode("Clip", _clips_without_bounds),
    remedy="plain-clip",
    source=ONNX_PASS + "OnnxClip.cpp",
    example="g (int32[4,8] x) => (y) <int32 gain = {-2000003}> { n = Mul (x, gain) y = Clip (n) }",
    near_miss={"int32": "float"},
)
BOUNDLESS_CLIP = _boundless(kind="boundless-clip", backends=_FLOAT_ACTIVATIONS, ran_on=("vulkan", "vulkan-buffer"))
LARGE_BOUNDLESS_CLIP = _boundless(
    kind="large-boundless-clip",
    effect="Wrong values below -4,194,304. The others read as quiet NaNs, which ARM passes on unchanged.",
    severity="warning",
    backends=("cpu",),
)

INTEGER_SEARCH = _fault(
    kind="integer-search",
    message="MNN's {op} takes integers for floats, and so passes over the negative ones.",
    trigger=OnNode(
        ("ArgMax", "ArgMin"), lambda n: _integer_type(n) in ("int32", "int64") and may_be_negative(n.input(0))
    ),
    remedy="search-floats",
    severity="warning",
    source=BACKEND + "cpu/CPUArgMax.cpp",
    example="g (int64[4,8] x) => (y) { n = Neg (x) y = ArgMin <axis = 1> (n) }",
    near_miss={"Neg": "Abs"},
)

INTEGER_FUNCTION = _fault(
    kind="integer-function",
    rule="unsupported-op",
    message="MNN has no root, exponential or logarithm of integers, which {op} needs.",
    trigger=OnNode(("ReduceL2", "ReduceLogSum", "ReduceLogSumExp"), _integer_type),
    remedy="wider-type",
    effect=NO_SESSION,
    source=BACKEND + "cpu/CPUUnary.cpp",
    example="g (int32[4,8] x) => (y) { y = ReduceL2 <axes = [1], keepdims = 0> (x) }",
    near_miss={"L2": "L1"},
)


def _computes_on_bytes(node: Node) -> Detail:
    only_copies = node.op_type == "Resize" and node.attrs.get("mode", "nearest") == "nearest"
    return _integer_type(node) in BYTES and not only_copies and _integer_type(node)


BYTE_ARITHMETIC = _fault(
    kind="byte-arithmetic",
    rule="unsupported-op",
    message="MNN takes 8-bit integers for quantised values, and has no {op} of plain ones.",
    trigger=OnNode(_ON_FOUR_BYTES, _computes_on_bytes),
    effect="The session fails or crashes, or the values are wrong.",
    remedy=("wider-type", "bit-arithmetic"),
    source=BACKEND + "cpu/CPUBinary.cpp",
    example="g (uint8[4,8] a, uint8[4,8] b) => (y) { y = Greater (a, b) }",
    near_miss={"uint8": "int32"},
)


def _counts_in_floats(node: Node) -> Detail:
    return " and ".join(name for index, name in enumerate(("indices", "depth")) if is_float(node.input(index)))


FLOAT_ONE_HOT = _fault(
    kind="float-one-hot",
    message="MNN reads the indices and the depth of OneHot as integers, even if they are floats.",
    trigger=OnNode("OneHot", _counts_in_floats, needs_shapes=False),
    effect=WRONG_OR_FAILS,
    remedy="explicit-default",
    source=ONNX_PASS + "OnnxOneHot.cpp",
    example="""g (int64[8] x) => (y) <int64 depth = {5}, int64[2] values = {0,1}> {
        c = Cast <to = 1> (x) y = OneHot <axis = 1> (c, depth, values) }""",
    near_miss={"to = 1": "to = 7"},
)
