"""Pads whose border MNN lost when it merged them with the next copy."""

from collections.abc import Mapping
from contextlib import suppress
from copy import copy

import numpy as np
from numpy.typing import NDArray

from mobilediag.analysis import Analysis
from mobilediag.checks.faults.known.context import WithAnalysis
from mobilediag.checks.faults.record import ON_X86, Fault
from mobilediag.checks.faults.triggers import Blame, Detail, OnRaster
from mobilediag.geometry import geometry_traits, lower
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.plan import Family, Plan, Raster
from mobilediag.target import releases

Mask = NDArray[np.bool_]
_MOST_VALUES = 1 << 26  # of a tensor whose copies are followed
_MOST_COPIES = 8  # in a row


def _view(mask: Mask, family: Family, reading: bool) -> Mask:
    """What the family reads or writes. Raises ValueError where that lies outside the tensor."""
    axes = (*family.outer, *family.first.axes)
    offset = family.first.src_offset if reading else family.first.dst_offset
    strides = [axis.src if reading else axis.dst for axis in axes]
    return np.ndarray([axis.size for axis in axes], np.bool_, mask, offset, strides)


def _copied(tensor: Tensor, writers: Mapping[Tensor, Raster], depth: int = _MOST_COPIES) -> Mask:
    """Which of its values come from computed ones, and not from the zeros of a border."""
    raster = writers.get(tensor)
    if raster is None or not depth or any(source.size > _MOST_VALUES for source in raster.inputs):
        return np.ones(tensor.size, np.bool_)
    mask = np.zeros(tensor.size, np.bool_)
    sources = {source: _copied(source, writers, depth - 1) for source in raster.inputs}
    for family in raster.families:
        try:
            read: Mask | bool = _view(sources[family.source], family, True)
        except ValueError:
            read = True  # stray memory
        with suppress(ValueError):  # a write outside the tensor is another fault's, and fills none of it
            _view(mask, family, False)[...] = read
    return mask


def _writers(plan: Plan) -> dict[Tensor, Raster]:
    return {raster.output: raster for raster in plan.rasters if raster.exact}


def _merged_pads(raster: Raster) -> list[Op]:
    pads = (op for family in raster.families for op in family.makers[1:] if op.type == "Padding")
    return [op for op in pads if op.inputs[0].shape != op.outputs[0].shape]  # any other is a plain copy


def _merges_a_pad(raster: Raster) -> bool:
    return bool(_merged_pads(raster)) and raster.output.size <= _MOST_VALUES


def _mended(analysis: Analysis) -> dict[Tensor, Raster]:
    """With every merged Pad's reader as an output, or it might be merged further and leave nothing to compare."""
    graph = copy(analysis.graph)
    graph.outputs = [*graph.outputs, *(raster.output for raster in analysis.plan.rasters if _merged_pads(raster))]
    fusion = geometry_traits(analysis.target.on_release(releases.newest())).fusion
    return _writers(lower(graph, geometry_traits(analysis.target)._replace(fusion=fusion)))


def _reads_border_from_source(raster: Raster, analysis: Analysis) -> Detail:
    """Whether the Raster copies values to where the newest release's fusion leaves zeros."""
    given = analysis.shared_by(analysis.plan, "raster writers", lambda: _writers(analysis.plan))
    mended = analysis.shared_by(analysis.plan, "mended raster writers", lambda: _mended(analysis))
    if raster.output not in given or raster.output not in mended:
        return None
    surplus = analysis.shared_by(
        raster, "surplus", lambda: np.count_nonzero(_copied(raster.output, given) & ~_copied(raster.output, mended))
    )
    return Blame(_merged_pads(raster)[0], f"{surplus:,} values of the border") if surplus else None


MERGED_BORDER = Fault(
    kind="merged-border",
    rule="merged-copy",
    message="MNN merges this Pad with the copy after it, which then takes the border's values from the Pad's input.",
    effect="Wrong values in the border, or stray memory where it lies past the end of the input.",
    trigger=WithAnalysis(OnRaster(_merges_a_pad, beside="Padding"), _reads_border_from_source),
    remedy="separate-output",
    fixed_in="2.9.2",
    source="source/core/TensorUtils.cpp",
    commit="65ec0ea40",
    ran_on=ON_X86,
    example="""g (float[6,8] x) => (y)
        <int64[4] pads = {0,0,2,0}, int64[1] start = {0}, int64[1] end = {2}, int64[1] axis = {1}> {
        p = Pad (x, pads) y = Slice (p, start, end, axis) }""",
    near_miss={"y = Slice (p,": "t = Max (p, p) y = Slice (t,"},
)
