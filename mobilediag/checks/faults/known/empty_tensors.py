"""Ops that MNN gets wrong where a tensor has no elements."""

from functools import partial
from math import prod

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import (
    GEOMETRY,
    IMPORTER,
    MAY_CRASH,
    NO_SESSION,
    ON_ARM,
    SHAPES,
    STRAY,
    WRONG_OR_FAILS,
    Fault,
)
from mobilediag.checks.faults.triggers import Detail, InFile, OnNode
from mobilediag.ir.nodes import AnyNode, input_shape, integers, output_shape
from mobilediag.ir.slices import slice_bounds
from mobilediag.ir.source import Node

_SUMS = ("ReduceSum", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp")
_fault = partial(Fault, rule="wrong-shape", effect=WRONG_OR_FAILS, ran_on=ON_ARM)


def _has_empty_part(node: AnyNode) -> Detail:
    empty = [0 in part.shape for part in node.outputs if part.shape is not None]
    return any(empty) and not all(empty) and f"part {empty.index(True)} is empty"


EMPTY_PART = _fault(
    kind="empty-part",
    rule="wrong-copy",
    message="MNN skips a Split that has an empty part, and so writes none of the others.",
    trigger=InFile(("Split", "Slice"), _has_empty_part, needs_shapes=False),
    effect=STRAY,
    remedy="without-empties",
    source=GEOMETRY + "GeometryComputerUtils.cpp",
    example="g (float[5,4] x) => (y) <int64[3] sizes = {1,4,0}> { a, b, c = Split (x, sizes) y = Neg (b) }",
    near_miss={"1,4,0": "1,3,1"},
)


def _steps_over_nothing(node: AnyNode) -> Detail:
    empty = [bounds for bounds in slice_bounds(node) if bounds.step != 1 and not bounds.indices]
    return bool(empty) and f"axis {empty[0].axis}, step {empty[0].step}"


EMPTY_SLICE = _fault(
    kind="empty-slice",
    message="MNN gives a length other than 0 to an empty Slice whose step is not 1.",
    trigger=InFile(("Slice", "StridedSlice"), _steps_over_nothing, needs_shapes=False),
    remedy="without-empties",
    source=SHAPES + "ShapeStridedSlice.cpp",
    example="""g (float[4,8] x) => (y) <int64[1] at = {2}, int64[1] axis = {1}, int64[1] step = {2}> {
        s = Slice (x, at, at, axis, step) y = Concat <axis = 1> (s, x) }""",
    near_miss={"step = {2}": "step = {1}"},
)


def _reaches_before_axis(node: AnyNode) -> Detail:
    """MNN adds the length to an end that is still negative a second time, and divides an early start by it."""
    for axis, length, start, end, step in slice_bounds(node):
        if step == 1 and length == 0 and start and start < 0:
            return f"start {start:,} on axis {axis}, which is empty"
        if step == 1 and end and end < -length and end + 2 * length > range(length)[start:].start:
            return f"end {end:,} on axis {axis} of length {length:,} becomes {end + 2 * length:,}"
    return None


BOUND_BEFORE_AXIS = _fault(
    kind="bound-before-axis",
    rule="slice-bounds",
    message="MNN gives a length other than 0 to a Slice that is empty because a bound lies before its axis.",
    trigger=InFile(("Slice", "StridedSlice"), _reaches_before_axis, needs_shapes=False),
    remedy=("without-empties", "forward-bounds"),
    source=SHAPES + "ShapeStridedSlice.cpp",
    example="""g (float[5,4] x) => (y) <int64[1] start = {0}, int64[1] end = {-7}> {
        s = Slice (x, start, end) y = Concat <axis = 0> (s, x) }""",
    near_miss={"-7": "-5"},
)


def _reduces_nothing(node: Node) -> Detail:
    """MNN writes a single 0, or 1 for a product, but has no kernel for that along one axis at run time."""
    if 0 not in input_shape(node):
        return None
    one_axis = len(integers(node, 1, "axes") or ()) == 1 and not node.outputs[0].constant
    right = node.op_type in _SUMS and prod(output_shape(node)) == 1 and not one_axis
    return not right and shape_text(input_shape(node))


EMPTY_REDUCTION = _fault(
    kind="empty-reduction",
    rule="wrong-copy",
    message="MNN leaves the result of a reduction over an axis of length 0 unwritten, or makes no session.",
    trigger=OnNode((*_SUMS, "ReduceMax", "ReduceMin"), _reduces_nothing),
    effect=STRAY,
    remedy="without-empties",
    source=GEOMETRY + "GeometryReduce.cpp",
    example="""g (float[4,8,3] x) => (y) <int64[1] start = {4}, int64[1] end = {4}> {
        s = Slice (x, start, end) y = ReduceProd <axes = [0,1]> (s) }""",
    near_miss={"start = {4}": "start = {2}"},
)

EMPTY_AXES = _fault(
    kind="empty-axes",
    message="With an empty axes input MNN reduces over every axis, but keeps the shape.",
    trigger=OnNode(
        ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"),
        lambda node: input_shape(node, 1) == (0,) and prod(input_shape(node)) > 1,
    ),
    remedy="drop-reduction",
    source=SHAPES + "ShapeReduction.cpp",
    example="g (float[4,8] x) => (y) <int64[0] axes = {}> { y = ReduceSum (x, axes) }",
    near_miss={"(x, axes)": "(x)"},
)

EMPTY_DETERMINANT = _fault(
    kind="empty-determinant",
    rule="cpu-kernel",
    message="MNN's Det can't take a matrix without rows.",
    trigger=OnNode("Det", lambda node: input_shape(node)[-1:] == (0,) and 0 not in output_shape(node)),
    effect=MAY_CRASH,
    remedy="without-empties",
    source=GEOMETRY + "GeometryDet.cpp",
    example="""g (float[2,3,3] x) => (y) <int64[2] at = {3,3}, int64[2] axes = {1,2}> {
        s = Slice (x, at, at, axes) d = Det (s) r = ReduceSum <keepdims = 0> (x, axes) y = Add (d, r) }""",
    near_miss={"d = Det (s)": "d = ReduceMax <axes = [1,2], keepdims = 0> (x)"},
)

EMPTY_SEQUENCE = _fault(
    kind="empty-sequence",
    rule="unsupported-op",
    message="MNN doesn't support a ReverseSequence with a length of 0.",
    trigger=InFile("ReverseSequence", lambda node: 0 in (integers(node, 1) or ())),
    effect=NO_SESSION,
    remedy="accepted-form",
    source=GEOMETRY + "GeometryReverseSequence.cpp",
    example="g (float[4,2] x) => (y) <int64[2] lengths = {0,3}> { y = ReverseSequence (x, lengths) }",
    near_miss={"0,3": "1,3"},
)


def _means_zero(node: Node) -> Detail:
    asked, given = integers(node, 1) if node.attrs.get("allowzero") else None, input_shape(node)
    copied = any(size == 0 and given[axis : axis + 1] != (0,) for axis, size in enumerate(asked or ()))
    return copied and f"{shape_text(given)} to {shape_text(asked or ())}"


ALLOW_ZERO = _fault(
    kind="allow-zero",
    rule="ignored-attribute",
    message="MNN ignores the allowzero of Reshape, and copies the input's length in place of a 0.",
    trigger=OnNode("Reshape", _means_zero, needs_shapes=False),
    effect=NO_SESSION,
    remedy="without-empties",
    source=IMPORTER + "ReshapeOnnx.cpp",
    example="""g (float[4,8] x) => (y) <int64[1] end = {4}, int64[2] shape = {4,0}> {
        s = Slice (x, end, end) r = Reshape <allowzero = 1> (s, shape) y = Concat <axis = 1> (r, x) }""",
    near_miss={"{4,0}": "{4,-1}", "<allowzero = 1> ": ""},
)
