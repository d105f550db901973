"""Fusion of whole families, so that the work doesn't grow with the region count where that can be helped."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mobilediag.geometry.compose import (
    EMPTY,
    SharedAxis,
    align,
    clip,
    compose,
    encloses,
    is_copy,
    looks_dense,
    moving,
    reads_within,
)
from mobilediag.geometry.patterns import memoised
from mobilediag.geometry.traits import FusionRules
from mobilediag.ir.graph import Op
from mobilediag.ir.plan import Axis, Family, Region

Ints = NDArray[np.int64]

# How far fusion is followed member by member, for one Raster. Past either, its count is marked as not exact.
MAX_FUSED_REGIONS = 50_000
MAX_FUSED_PAIRS = 2_000_000
_MOST_MAKERS = 64  # keeps a long chain of reshapes linear
_LARGEST_TENSOR = 1 << 40  # keeps offsets well within NumPy's integers
_PAIRS_AT_ONCE = 1 << 14
_FEW = 16  # pairs of regions for which a plain loop is quicker than NumPy


class FusionTooLargeError(Exception):
    """Following it would take time in proportion to the regions."""


def with_makers(first: tuple[Op, ...], second: tuple[Op, ...]) -> tuple[Op, ...]:
    makers = first + second
    return makers if len(makers) <= _MOST_MAKERS else makers[: _MOST_MAKERS // 2] + makers[-_MOST_MAKERS // 2 :]


def singles(family: Family) -> list[Family]:
    return [Family(region, (), family.source, family.makers) for region in family.members()]


def fuse_family(producer: Family, consumer: Family, rules: FusionRules) -> Family | None:
    """Fuse every member with a producer of one region in one step. None unless they provably all fare alike."""
    size = producer.source.size
    first = compose(producer.first, consumer.first, size, rules)
    if first is None or first.volume != consumer.first.volume:
        return None
    makers = with_makers(consumer.makers, producer.makers)
    if not consumer.outer:
        return Family(first, (), producer.source, makers)

    def shifted(by: int) -> Region:
        return consumer.first._replace(src_offset=consumer.first.src_offset + by)

    reaches = [(axis.size - 1) * axis.src for axis in consumer.outer]
    lowest, highest = shifted(sum(r for r in reaches if r < 0)), shifted(sum(r for r in reaches if r > 0))
    if is_copy(producer.first.axes) and all(reads_within(producer.first, end, rules) for end in (lowest, highest)):
        return Family(first, consumer.outer, producer.source, makers, consumer.in_turns)

    # Otherwise an offset maps digit by digit, which is linear as long as no digit carries.
    shared = align(producer.first.axes, consumer.first.axes) or ()
    radices = [[axis.dst for axis in producer.first.axes if axis.size > 1], sorted(a.stride for a in shared)[::-1]]
    outer = _cut_at(consumer.outer, [stride for strides in radices for stride in strides])
    starts = (consumer.first.src_offset, consumer.first.src_offset - producer.first.dst_offset)
    if min(reaches) < 0 or any(_carries(strides, start, outer) for strides in radices for start in starts):
        return None
    probes = [compose(producer.first, r, size, rules) for r in (*(shifted(axis.src) for axis in outer), highest)]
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


def refuses_at_once(producers: Sequence[Family], consumer: Region, rules: FusionRules) -> bool:
    """A test on the first few members of each producer, which is where nearly every refusal shows."""
    return any(_refuses(each.first, each.outer[-3:], consumer, each.source.size, rules) for each in producers)


@memoised
def _refuses(first: Region, outer: tuple[Axis, ...], consumer: Region, source_size: int, rules: FusionRules) -> bool:
    few = first.repeated(tuple(axis._replace(size=min(axis.size, 2)) for axis in outer))
    return any(compose(region, consumer, source_size, rules) is None for region in few)


def regrouped(families: list[Family]) -> list[Family]:
    """The same regions in the same order, with evenly stepping neighbours as one family again."""
    while True:
        merged: list[Family] = []
        start = 0
        while start < len(families):
            head, stop = families[start], start + 1
            step = _step(head, families[stop]) if stop < len(families) else None
            while step and stop < len(families) and _step(families[stop - 1], families[stop]) == step:
                stop += 1
            merged.append(head._replace(outer=(Axis(stop - start, *step), *head.outer)) if step else head)
            start = stop
        if len(merged) == len(families):
            return merged
        families = merged


def _step(one: Family, following: Family) -> tuple[int, int] | None:
    if one.first.axes != following.first.axes or one[1:] != following[1:]:
        return None
    return following.first.src_offset - one.first.src_offset, following.first.dst_offset - one.first.dst_offset


class FusedMembers(NamedTuple):
    """What a family becomes. MNN keeps in place what reads the very first producer region, and appends the rest."""

    leading: list[Family]
    appended: list[Family]
    refused: list[Family]  # the members from the first that a producer region refuses


def fuse_members(producers: Sequence[Family], consumer: Family, rules: FusionRules) -> FusedMembers | None:
    """Fuse each member with every producer region. None if the first member already can't."""
    offered = sum(producer.regions for producer in producers)
    if consumer.regions > MAX_FUSED_REGIONS or max(offered, consumer.regions * len(producers) * _FEW) > MAX_FUSED_PAIRS:
        raise FusionTooLargeError
    readers = list(consumer.members())
    fused: list[tuple[list[Family], list[Family]]] = [([], []) for _ in readers]
    for place, producer in enumerate(producers):
        pairs: Iterable[tuple[int, Region]]
        if rules.clips and len(readers) * producer.regions > _FEW:
            accepted, pairs = screen(producer, readers[: len(fused)], rules)
            del fused[accepted:]
            checks = rules._replace(refuses_leftover="never")  # the costly test, which these have passed
        else:
            pairs, checks = product(range(len(fused)), producer.members()), rules
        makers = with_makers(consumer.makers, producer.makers)
        for member, region in pairs:
            if member >= len(fused):
                break
            composed = compose(region, readers[member], producer.source.size, checks)
            if composed is None:
                del fused[member:]
            elif composed is not EMPTY:
                side = 0 if place == 0 and region == producer.first else 1
                fused[member][side].append(Family(composed, (), producer.source, makers))
        if not fused:
            return None
    leading, appended = ([family for member in fused for family in member[side]] for side in (0, 1))
    refused = [Family(reader, (), consumer.source, consumer.makers) for reader in readers[len(fused) :]]
    return FusedMembers(regrouped(leading), regrouped(appended), regrouped(refused))


