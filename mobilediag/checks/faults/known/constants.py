"""Constants that MNN's converter misreads, or that its runtime leaves unfilled."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mobilediag.checks.faults.record import GEOMETRY, IMPORTER, ON_ARM, ONNX_PASS, STRAY, WRONG_OR_FAILS, Fault
from mobilediag.checks.faults.triggers import Blame, Detail, InFile, InModel, OnNode
from mobilediag.ir.nodes import AnyNode, is_constant, operands
from mobilediag.ir.ops import OpClass, onnx_ops
from mobilediag.ir.source import Node, SourceModel, Value
from mobilediag.results import Suggestion

_LARGEST_INTEGER = 2**30  # to which the converter clamps an int64
_READ_ONLY_SHAPE = onnx_ops(OpClass.SHAPE) | {"EyeLike", "RandomUniformLike", "RandomNormalLike"}
_fault = partial(Fault, rule="mistranslated-op", ran_on=ON_ARM)
_fill = partial(
    _fault,
    effect=STRAY,
    source=ONNX_PASS + "OnnxConstantOfShape.cpp",
)


def _is_read(fill: AnyNode) -> bool:
    readers = fill.outputs[0].consumers if isinstance(fill, Node) else []
    return not readers or any(reader.op_type not in _READ_ONLY_SHAPE for reader in readers)


def _fills_scalar(node: AnyNode) -> bool:
    return node.outputs[0].shape == () and _is_read(node)


SCALAR_CONSTANT_OF_SHAPE = _fill(
    kind="scalar-constant-of-shape",
    rule="wrong-copy",
    message="MNN never writes the value of a ConstantOfShape whose shape is empty.",
    trigger=InFile(("ConstantOfShape", "Fill"), _fills_scalar),
    remedy="store-result",
    source=GEOMETRY + "GeometryFill.cpp",
    example="""g (float[4,8] x) => (y) <int64[0] shape = {}> {
        c = ConstantOfShape <value = float[1] {2.5}> (shape) y = Add (x, c) }""",
    near_miss={"int64[0] shape = {}": "int64[1] shape = {1}"},
)


def _lacks_fill(node: Node) -> Detail:
    if not _is_read(node):
        return None
    if "value" not in node.attrs:
        return "no value attribute"
    dtype = node.outputs[0].dtype
    return dtype in ("float16", "bfloat16", "int8", "uint8") and f"a value of type {dtype}"


UNREAD_FILL = _fill(
    kind="unread-fill",
    message="MNN's converter has no default value for ConstantOfShape, and reads none of 8 or 16 bits.",
    trigger=OnNode("ConstantOfShape", _lacks_fill, needs_shapes=False),
    remedy="expand-fill",
    example="g (float[4,8] x) => (y) { s = Shape (x) c = ConstantOfShape (s) y = Add (x, c) }",
    near_miss={"ConstantOfShape": "ConstantOfShape <value = float[1] {0}>"},
)


def _is_misread(value: Value) -> bool:
    """ONNX lists narrow elements in a wider field, which the converter reads as raw bytes or not at all."""
    if value.stored is None or value.dtype in ("float32", "float64", "int64", "uint64", "int32", "uint8"):
        return False
    if value.dtype not in ("bool", "int8"):
        return bool(value.stored.int32_data or value.stored.uint64_data)
    listed = np.array(value.stored.int32_data, "<i4")
    return bool((listed.view("int8")[: listed.size] != listed).any())


def _listed_constants(model: SourceModel) -> Iterator[Blame]:
    for node in model.nodes.values():
        for value in node.inputs:
            if value and value.stored is not None and node.live and _is_misread(value):
                yield Blame(node, f"{value.dtype} '{value.name}'")


LISTED_CONSTANT = _fault(
    kind="listed-constant",
    message="MNN's converter misreads a constant of a narrow type that is not stored as raw_data.",
    trigger=InModel(_listed_constants),
    effect="Wrong values, or the converter crashes.",
    remedy="raw-constants",
    source=IMPORTER + "onnxOpConverter.cpp",
    example="g (float[4,4] x) => (y) <bool[4] m = {0,1,1,1}> { f = Cast <to = 1> (m) y = Mul (x, f) }",
    near_miss={"bool": "int32"},
)


def _scalar_indices(model: SourceModel) -> Iterator[Blame]:
    gathers = [
        node for node in model.graph.nodes if node.op_type == "Gather" and node.live and not is_constant(node, 0)
    ]
    constants = (node for node in (model.proto.graph.node if gathers else ()) if node.op_type == "Constant")
    widened = {node.output[0] for node in constants if any(each.name == "value_int" for each in node.attribute)}
    return (Blame(node, "the axis stays, with length 1") for node in gathers if node.proto.input[1] in widened)


SCALAR_ATTRIBUTE = _fault(
    kind="scalar-attribute",
    message="MNN's converter makes a vector of the Constant with value_int that this Gather takes as its index.",
    trigger=InModel(_scalar_indices),
    effect=WRONG_OR_FAILS,
    remedy="raw-constants",
    source=IMPORTER + "ConstantOnnx.cpp",
    example="g (float[4,4] x) => (y) { i = Constant <value_int = 1> () c = Gather <axis = 1> (x, i) y = Add (x, c) }",
    near_miss={"value_int = 1": "value = int64 {1}"},
)


def _computes_with_large_integer(node: Node) -> Detail:
    for value in () if node.outputs[0].constant else operands(node):
        data = value.data if value.constant and value.dtype == "int64" else None
        if data is not None and data.size and (most := max(int(data.max()), -int(data.min()))) > _LARGEST_INTEGER:
            return f"{most:,} becomes {_LARGEST_INTEGER:,}"
    return None


CLAMPED_INTEGER = _fault(
    kind="clamped-integer",
    message="MNN computes in 32 bits, and its converter clamps this int64 constant.",
    trigger=OnNode(("Add", "Sub", "Mul", "Div", "Mod"), _computes_with_large_integer),
    remedy=Suggestion("Keep the arithmetic within 32 bits, or do it in the app."),
    why_no_rewrite="MNN holds every integer in 32 bits, whatever the graph says.",
    source=IMPORTER + "onnxOpConverter.cpp",
    example="g (int64[4,8] x) => (y) <int64 big = {2000000000}, int64 m = {7}> { s = Add (x, big) y = Mod (s, m) }",
    near_miss={"2000000000": "2000"},
)
