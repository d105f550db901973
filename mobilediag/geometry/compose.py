"""When two regions in a row become one, within MNN's limits: better algebra would undercount.

A producer writes a middle tensor and a consumer reads it. The functions that take offsets use only operators that
NumPy also has, so one offset or a whole array of them goes through the same arithmetic.
"""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from mobilediag.geometry.patterns import STILL, memoised
from mobilediag.geometry.traits import FusionRules
from mobilediag.ir.plan import Axis, Region

Offsets = Any  # an int, or an array of them
Flags = Any  # a bool, or an array of them
Axes = tuple[Axis, ...]

EMPTY = Region((Axis(0, 0, 0),) * 3)  # the consumer reads nothing that the producer wrote


class SharedAxis(NamedTuple):
    """An axis along which both regions step through the middle tensor alike."""

    stride: int
    written: int
    read: int
    src: int  # the producer's stride in its source
    dst: int  # the consumer's stride in its destination


class Overlap(NamedTuple):
    allowed: Flags
    spans: list[tuple[Offsets, Offsets]]  # per shared axis, the part of the consumer that the producer wrote

    @property
    def nonempty(self) -> Flags:
        flags = self.allowed
        for start, stop in self.spans:
            flags = flags & (start < stop)
        return flags


@memoised
def moving(axes: Axes) -> Axes | None:
    """The axes longer than 1. None if one stands still or runs backwards: such a region never fuses."""
    found = tuple(axis for axis in axes if axis.size > 1)
    return found if all(axis.src > 0 and axis.dst > 0 for axis in found) else None


def is_copy(axes: Axes) -> bool:
    return all(axis.src == axis.dst for axis in axes if axis.size > 1)


