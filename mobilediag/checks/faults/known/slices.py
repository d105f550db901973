"""Slices whose bounds or steps MNN reads differently from ONNX."""

from functools import partial
from math import prod

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import CORRUPTS, GEOMETRY, ON_ARM, ONNX_PASS, SHAPES, Fault
from mobilediag.checks.faults.triggers import Detail, InFile, OnNode
from mobilediag.ir.nodes import AnyNode, input_shape
from mobilediag.ir.plan import REGION_AXES
from mobilediag.ir.slices import Bounds, slice_bounds
from mobilediag.ir.source import Node

_SLICES = ("Slice", "StridedSlice")
_bounds_fault = partial(Fault, rule="slice-bounds", remedy="plain-slice", ran_on=ON_ARM)


def _backward(node: AnyNode) -> list[Bounds]:
    return [bounds for bounds in slice_bounds(node) if bounds.step < 0]


def _misplaces_reversal(node: AnyNode) -> Detail:
    if not (backward := _backward(node)):
        return None
    sizes = list(input_shape(node))
    for bounds in slice_bounds(node):
        sizes[bounds.axis] = len(bounds.indices)
    leading = sizes[:-REGION_AXES]
    details = [f"the axes before the last three are {shape_text(leading)}, not all 1"] if prod(leading) > 1 else []
    for bounds in backward:
        # MNN limits a backward end to the tensor's rank, where it means the axis's length.
        stop = bounds.indices.stop
        if stop > len(sizes) and len(range(bounds.indices.start, len(sizes), bounds.step)) != len(bounds.indices):
            details.append(f"axis {bounds.axis} should stop at {stop}, and is copied down to {len(sizes)}")
    return "; ".join(details)


REVERSE_SLICE = Fault(
    kind="reverse-slice",
    rule="reverse-slice",
    message="MNN copies the wrong regions for this Slice with a negative step, such as a flip.",
    trigger=InFile(
        _SLICES, _misplaces_reversal, hidden_by_batch=lambda n: len(input_shape(n)) > REGION_AXES and _backward(n)
    ),
    effect=CORRUPTS,
    remedy="split-slice",
    source=GEOMETRY + "GeometryStridedSlice.cpp",
    ran_on=ON_ARM,
    example="""g (float[2,3,6,5] x) => (y) <int64[1] back = {-1}, int64[1] end = {-99}, int64[1] axis = {2}> {
        y = Slice (x, back, end, axis, back) }""",
    near_miss={"[2,3,6,5]": "[1,3,6,5]"},
)


def _starts_early(node: AnyNode) -> Detail:
    for axis, length, start, _, _ in slice_bounds(node):
        if start is not None and start < -length and start % length:
            return f"start {start:,} on axis {axis} of length {length:,} becomes {start % length:,}"
    return None


EARLY_START = _bounds_fault(
    kind="early-start",
    message="MNN wraps a Slice's start around when it lies before the axis, where ONNX starts at 0.",
    trigger=InFile(_SLICES, _starts_early),
    source=SHAPES + "ShapeStridedSlice.cpp",
    example="g (float[5,4] x) => (y) <int64[1] start = {-8}, int64[1] end = {99}> { y = Slice (x, start, end) }",
    near_miss={"-8": "-5"},
)


def _steps_without_axes(node: Node) -> Detail:
    every = slice_bounds(node)
    stepped = any(each.indices != each._replace(step=1).indices for each in every)
    return stepped and not node.input(3) and f"steps {shape_text([each.step for each in every])} become 1"


STEPS_WITHOUT_AXES = _bounds_fault(
    kind="steps-without-axes",
    message="MNN's converter drops the steps of a Slice that leaves out its axes.",
    trigger=OnNode("Slice", _steps_without_axes),
    source=ONNX_PASS + "OnnxSlice.cpp",
    example="""g (float[6,4] x) => (y) <int64[1] zero = {0}, int64[1] end = {6}, int64[1] step = {2}> {
        y = Slice (x, zero, end, "", step) }""",
    near_miss={'""': "zero"},
)
