"""Sequences whose members MNN misplaces, or takes for floats."""

from functools import partial

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import GEOMETRY, IMPORTER, ON_ARM, ON_X86, SHAPES, WRONG_OR_FAILS, Fault
from mobilediag.checks.faults.triggers import Detail, OnNode
from mobilediag.ir.nodes import is_float
from mobilediag.ir.source import Node, Value

_INTEGER_TYPES = (6, 7, 9)  # ONNX's numbers for int32, int64 and bool
_on_node = partial(OnNode, needs_shapes=False)
_misplaced = partial(Fault, rule="wrong-copy", source=GEOMETRY + "GeometryTensorArray.cpp", ran_on=ON_X86)
_mistyped = partial(Fault, rule="mistranslated-op", effect=WRONG_OR_FAILS, ran_on=ON_X86)


def _changes_after_equal_parts(node: Node, sequence: Value | None) -> Detail:
    """Equal neighbours share a region, and MNN forgot to count all but the first when it placed the next."""
    axis, shapes = node.attrs.get("axis", 0), [item.shape or () for item in (sequence and sequence.items) or ()]
    if node.attrs.get("new_axis") or not all(-len(shape) <= axis < len(shape) for shape in shapes):
        return None
    parts = [shape[axis] for shape in shapes]
    changes = any(first == second != third for first, second, third in zip(parts, parts[1:], parts[2:], strict=False))
    return changes and f"parts of {shape_text(parts)}"


UNEVEN_SEQUENCE_SPLIT = _misplaced(
    kind="uneven-sequence-split",
    message="MNN misplaces a part of a SplitToSequence that follows two equal ones.",
    trigger=_on_node("SplitToSequence", lambda node: _changes_after_equal_parts(node, node.outputs[0])),
    remedy="plain-sequence",
    fixed_in="2.8.4",
    commit="589524360",
    example="""g (float[2,10] x) => (y) <int64[3] parts = {2,2,6}, int64 last = {2}> {
        s = SplitToSequence <axis = 1> (x, parts) y = SequenceAt (s, last) }""",
    near_miss={"2,2,6": "6,2,2"},
)

UNEVEN_SEQUENCE_CONCAT = _misplaced(
    kind="uneven-sequence-concat",
    message="MNN misplaces a part of a ConcatFromSequence that follows two equal ones.",
    trigger=_on_node("ConcatFromSequence", lambda node: _changes_after_equal_parts(node, node.input(0))),
    remedy="plain-sequence",
    fixed_in="3.0.5",
    commit="3b6ddc034",
    example="""g (float[2,2] a, float[2,2] b, float[2,3] c) => (y) {
        s = SequenceConstruct (a, b, c) y = ConcatFromSequence <axis = 1> (s) }""",
    near_miss={"(a, b, c)": "(a, c, b)"},
)


def _holds_integers(node: Node) -> bool:
    source = node.input(0)
    return source is not None and bool(source.dtype) and not is_float(source)


SPLIT_INTEGERS = _mistyped(
    kind="split-integers",
    message="MNN takes the parts of a SplitToSequence for floats.",
    trigger=_on_node("SplitToSequence", _holds_integers),
    remedy="plain-sequence",
    source=IMPORTER + "SequenceOnnx.cpp",
    ran_on=ON_ARM,
    example="""g (int64[2,4] x) => (y) <int64 part = {2}, int64 last = {1}> {
        s = SplitToSequence <axis = 1> (x, part) y = SequenceAt (s, last) }""",
    near_miss={"int64[2,4]": "float[2,4]"},
)


def _joins_integers(node: Node) -> bool:
    return _holds_integers(node) and any(each.op_type == "ConcatFromSequence" for each in node.outputs[0].consumers)


INTEGER_SEQUENCE = _mistyped(
    kind="integer-sequence",
    message="MNN takes the members of this sequence for floats when it joins them.",
    trigger=_on_node("SequenceConstruct", _joins_integers),
    remedy="plain-sequence",
    fixed_in="3.0.0",
    source=SHAPES + "ShapeTensorArray.cpp",
    commit="5b901d9d8",
    example="""g (int64[2,2] a, int64[2,2] b) => (y) {
        s = SequenceConstruct (a, b) y = ConcatFromSequence <axis = 1> (s) }""",
    near_miss={"int64": "float"},
)

EMPTY_INTEGER_SEQUENCE = _mistyped(
    kind="empty-integer-sequence",
    message="MNN ignores the dtype of SequenceEmpty, and takes the members for floats.",
    trigger=_on_node("SequenceEmpty", lambda node: node.attrs.get("dtype") in _INTEGER_TYPES),
    remedy="plain-sequence",
    fixed_in="3.0.5",
    source=IMPORTER + "SequenceOnnx.cpp",
    commit="3b6ddc034",
    example="""g (int64[2,2] x) => (y) {
        e = SequenceEmpty <dtype = 7> () s = SequenceInsert (e, x) y = ConcatFromSequence <axis = 1> (s) }""",
    near_miss={"int64": "float", "dtype = 7": "dtype = 1"},
)
