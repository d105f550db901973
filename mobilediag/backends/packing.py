"""Whether a Raster between NC4HW4 tensors can copy four channels at a time, which spares it any conversion."""

from math import prod
from typing import NamedTuple

from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import Family, Raster

PACK = 4


def packs(channels: int) -> int:
    return -(-channels // PACK)


class Position(NamedTuple):
    """A tensor's extent, or a distance within it, with the spatial axes taken as one."""

    batch: int
    channel: int
    pixel: int


def extent(tensor: Tensor) -> Position:
    batch, channels, *plane = (*(tensor.shape or ()), 1, 1)
    return Position(batch or 1, channels or 1, prod(plane) or 1)


def _locate(distance: int, within: Position) -> Position:
    planes, pixel = divmod(abs(distance), within.pixel)
    batch, channel = divmod(planes, within.channel)
    return Position(batch, channel, pixel) if distance >= 0 else Position(-batch, -channel, -pixel)


def is_packed(raster: Raster, packing: str) -> bool:
    if packing == "none" or raster.output.layout != "NC4HW4":
        return False
    if any(tensor.layout != "NC4HW4" or len(tensor.shape or ()) == 1 for tensor in (*raster.inputs, raster.output)):
        return False
    return all(_moves_whole_packs(family, extent(raster.output), packing) for family in raster.families)


def _moves_whole_packs(family: Family, output: Position, packing: str) -> bool:
    source = extent(family.source)
    # Offsets are linear in each outer index, so the first, second and last members along each axis stand for all.
    steps = [(0, 0)]
    steps += [(i * axis.src, i * axis.dst) for axis in family.outer for i in (1, axis.size - 1) if axis.size > 1]
    for src, dst in steps:
        starts = _locate(family.first.src_offset + src, source), _locate(family.first.dst_offset + dst, output)
        if any(start.channel % PACK for start in starts):
            return False
    widest = Position(*map(max, source, output))
    for axis in family.first.axes:
        read, written = _locate((axis.size - 1) * axis.src, source), _locate((axis.size - 1) * axis.dst, output)
        if read.channel != written.channel:
            return False
        if not (_stays_linear(read, source, widest, packing) and _stays_linear(written, output, widest, packing)):
            return False
    return True


def _stays_linear(reach: Position, tensor: Position, widest: Position, packing: str) -> bool:
    """Whether an axis that covers `reach` still has one stride once channels are stored in packs."""
    crossed = [part > 0 for part in reach]
    if sum(crossed) < 2:
        return True
    if packing == "batch-first":  # it may run across two of the three parts only where the third is trivial
        return sum(size > 1 for size in widest) < 3
    batch, channel, pixel = crossed
    if channel and pixel and widest.batch > 1:
        return False
    return not (batch and channel) or reach.batch == tensor.batch - 1
