"""Fusion of whole families, so that the work doesn't grow with the region count where that can be helped."""

from collections.abc import Sequence
from math import prod

import numpy as np

from mobilediag.geometry.compose import (
    EMPTY,
    align,
    compose,
    encloses,
    is_copy,
    looks_dense,
    meet,
    moving,
    reads_within,
)
from mobilediag.geometry.traits import GeometryTraits
from mobilediag.ir.graph import Op
from mobilediag.ir.plan import Axis, Family, Region

_MOST_MAKERS = 64  # keeps a long chain of reshapes linear
_FEW = 8  # members for which a plain loop is quicker than NumPy


def with_makers(first: tuple[Op, ...], second: tuple[Op, ...]) -> tuple[Op, ...]:
    makers = first + second
    return makers if len(makers) <= _MOST_MAKERS else makers[: _MOST_MAKERS // 2] + makers[-_MOST_MAKERS // 2 :]


def singles(family: Family) -> list[Family]:
    return [Family(region, (), family.source, family.makers) for region in family.members()]


def fuse_family(producer: Family, consumer: Family, traits: GeometryTraits) -> Family | None:
    """Fuse every member with a producer of one region in one step. None unless they provably all fare alike."""
    size = producer.source.size
    first = compose(producer.first, consumer.first, size, traits)
    if first is None or first.volume != consumer.first.volume:
        return None
    makers = with_makers(consumer.makers, producer.makers)
    if not consumer.outer:
        return Family(first, (), producer.source, makers)

    def shifted(by: int) -> Region:
        return consumer.first._replace(src_offset=consumer.first.src_offset + by)

    reaches = [(axis.size - 1) * axis.src for axis in consumer.outer]
    lowest, highest = shifted(sum(r for r in reaches if r < 0)), shifted(sum(r for r in reaches if r > 0))
    if is_copy(producer.first.axes) and all(reads_within(producer.first, end, traits) for end in (lowest, highest)):
        return Family(first, consumer.outer, producer.source, makers, consumer.in_turns)

    # Otherwise an offset maps digit by digit, which is linear as long as no digit carries.
    shared = align(producer.first.axes, consumer.first.axes) or ()
    radices = [[axis.dst for axis in producer.first.axes if axis.size > 1], sorted(a.stride for a in shared)[::-1]]
    outer = _cut_at(consumer.outer, [stride for strides in radices for stride in strides])
    starts = (consumer.first.src_offset, consumer.first.src_offset - producer.first.dst_offset)
    if min(reaches) < 0 or any(_carries(strides, start, outer) for strides in radices for start in starts):
        return None
    probes = [compose(producer.first, r, size, traits) for r in (*(shifted(axis.src) for axis in outer), highest)]
    steps = [probe.src_offset - first.src_offset for probe in probes if probe and probe.axes == first.axes]
    if len(steps) < len(probes):
        return None
    outer = tuple(Axis(axis.size, step, axis.dst) for axis, step in zip(outer, steps, strict=False))
    return Family(first, outer, producer.source, makers, consumer.in_turns)


def _cut_at(outer: tuple[Axis, ...], strides: Sequence[int]) -> tuple[Axis, ...]:
    """The same members in the same order, with an axis cut in two wherever it evenly crosses a stride."""
    for stride in strides:
        cut = []
        for axis in outer:
            inner = stride // axis.src if axis.src > 0 and stride % axis.src == 0 else 0
            if 1 < inner < axis.size and axis.size % inner == 0:
                cut += [Axis(axis.size // inner, stride, axis.dst * inner), axis._replace(size=inner)]
            else:
                cut.append(axis)
        outer = tuple(cut)
    return outer


def _carries(strides: Sequence[int], start: int, outer: Sequence[Axis]) -> bool:
    steps = [axis.src for axis in outer]
    for stride in strides:
        start, steps = start % stride, [step % stride for step in steps]
        if start + sum((axis.size - 1) * step for axis, step in zip(outer, steps, strict=True)) >= stride:
            return True
    return False


def refuses_at_once(producers: Sequence[Family], consumer: Region, traits: GeometryTraits) -> bool:
    """A test on the first few members of each producer, which is where nearly every refusal shows."""
    for producer in producers:
        few = producer._replace(outer=tuple(axis._replace(size=min(axis.size, 2)) for axis in producer.outer[-3:]))
        if any(compose(region, consumer, producer.source.size, traits) is None for region in few.members()):
            return True
    return False


def fuse_region(
    producers: Sequence[Family], consumer: Family, traits: GeometryTraits
) -> tuple[Family | None, list[Family]] | None:
    """One region's pieces: that from the very first producer region, and those from the others. All or none fuse."""
    leading, others = None, []
    for place, producer in enumerate(producers):
        candidates = _candidates(producer, consumer.first, traits) if producer.regions > _FEW else producer.members()
        if candidates is None:
            return None
        makers = with_makers(consumer.makers, producer.makers)
        for region in candidates:
            piece = compose(region, consumer.first, producer.source.size, traits)
            if piece is None:
                return None
            if piece is not EMPTY:
                fused = Family(piece, (), producer.source, makers)
                if place == 0 and region == producer.first:
                    leading = fused
                else:
                    others.append(fused)
    return leading, others


def _candidates(producer: Family, consumer: Region, traits: GeometryTraits) -> list[Region] | None:
    """The members that the consumer may read from, screened all at once. None if one of them refuses."""
    axes = producer.first.axes
    if moving(axes) is None or moving(consumer.axes) is None:
        return None
    indices = np.indices([axis.size for axis in producer.outer]).reshape(len(producer.outer), -1)
    write_at = producer.first.dst_offset + np.array([axis.dst for axis in producer.outer]) @ indices
    adopts = traits.fusion_adopts and is_copy(consumer.axes) and consumer.volume == prod(axis.size for axis in axes)
    has_shortcut = (is_copy(axes) or adopts) and looks_dense(axes, consumer.axes)
    wanted = encloses(axes, consumer.axes, write_at, consumer.src_offset) & has_shortcut
    shared = align(axes, consumer.axes)
    meeting = None if shared is None else meet(shared, write_at, consumer.src_offset, traits)
    if not (wanted | (meeting.allowed if meeting else False)).all():
        return None
    chosen = np.flatnonzero(wanted | (meeting.overlaps if meeting else False))
    read_at = producer.first.src_offset + np.array([axis.src for axis in producer.outer]) @ indices[:, chosen]
    return [Region(axes, src, dst) for src, dst in zip(read_at.tolist(), write_at[chosen].tolist(), strict=True)]
