"""Regions that MNN merged with their neighbours, and lost part of the result."""

from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.checks.faults.known.context import WithAnalysis
from mobilediag.checks.faults.record import BACKEND, GEOMETRY, ON_ARM, ON_X86, STRAY, Fault
from mobilediag.checks.faults.triggers import Blame, Detail, OnOp, OnRaster
from mobilediag.geometry.compose import is_copy
from mobilediag.ir.graph import Op
from mobilediag.ir.nodes import input_shape, integers, output_shape
from mobilediag.ir.ops import OpClass, mnn_ops
from mobilediag.ir.plan import Raster

_INHERITING = mnn_ops(OpClass.RESHAPE, OpClass.PAD)  # a Pad only if it adds nothing
_FILLING = mnn_ops(OpClass.RESHAPE, OpClass.LAYOUT, OpClass.TRANSPOSE, OpClass.SLICE, OpClass.SPLIT, OpClass.CONCAT)
_fault = partial(Fault, rule="merged-copy", ran_on=ON_X86)


def _is_reshaped_at_once(op: Op, analysis: Analysis) -> Detail:
    shape, axis, sums = input_shape(op), integers(op, 1), op.outputs[0]
    if sums.constant or not (shape and axis) or shape[axis[0] % len(shape)] == 1:
        return None
    readers = (reader for op_type in sorted(_INHERITING) for reader in analysis.ops_by_type.get(op_type, ()))
    reshapes = (each for each in readers if each.inputs[:1] == [sums] and each.outputs[0].size == sums.size)
    return next((f"read by {reshape.origin}" for reshape in reshapes), None)


RESHAPED_SUMS = _fault(
    kind="reshaped-sums",
    message="MNN reshapes this CumSum's result before the sums are taken, and gets only the first of them.",
    trigger=WithAnalysis(OnOp("CumSum", bool), _is_reshaped_at_once),
    remedy="separate-output",
    since="3.4.0",
    fixed_in="3.6.0",
    source=GEOMETRY + "GeometryCumSum.cpp",
    commit="a7baac7e4",
    example="""g (float[2,8] x) => (y) <int64 axis = {1}, int64[1] at = {0}> {
        c = CumSum (x, axis) y = Unsqueeze (c, at) }""",
    near_miss={"y = Unsqueeze (c, at)": "t = Max (c, c) y = Unsqueeze (t, at)"},
)


def _unpacks_into_larger(raster: Raster) -> Detail:
    if raster.regions != 1:
        return None
    region, _, source, makers, _ = raster.families[0]
    unpacks = source.layout == "NC4HW4" != raster.output.layout and is_copy(region.axes)
    if not unpacks or region.src_offset or region.dst_offset or not region.volume == source.size < raster.output.size:
        return None
    return Blame(next((op for op in makers if op.type == "Padding"), raster.op), "")


UNCLEARED_PADDING = _fault(
    kind="uncleared-padding",
    message="MNN's CPU backend takes this Pad for a plain change of layout, and never writes the zeros.",
    trigger=OnRaster(_unpacks_into_larger),
    effect=STRAY,
    remedy="separate-layout",
    backends=("cpu",),
    fixed_in="3.4.0",
    source=BACKEND + "cpu/CPURaster.cpp",
    ran_on=ON_ARM,
    example="""g (float[1,4,6,6] x, float[8,4,1,1] W) => (y) <int64[8] pads = {0,0,0,0,0,8,0,0}> {
        c = Conv (x, W) y = Pad (c, pads) }""",
    near_miss={"0,0,0,0,0,8,0,0": "0,8,0,0,0,0,0,0"},
)


def _written(raster: Raster) -> int:
    return sum(family.regions * family.first.volume for family in raster.families)


def _loses_wrapped_part(raster: Raster) -> Detail:
    """These ops fill their results, so a gap can only be a part that fusion clipped away."""
    if not raster.exact or (missing := raster.output.size - _written(raster)) <= 0:
        return None
    makers = {op for family in raster.families for op in family.makers}
    fills = len(makers) > 1 and all(op.type in _FILLING and all(output_shape(op)) for op in makers)
    return fills and f"{missing:,} of {raster.output.size:,} values become 0"


WRAPPED_COPY = _fault(
    kind="wrapped-copy",
    message="MNN merges this copy with the one before it, and drops the part that runs on into the next row.",
    trigger=OnRaster(_loses_wrapped_part),
    remedy=("separate-input", "separate-output"),
    since="2.9.2",
    fixed_in="2.9.5",
    source="source/core/TensorUtils.cpp",
    commit="f9a1c5ec4",
    ran_on=(),
    example="""g (float[3,4] a, float[3,4] b) => (y)
        <int64[1] flat = {-1}, int64[1] start = {13}, int64[1] end = {21}> {
        c = Concat <axis = 1> (a, b) f = Reshape (c, flat) y = Slice (f, start, end) }""",
    near_miss={"f = Reshape (c,": "t = Max (c, c) f = Reshape (t,"},
)
