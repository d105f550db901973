"""Ops that MNN gets right only where their operands have the most usual shapes."""

from functools import partial
from math import prod

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import GEOMETRY, IMPORTER, ON_ARM, ONNX_PASS, WRONG_OR_FAILS, Fault
from mobilediag.checks.faults.triggers import Detail, InFile, OnNode
from mobilediag.ir.nodes import AnyNode, input_shape, is_constant, operands, output_shape
from mobilediag.ir.source import Node

_fault = partial(Fault, rule="mistranslated-op", ran_on=ON_ARM)


def _misjudges_rows(node: AnyNode) -> Detail:
    """A row follows the axes that list the indices. MNN skips as many axes as one index has entries."""
    indices, updates = (input_shape(node, index + isinstance(node, Node)) for index in (0, 1))
    if not indices or 0 in updates:
        return None
    row, taken = prod(updates[len(indices) - 1 :]), prod(updates[indices[-1] :])
    return row != taken and f"{taken:,} values for each index, not {row:,}"


SCATTER_ROWS = _fault(
    kind="scatter-rows",
    rule="wrong-copy",
    message="MNN copies the wrong number of values for each index of this ScatterND.",
    trigger=InFile(
        ("ScatterND", "ScatterNd"), _misjudges_rows, hidden_by_batch=lambda node: 1 in output_shape(node)[:1]
    ),
    remedy="plain-scatter",
    source=GEOMETRY + "GeometryScatter.cpp",
    example="g (float[4,7,4] x, float[2,4] new) => (y) <int64[2,2] at = {0,1,2,3}> { y = ScatterND (x, at, new) }",
    near_miss={"[2,4] new": "[1,2,4] new", "[2,2] at": "[1,2,2] at"},
)


def _stacks_unequal(node: Node) -> Detail:
    shapes = [value.shape or () for value in operands(node)]
    unequal = len(shapes) > 2 and any(prod(shape) != prod(output_shape(node)) for shape in shapes)
    return unequal and ", ".join(map(shape_text, shapes))


VARIADIC_BROADCAST = _fault(
    kind="variadic-broadcast",
    message="MNN stacks the operands of a {op} of three or more, and doesn't broadcast them.",
    trigger=OnNode(("Max", "Min", "Sum", "Mean"), _stacks_unequal),
    effect=WRONG_OR_FAILS,
    remedy="accepted-form",
    source=IMPORTER + "BinaryOpOnnx.cpp",
    example="g (float[4,8] a, float[8] b) => (y) { y = Sum (b, a, a) }",
    near_miss={"[8] b": "[4,8] b"},
)


def _broadcasts_affine(node: Node) -> Detail:
    axis = node.attrs.get("axis", -1)
    if axis > 0 or len(node.outputs) > 1 or not is_constant(node, 1):
        return None  # these are written out in ops that broadcast
    normalised = input_shape(node)[axis:]
    stored = [input_shape(node, index) for index in (1, 2) if is_constant(node, index)]
    other = [shape for shape in stored if prod(shape) != prod(normalised)]
    return bool(other) and f"{shape_text(other[0])} for axes of {shape_text(normalised)}"


NORM_BROADCAST = _fault(
    kind="norm-broadcast",
    message="MNN doesn't broadcast the scale and bias of LayerNormalization.",
    trigger=OnNode("LayerNormalization", _broadcasts_affine),
    remedy="affine-apart",
    since="3.0.4",
    source=ONNX_PASS + "OnnxBatchNormMerge.cpp",
    example="g (float[4,8] x, float[4,8] S) => (y) { y = LayerNormalization (x, S) }",
    near_miss={"[4,8] S": "[8] S"},
)
