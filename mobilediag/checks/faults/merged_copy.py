"""Copies that MNN merges with their neighbour, and then carries out wrongly."""

from collections.abc import Iterator
from math import prod

from mobilediag.analysis import Analysis
from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import Fault, finding_for
from mobilediag.ir.graph import Op
from mobilediag.ir.plan import Raster
from mobilediag.results import Finding, Suggestion

_RESHAPES = frozenset({"Reshape", "Flatten", "Squeeze", "Unsqueeze"})


def _mistaken_transpose(raster: Raster) -> Iterator[tuple[Op, Fault]]:
    """The CPU takes any transpose of the right two lengths for a change of layout, even one the other way round."""
    if raster.regions != 1:
        return
    region, source, output = raster.families[0].first, raster.families[0].source, raster.output
    packed = [tensor for tensor in (source, output) if tensor.layout == "NC4HW4"]
    if len(packed) != 1 or len(shape := packed[0].shape or ()) < 3 or not region.volume == source.size == output.size:
        return
    channels, area = shape[1], prod(shape[2:])
    read = [axis.size for axis in region.axes if axis.size > 1 and axis.src == 1 != axis.dst]
    written = [axis.size for axis in region.axes if axis.size > 1 and axis.dst == 1 != axis.src]
    if channels != area and ((written, read) if packed[0] is output else (read, written)) == ([channels], [area]):
        makers = raster.families[0].makers
        fault = Fault(
            "mistaken-transpose",
            "MNN's CPU backend takes this transpose for a change of layout, because of its sizes.",
            f"next to a packed tensor of {shape_text(shape)}",
            Suggestion(
                "Keep the two copies apart with a Gather that changes nothing.", "t = Gather<axis=-1>(t, [0,1,...])"
            ),
            "Wrong values wherever this copy runs on the CPU.",
            "warning",
        )
        yield next((op for op in makers if op.type in ("Permute", "Transpose")), raster.op), fault


def _single_row_blocks(raster: Raster) -> Iterator[tuple[Op, Fault]]:
    for makers in dict.fromkeys(family.makers for family in raster.families if len(family.makers) > 1):
        movers = [op for op in makers if op.type not in _RESHAPES]
        for op in (op for op in movers if op.type == "SpaceToDepth" and len(movers) > 1):
            source, result = op.inputs[0].shape or (), op.outputs[0].shape or ()
            if len(source) == len(result) == 4 and result[2] == 1 < min(source[1], result[3]):
                fault = Fault(
                    "single-row-blocks",
                    "MNN mixes up the axes when it merges a SpaceToDepth that gives one row with the next copy.",
                    f"{shape_text(source)} to {shape_text(result)}",
                    Suggestion("Write it as a Reshape, a Transpose and a Reshape."),
                )
                yield op, fault


def check(analysis: Analysis) -> Iterator[Finding]:
    faults = {
        op: fault
        for raster in analysis.plan.rasters
        for detect in (_mistaken_transpose, _single_row_blocks)
        for op, fault in detect(raster)
    }
    for op, fault in faults.items():
        if fault.hits(analysis.target.mnn):
            yield finding_for("merged-copy", analysis, op, fault)
