"""Einsum and MatMul in the forms that older converters got wrong."""

from dataclasses import replace
from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.checks.faults.known.context import hidden_from_converter, in_model
from mobilediag.checks.faults.record import MAY_CRASH, MERGE_PASS, NO_SESSION, ON_X86, ONNX_PASS, WRONG_OR_FAILS, Fault
from mobilediag.checks.faults.triggers import ByConverter, Detail, OnNode
from mobilediag.ir.nodes import input_shape, is_constant
from mobilediag.ir.source import Node

_einsum = partial(
    Fault,
    rule="matmul-operands",
    effect=WRONG_OR_FAILS,
    fixed_in="3.1.3",
    source=ONNX_PASS + "OnnxEinsum.cpp",
    commit="0769b81b5",
    ran_on=ON_X86,
)

EINSUM_DOTS = _einsum(
    kind="einsum-dots",
    message="MNN's converter reads the dots of an ellipsis as three letters.",
    trigger=OnNode("Einsum", lambda node: "..." in node.attrs.get("equation", ""), needs_shapes=False),
    remedy="plain-einsum",
    example='g (float[2,4,5] a, float[2,5,6] b) => (y) { y = Einsum <equation = "...ij,...jk->...ik"> (a, b) }',
    near_miss={"...": "b"},
)

EINSUM_BATCH = _einsum(
    kind="einsum-batch",
    message="MNN's converter broadcasts an operand of this Einsum where it should merge the operand's axes.",
    trigger=ByConverter(),
    remedy="plain-einsum",
    example='g (float[2,3,4,5] a, float[2,3,5] b) => (y) { y = Einsum <equation = "bhid,bhd->bhi"> (a, b) }',
    near_miss={"[2,3,": "[1,1,"},
)

EINSUM_BATCH_BY_CHANCE = replace(
    EINSUM_BATCH,
    kind="einsum-batch-by-chance",
    remedy="plain-einsum",
    message="MNN's converter picks an operand of this Einsum to broadcast by its address, and only one of them fits.",
    effect=MAY_CRASH,
    severity="warning",
    example='g (float[2,3,4] a, float[2,4] b) => (y) { y = Einsum <equation = "bij,bj->bi"> (a, b) }',
    near_miss={"[2,": "[1,"},
)


def _sums_rows_of_first(node: Node) -> Detail:
    equation = node.attrs.get("equation", "").replace(" ", "")
    operands, _, result = equation.partition("->")
    first, comma, _ = operands.partition(",")
    summed = [letter for letter in first if letter not in result]
    return bool(comma and summed) and len(result) == 4 and summed[0] == first[-2:-1] and equation


EINSUM_FIRST_TRANSPOSED = _einsum(
    kind="einsum-first-transposed",
    message="MNN's converter makes a MatMul of this Einsum, and doesn't transpose the first operand.",
    trigger=OnNode("Einsum", _sums_rows_of_first),
    remedy="plain-einsum",
    fixed_in="2.9.5",
    commit="ae6253fb4",
    example='g (float[2,3,5,4] a, float[2,3,5,6] b) => (y) { y = Einsum <equation = "bhcw,bhck->bhwk"> (a, b) }',
    near_miss={"[2,3,5,4]": "[2,3,4,5]", "bhcw": "bhwc"},
)


def _multiplies_hidden_vector(node: Node, analysis: Analysis) -> bool:
    by_weights = len(input_shape(node)) == 1 and len(input_shape(node, 1)) == 2 and is_constant(node, 1)
    return by_weights and hidden_from_converter(node.input(0), analysis)


HIDDEN_VECTOR = _einsum(
    kind="hidden-vector",
    message="MNN's converter takes a vector for a matrix where it follows from an open size.",
    trigger=in_model("MatMul", _multiplies_hidden_vector),
    effect=NO_SESSION,
    remedy="full-rank",
    fixed_in="2.8.4",
    source=MERGE_PASS + "ConvertMatMulToConv2D.cpp",
    commit="589524360",
    example="""g (float[1,n,8] x, float[8,4] W) => (y) {
        v = ReduceMean <axes = [0,1], keepdims = 0> (x) y = MatMul (v, W) }""",
    near_miss={"[0,1]": "[1]"},
)
