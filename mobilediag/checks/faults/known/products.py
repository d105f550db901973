"""Matrix products that MNN pairs up wrongly or can't run."""

from functools import partial
from math import prod

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.known.details import operands_text
from mobilediag.checks.faults.record import (
    GEOMETRY,
    MAY_CRASH,
    MERGE_PASS,
    NO_FILE,
    ON_ARM,
    ONNX_PASS,
    WRONG_OR_FAILS,
    Fault,
)
from mobilediag.checks.faults.triggers import ByConverter, Detail, InFile, OnNode
from mobilediag.ir.nodes import AnyNode, input_shape, is_constant, output_shape
from mobilediag.ir.source import Node

_fault = partial(Fault, rule="matmul-operands", remedy="fold-matmul", ran_on=ON_ARM)
_einsum_fault = partial(
    _fault,
    trigger=ByConverter(),
    effect=WRONG_OR_FAILS,
    remedy=("fold-matmul", "plain-einsum"),
    source=ONNX_PASS + "OnnxEinsum.cpp",
)
_refused_einsum = partial(_einsum_fault, rule="unsupported-op", effect=NO_FILE, remedy="plain-einsum")


def _crosses_batches(node: AnyNode) -> Detail:
    left, right, result = (prod(shape[:-2]) for shape in (input_shape(node), input_shape(node, 1), output_shape(node)))
    return (
        1 < left == right < result
        and f"{operands_text(node)} is {result:,} products, read from {left:,} matrices a side"
    )


CROSSED_BATCHES = _fault(
    kind="crossed-batches",
    message="MNN skips the broadcast of a MatMul whose operands hold equally many matrices on different axes.",
    trigger=InFile(("MatMul", "BatchMatMul"), _crosses_batches),
    source=GEOMETRY + "GeometryBatchMatMul.cpp",
    example="g (float[3,1,5,4] a, float[1,3,4,2] b) => (y) { y = MatMul (a, b) }",
    near_miss={"[1,3,4,2]": "[1,2,4,2]"},
)

DOT_PRODUCT = _fault(
    kind="dot-product",
    message="MNN crashes on a MatMul of two vectors.",
    trigger=OnNode("MatMul", lambda n: len(input_shape(n)) == len(input_shape(n, 1)) == 1 and operands_text(n)),
    effect=MAY_CRASH,
    source=GEOMETRY + "GeometryBatchMatMul.cpp",
    example="g (float[8] a, float[8] b) => (y) { y = MatMul (a, b) }",
    near_miss={"[8] a": "[2,8] a"},
)


def _has_constant_vector(node: Node) -> Detail:
    return (
        len(input_shape(node, 1)) == 1 and is_constant(node, 1) and len(input_shape(node)) > 2 and operands_text(node)
    )


CONSTANT_VECTOR = _fault(
    kind="constant-vector",
    message="MNN's converter takes a constant vector in a MatMul for a matrix.",
    trigger=OnNode("MatMul", _has_constant_vector),
    effect=MAY_CRASH,
    source=MERGE_PASS + "ConvertMatMulToConv2D.cpp",
    example="g (float[2,3,8] a, float[8] W) => (y) { y = MatMul (a, W) }",
    near_miss={"[8] W": "[8,1] W"},
)


def _transposes_before_weights(node: Node) -> Detail:
    dropped = bool(node.attrs.get("transA")) and is_constant(node, 1) and min(output_shape(node), default=1) > 1
    return dropped and f"{shape_text(input_shape(node))} is not transposed"


TRANSPOSED_GEMM = _fault(
    kind="transposed-gemm",
    message="MNN's converter drops the transA of a Gemm with constant weights.",
    trigger=OnNode("Gemm", _transposes_before_weights),
    remedy="transpose-first",
    source=MERGE_PASS + "ConvertMatMulToConv2D.cpp",
    example="g (float[8,8] a, float[8,4] W) => (y) { y = Gemm <transA = 1> (a, W) }",
    near_miss={"transA = 1": "transA = 0"},
)

EINSUM_SHORTCUT = _einsum_fault(
    kind="einsum-shortcut",
    message="MNN's converter writes this Einsum as one MatMul, which pairs other axes than the equation.",
    example='g (float[2,4,4,4] a, float[2,4,4,4] b) => (y) { y = Einsum <equation = "abcd,acbz->acdz"> (a, b) }',
    near_miss={"acbz->acdz": "abzd->abcz"},
)

EINSUM_UNMATCHED = _einsum_fault(
    kind="einsum-unmatched",
    message="MNN's converter expects both operands of an Einsum to have each summed or batch axis in full.",
    example='g (float[3,4] a, float[4,5] b) => (y) { y = Einsum <equation = "ij,jk->k"> (a, b) }',
    near_miss={"->k": "->ik"},
)

EINSUM_ELLIPSIS = _einsum_fault(
    kind="einsum-ellipsis",
    message="MNN's converter follows an Einsum's ellipsis only at the start of each of two operands.",
    example='g (float[2,3,4,5] x) => (y) { y = Einsum <equation = "...ij->...ji"> (x) }',
    near_miss={"[2,3,4,5]": "[3,4,5]"},
)


def _terms(node: Node) -> list[str]:
    return str(node.attrs.get("equation", "")).replace("...", "").replace(" ", "").partition("->")[0].split(",")


EINSUM_WITHOUT_ARROW = _refused_einsum(
    kind="einsum-without-arrow",
    message="MNN doesn't support an Einsum without an arrow.",
    trigger=OnNode("Einsum", lambda node: "->" not in node.attrs.get("equation", ""), needs_shapes=False),
    example='g (float[3,4] a, float[4,5] b) => (y) { y = Einsum <equation = "ij,jk"> (a, b) }',
    near_miss={"jk": "jk->ik"},
)

EINSUM_OF_MANY = _refused_einsum(
    kind="einsum-of-many",
    message="MNN doesn't support an Einsum of more than two operands.",
    trigger=OnNode("Einsum", lambda node: len(_terms(node)) > 2, needs_shapes=False),
    example='g (float[3,4] a, float[4,4] b) => (y) { y = Einsum <equation = "ij,jk,kl->il"> (a, b, b) }',
    near_miss={",kl->il": "->ik", "b, b": "b"},
)

EINSUM_DIAGONAL = _refused_einsum(
    kind="einsum-diagonal",
    message="MNN doesn't support an Einsum that takes a diagonal.",
    trigger=OnNode("Einsum", lambda n: any(len(set(term)) < len(term) for term in _terms(n)), needs_shapes=False),
    effect="The result has the wrong shape.",
    example='g (float[4,4] x) => (y) { y = Einsum <equation = "ii->i"> (x) }',
    near_miss={"ii->i": "ij->i"},
)
