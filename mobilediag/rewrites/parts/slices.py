"""Slices that cut few axes at a time, with the other axes merged."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import Literal, NamedTuple

from mobilediag.ir.plan import REGION_AXES
from mobilediag.rewrites.engine.dims import (
    ONE,
    DeclinedError,
    Dims,
    Size,
    fixed,
    isolating,
    merged,
    planned,
    product,
    settled,
)
from mobilediag.rewrites.engine.draft import SAFE_RANK, Draft, View
from mobilediag.rewrites.parts.transposes import transposed

# MNN makes a region for every position before a reversed axis, so that axis goes first, or becomes a Gather.
Flip = Literal["in place", "in front", "gather"]
END = 2**31 - 1  # as a bound, "to the end"
_MOST_INDICES = 1 << 16


class Cut(NamedTuple):
    axis: int
    start: Size
    end: Size
    step: int
    length: Size


def cuts_of(draft: Draft, as_written: bool = False) -> list[Cut]:
    """Unless `as_written`, a start before its axis becomes 0."""
    node, shape, output = draft.node, draft.operand().shape, draft.expected()
    starts, ends, axes, steps = (
        draft.samples.parameter(node, name, index) for index, name in enumerate(("starts", "ends", "axes", "steps"), 1)
    )
    every = zip(settled(axes) or range(len(starts)), starts, ends, settled(steps) or [1] * len(starts), strict=True)
    cuts = [
        Cut(axis % len(shape), start if as_written else start.as_start(shape[axis]), end, step, output[axis])
        for axis, start, end, step in every
    ]
    return [cut for cut in cuts if not _takes_all(cut, shape[cut.axis])]


def _takes_all(cut: Cut, size: Size) -> bool:
    return cut.length == size and not (size.free or cut.start.free or cut.end.free) and (cut.step > 0 or size == ONE)


def _after(shape: Dims, cuts: Sequence[Cut]) -> Dims:
    lengths = {cut.axis: cut.length for cut in cuts}
    return tuple(lengths.get(axis, size) for axis, size in enumerate(shape))


def _fits(shape: Dims, cuts: Sequence[Cut], budget: int) -> bool:
    groups, _ = isolating(shape, [cut.axis for cut in cuts])
    return len(groups) <= SAFE_RANK and prod(planned(merged(_after(shape, cuts), groups))[:-REGION_AXES]) <= budget


def _cut(draft: Draft, x: View, cuts: Sequence[Cut]) -> View:
    cuts = sorted(cuts, key=lambda cut: cut.axis)
    groups, places = isolating(x.shape, [cut.axis for cut in cuts])
    if (
        x.shape == x.stored
        and len(x.shape) <= REGION_AXES + 1
        and product(x.shape[:-REGION_AXES]) == ONE
        and cuts[0].step > 0
    ):
        groups, places = [[axis] for axis in range(len(x.shape))], [cut.axis for cut in cuts]  # it fits as it is
    result = draft.add(
        "Slice",
        [x.reshaped(merged(x.shape, groups))],
        merged(_after(x.shape, cuts), groups),
        starts=tuple(cut.start for cut in cuts),
        ends=tuple(cut.end for cut in cuts),
        axes=fixed(*places),
        steps=fixed(*(cut.step for cut in cuts)),
    )
    made = [cut._replace(length=result.shape[place]) for cut, place in zip(cuts, places, strict=True)]
    return result.reshaped(_after(x.shape, made))


def _flipped(draft: Draft, x: View, cut: Cut, flip: Flip) -> View:
    if flip == "gather":
        if cut.length.now > _MOST_INDICES:
            raise DeclinedError("the reversed axis is too long to list")
        size, start, length = settled((x.shape[cut.axis], cut.start, cut.length))
        first = min(max(start + size if start < 0 else start, 0), size - 1)
        indices = fixed(*range(first, first + length * cut.step, cut.step))
        groups, (place,) = isolating(x.shape, [cut.axis])
        source, output = x.reshaped(merged(x.shape, groups)), _after(x.shape, [cut])
        return draft.add("Gather", [source], merged(output, groups), {"axis": place}, indices=indices).reshaped(output)
    if flip == "in place":
        return _cut(draft, x, [cut])
    before, after = product(x.shape[: cut.axis]), product(x.shape[cut.axis + 1 :])
    front = transposed(draft, x.reshaped((before, x.shape[cut.axis], after)), (1, 0, 2))
    back = transposed(draft, _cut(draft, front, [cut._replace(axis=0)]), (1, 0, 2))
    return back.reshaped(_after(x.shape, [cut._replace(length=back.shape[1])]))


def sliced(draft: Draft, x: View, cuts: Sequence[Cut], budget: int = 1, flip: Flip = "in front") -> View:
    """The cuts that drop the most go first, so that the later ones move less."""
    waiting = sorted(cuts, key=lambda cut: (cut.step < 0, cut.length.now / x.shape[cut.axis].now))
    while waiting:
        together = [waiting.pop(0)]
        if together[0].step < 0:
            x = _flipped(draft, x, together[0], flip)
            continue
        for cut in list(waiting):
            if cut.step > 0 and _fits(x.shape, [*together, cut], budget):
                together.append(cut)
                waiting.remove(cut)
        x = _cut(draft, x, together)
    return x


def split_parts(draft: Draft) -> list[View]:
    axis, x = draft.axis(), draft.operand()
    lengths = [draft.expected(index)[axis] for index in range(len(draft.node.outputs))]
    bounds = fixed(0, *accumulate(settled(lengths)))
    return [sliced(draft, x, [Cut(axis, bounds[i], bounds[i + 1], 1, length)]) for i, length in enumerate(lengths)]