def _cut(side: list[tuple[int, int, int]], stride: int) -> bool:
    """Cut one of (middle stride, size, far stride) in two, so that the side also steps by `stride`."""
    for place in reversed(range(len(side))):
        step, size, far = side[place]
        if stride % step == 0 and size % (inner := stride // step) == 0:
            side[place : place + 1] = [(stride, size // inner, far * inner), (step, inner, far)]
            return len(side) <= 3
    return False


@memoised
def align(producer: Axes, consumer: Axes) -> tuple[SharedAxis, ...] | None:
    """Pair the axes by their stride in the middle tensor. MNN makes at most one cut on each side to get there."""
    writes = [(axis.dst, axis.size, axis.src) for axis in producer if axis.size > 1]
    reads = [(axis.src, axis.size, axis.dst) for axis in consumer if axis.size > 1]
    unread = [step for step, _, _ in writes if all(step != other for other, _, _ in reads)]
    unwritten = [step for step, _, _ in reads if all(step != other for other, _, _ in writes)]
    for side, lacking in ((writes, unwritten), (reads, unread)):
        if len(lacking) > 1 or (lacking and not _cut(side, lacking[0])):
            return None
    by_stride = {step: (size, src) for step, size, src in writes}
    if len(by_stride) != len(reads):
        return None
    return tuple(SharedAxis(step, by_stride[step][0], size, by_stride[step][1], dst) for step, size, dst in reads)


def looks_dense(producer: Axes, consumer: Axes) -> bool:
    """MNN's rough test that a producer left no holes and wrote as much as the consumer reads."""
    _, middle, last = producer
    enough = prod(axis.size for axis in consumer) <= prod(axis.size for axis in producer)
    return enough and middle.dst <= last.size and last.dst <= middle.size * last.size


def encloses(producer: Axes, consumer: Axes, write_at: Offsets, read_at: Offsets) -> Flags:
    """Whether the producer's first and last address enclose the consumer's."""
    last_written = write_at + sum((axis.size - 1) * axis.dst for axis in producer)
    last_read = read_at + sum((axis.size - 1) * axis.src for axis in consumer)
    return (write_at <= read_at) & (last_read <= last_written)


def _digit(offset: Offsets, stride: int) -> tuple[Offsets, Offsets]:
    """Quotient and remainder as in C. The test for leftovers does reach negative offsets."""
    quotient = (offset + (stride - 1) * (offset < 0)) // stride
    return quotient, offset - quotient * stride


def _intersect(shared: Sequence[SharedAxis], write_at: Offsets, read_at: Offsets) -> Overlap:
    if not shared:
        return Overlap(write_at == read_at, [])
    spans = {}
    for axis in sorted(shared, reverse=True):
        (written, write_at), (read, read_at) = _digit(write_at, axis.stride), _digit(read_at, axis.stride)
        ahead = read - written
        room = axis.written - ahead
        spans[axis.stride] = (-ahead * (ahead < 0), room - (room - axis.read) * (room > axis.read))
    return Overlap((write_at == 0) & (read_at == 0), [spans[axis.stride] for axis in shared])


def _any(flags: Flags) -> bool:
    return bool(flags if isinstance(flags, int) else flags.any())


def clip(shared: Sequence[SharedAxis], write_at: Offsets, read_at: Offsets, rules: FusionRules) -> Overlap:
    """Clip the consumer to the producer, unless what is cut off could wrap round into the producer again."""
    overlap = _intersect(shared, write_at, read_at)
    if rules.refuses_leftover == "never":
        return overlap
    allowed, stops = overlap.allowed, [stop for _, stop in overlap.spans]
    extent = sum(axis.written * axis.stride for axis in shared)
    for cut, cut_stop in zip(shared, stops, strict=True):
        beyond = read_at + cut_stop * cut.stride
        distance = beyond - write_at
        unused = [stop < axis.written for axis, stop in zip(shared, stops, strict=True)]
        suspect: Flags = False
        for axis, has_unused in zip(shared, unused, strict=True):
            suspect = suspect | (has_unused & (distance >= axis.stride))
        suspect = suspect & (cut_stop != cut.read) & (distance < extent)
        if _any(suspect) and rules.refuses_leftover == "confirmed":
            confirmed: Flags = False
            for spare, stop, has_unused in zip(shared, stops, unused, strict=True):
                rest = [
                    axis._replace(
                        written=axis.written - stop * (axis is spare), read=axis.read - cut_stop * (axis is cut)
                    )
                    for axis in shared
                ]
                confirmed = confirmed | (has_unused & _intersect(rest, write_at + stop * spare.stride, beyond).nonempty)
            suspect = suspect & confirmed
        allowed = allowed & (suspect ^ True)
    return Overlap(allowed, overlap.spans)


def _source_offset(producer: Region, read_at: int, rules: FusionRules) -> int:
    """Where in the producer's source a middle address comes from, as MNN reckons it: in the order of its axes."""
    write_at, offset = producer.dst_offset, producer.src_offset
    if not rules.clips:
        read_at, write_at = read_at - write_at, 0
    for axis in producer.axes:
        if axis.size > 1:
            offset += (read_at // axis.dst - write_at // axis.dst) * axis.src
            read_at, write_at = read_at % axis.dst, write_at % axis.dst
    return offset


def reads_within(producer: Region, consumer: Region, rules: FusionRules) -> bool:
    if not looks_dense(producer.axes, consumer.axes):
        return False
    if not rules.clips:
        return producer.dst_offset <= consumer.src_offset
    return bool(encloses(producer.axes, consumer.axes, producer.dst_offset, consumer.src_offset))


@memoised
def compose(producer: Region, consumer: Region, source_size: int, rules: FusionRules) -> Region | None:
    """The consumer reading straight from the producer's source, or None where MNN declines."""
    if moving(producer.axes) is None or moving(consumer.axes) is None:
        return None
    within = reads_within(producer, consumer, rules)
    if within and is_copy(producer.axes):
        return consumer._replace(src_offset=consumer.src_offset + producer.src_offset - producer.dst_offset)
    if not within and not rules.clips:
        return None
    start = _source_offset(producer, consumer.src_offset, rules)
    if within and rules.adopts and is_copy(consumer.axes) and consumer.volume == producer.volume:
        if producer.axes[2].src <= 0 or start % producer.axes[2].src == 0:
            return Region(producer.axes, start, consumer.dst_offset)
        if not rules.clips:
            return None
    shared = align(producer.axes, consumer.axes)
    if shared is None:
        return None
    if rules.clips:
        overlap = clip(shared, producer.dst_offset, consumer.src_offset, rules)
    else:
        last = start + sum((axis.read - 1) * axis.src for axis in shared)
        overlap = Overlap(start >= 0 and last < source_size, [(0, axis.read) for axis in shared])
    if not overlap.nonempty:
        return EMPTY if overlap.allowed else None
    parts = list(zip(shared, overlap.spans, strict=True))
    return Region(
        (*[STILL] * (3 - len(shared)), *(Axis(stop - first, axis.src, axis.dst) for axis, (first, stop) in parts)),
        start + sum(first * axis.src for axis, (first, _) in parts),
        consumer.dst_offset + sum(first * axis.dst for axis, (first, _) in parts),
    )
