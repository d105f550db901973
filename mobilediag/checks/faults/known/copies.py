"""Copies that MNN merges with their neighbour, and then carries out wrongly."""

from math import prod

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import BACKEND, GEOMETRY, ON_ARM, Fault
from mobilediag.checks.faults.triggers import Blame, Detail, OnRaster
from mobilediag.ir.ops import OpClass, mnn_ops
from mobilediag.ir.plan import Raster

_RESHAPES = mnn_ops(OpClass.RESHAPE)


def _resembles_layout_change(raster: Raster) -> Detail:
    """The CPU takes any transpose of the right two lengths for a change of layout, even one the other way round."""
    if raster.regions != 1:
        return None
    region, source, output = raster.families[0].first, raster.families[0].source, raster.output
    packed = [tensor for tensor in (source, output) if tensor.layout == "NC4HW4"]
    if len(packed) != 1 or len(shape := packed[0].shape or ()) < 3 or not region.volume == source.size == output.size:
        return None
    channels, area = shape[1], prod(shape[2:])
    read = [axis.size for axis in region.axes if axis.size > 1 and axis.src == 1 != axis.dst]
    written = [axis.size for axis in region.axes if axis.size > 1 and axis.dst == 1 != axis.src]
    if channels == area or ((written, read) if packed[0] is output else (read, written)) != ([channels], [area]):
        return None
    transpose = next((op for op in raster.families[0].makers if op.type in ("Permute", "Transpose")), raster.op)
    return Blame(transpose, f"next to a packed tensor of {shape_text(shape)}")


MISTAKEN_TRANSPOSE = Fault(
    kind="mistaken-transpose",
    rule="merged-copy",
    message="MNN takes this transpose for a change of layout, because of its sizes.",
    trigger=OnRaster(_resembles_layout_change),
    backends=("cpu", "vulkan-buffer"),
    remedy="separate-layout",
    source=BACKEND + "cpu/CPURaster.cpp",
    ran_on=("cpu", "vulkan-buffer"),
    example="""g (float[1,4,4,4] x) => (y) {
        t = Transpose <perm = [0,2,3,1]> (x) y = MaxPool <kernel_shape = [1,1], strides = [1,1]> (t) }""",
    near_miss={"[1,4,4,4]": "[1,3,4,5]"},
)


def _merges_single_row(raster: Raster) -> Detail:
    for makers in dict.fromkeys(family.makers for family in raster.families if len(family.makers) > 1):
        movers = [op for op in makers if op.type not in _RESHAPES]
        for op in (op for op in movers if op.type == "SpaceToDepth" and len(movers) > 1):
            source, result = op.inputs[0].shape or (), op.outputs[0].shape or ()
            if len(source) == len(result) == 4 and result[2] == 1 < min(source[1], result[3]):
                return Blame(op, f"{shape_text(source)} to {shape_text(result)}")
    return None


SINGLE_ROW_BLOCKS = Fault(
    kind="single-row-blocks",
    rule="merged-copy",
    message="MNN mixes up the axes when it merges a SpaceToDepth that gives one row with the next copy.",
    trigger=OnRaster(_merges_single_row, beside="SpaceToDepth"),
    remedy="plain-blocks",
    since="2.9.2",
    source=GEOMETRY + "GeometryDepthToSpace.cpp",
    ran_on=ON_ARM,
    example="""g (float[1,2,2,20] x) => (y) {
        t = SpaceToDepth <blocksize = 2> (x) y = Transpose <perm = [0,2,3,1]> (t) }""",
    near_miss={"[1,2,2,20]": "[1,2,4,20]"},
)