def screen(producer: Family, readers: Sequence[Region], rules: FusionRules) -> tuple[int, list[tuple[int, Region]]]:
    """Every pair at once: how many readers come before the first refusal, and which regions those read from."""
    axes, reads = producer.first.axes, readers[0].axes
    if moving(axes) is None or moving(reads) is None:
        return 0, []
    if producer.source.size >= _LARGEST_TENSOR or readers[-1].src_offset >= _LARGEST_TENSOR:
        raise FusionTooLargeError
    src, write_at = np.array([producer.first.src_offset]), np.array([producer.first.dst_offset])
    for axis in producer.outer:
        src = np.add.outer(src, np.arange(axis.size) * axis.src).ravel()
        write_at = np.add.outer(write_at, np.arange(axis.size) * axis.dst).ravel()
    adopts = rules.adopts and is_copy(reads) and readers[0].volume == producer.first.volume
    has_shortcut = (is_copy(axes) or adopts) and looks_dense(axes, reads)
    shared = align(axes, reads)
    read_at = np.array([reader.src_offset for reader in readers])
    rows, columns = _candidate_pairs(write_at, read_at, shared or (), producer.first.volume)
    allowed, wanted = np.empty((2, len(rows)), bool)
    for start in range(0, len(rows), _PAIRS_AT_ONCE):
        part = slice(start, start + _PAIRS_AT_ONCE)
        offsets = write_at[columns[part]], read_at[rows[part]]
        allowed[part] = wanted[part] = encloses(axes, reads, *offsets) & has_shortcut
        if shared is not None:
            overlap = clip(shared, *offsets, rules)
            allowed[part] |= overlap.allowed
            wanted[part] |= overlap.nonempty
    accepted = int(rows[~allowed].min(initial=len(readers)))
    rows, columns = np.divmod(np.unique((rows * len(src) + columns)[wanted & (rows < accepted)]), len(src))
    if len(rows) > MAX_FUSED_REGIONS:
        raise FusionTooLargeError
    found = zip(rows.tolist(), src[columns].tolist(), write_at[columns].tolist(), strict=True)
    return accepted, [(row, Region(axes, read, written)) for row, read, written in found]


def _candidate_pairs(write_at: Ints, read_at: Ints, shared: Sequence[SharedAxis], volume: int) -> tuple[Ints, Ints]:
    """Reader and writer of each pair that can matter.

    Regions far apart never overlap, and whether they refuse depends only on which is ahead and on the writer's place
    within the longest stride. So the outermost writers at each such place stand for all the distant ones.
    """
    longest = max(shared, default=SharedAxis(volume, 1, 1, 0, 0))
    reach = sum((axis.written + axis.read + 1) * axis.stride for axis in (*shared, longest))
    order = np.argsort(write_at)
    ordered = write_at[order]
    first = np.searchsorted(ordered, read_at - reach)
    near = np.searchsorted(ordered, read_at + reach, "right") - first
    places = ordered % longest.stride
    outermost = np.union1d(*(order[::way][np.unique(places[::way], return_index=True)[1]] for way in (1, -1)))
    if near.sum() + len(outermost) * len(read_at) > MAX_FUSED_PAIRS:
        raise FusionTooLargeError
    readers = np.arange(len(read_at))
    near_writers = order[np.arange(near.sum()) + np.repeat(first - (np.cumsum(near) - near), near)]
    rows = np.concatenate([np.repeat(readers, near), np.repeat(readers, len(outermost))])
    return rows, np.concatenate([near_writers, np.tile(outermost, len(read_at))])
