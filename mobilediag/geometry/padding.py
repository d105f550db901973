"""Pad and Crop: the interior, and a region for each side, edge and corner that zeros don't fill."""

from collections.abc import Iterator, Sequence
from itertools import groupby, product
from math import prod
from typing import NamedTuple

from mobilediag.geometry.lowering import MAX_LISTED_REGIONS, Lowering, ints_of, shape_of
from mobilediag.geometry.patterns import Pattern, pack, strides_of
from mobilediag.ir.graph import Op
from mobilediag.ir.plan import Axis, Region
from mobilediag.ir.sizes import Shape


class _Span(NamedTuple):
    """One padded axis, or a run of untouched ones. A negative amount crops."""

    length: int
    before: int
    after: int
    src: int
    dst: int

    @property
    def total(self) -> int:
        return self.before + self.length + self.after


def _spans(source: Shape, target: Shape, befores: Sequence[int]) -> list[_Span]:
    runs = []
    for untouched, axes in groupby(zip(source, target, befores, strict=True), key=lambda axis: axis[0] == axis[1]):
        if not untouched:
            runs += [(have, before, want - have - before) for have, want, before in axes]
        elif (length := prod(have for have, _, _ in axes)) > 1:
            runs.append((length, 0, 0))
    strides = zip(strides_of([run[0] for run in runs]), strides_of([sum(run) for run in runs]), strict=True)
    return [_Span(*run, *pair) for run, pair in zip(runs, strides, strict=True)]


def _interior(spans: Sequence[_Span]) -> Pattern:
    return pack(
        [Axis(max(span.length + min(span.before, 0) + min(span.after, 0), 0), span.src, span.dst) for span in spans],
        sum(max(-span.before, 0) * span.src for span in spans),
        sum(max(span.before, 0) * span.dst for span in spans),
    )


def _parts(span: _Span, mode: str) -> Iterator[tuple[Axis, int, int]]:
    """The middle of an axis, then its padded sides, each with its source and destination offset."""
    yield Axis(span.length, span.src, span.dst), 0, span.before * span.dst
    skip = int(mode == "REFLECT")
    step = -span.src if mode in ("REFLECT", "SYMMETRIC") else 0
    most = span.length - skip if step else span.total
    if span.before > 0:
        yield Axis(min(span.before, most), step, span.dst), (span.before - 1 + skip) * -step, 0
    if span.after > 0:
        side = Axis(min(span.after, most), step, span.dst)
        yield side, (span.length - 1 - skip) * span.src, (span.before + span.length) * span.dst


def _borders(spans: Sequence[_Span], mode: str) -> list[Pattern]:
    borders = []
    for parts in list(product(*(_parts(span, mode) for span in spans)))[1:]:
        axes, src, dst = [axis for axis, _, _ in parts], sum(p[1] for p in parts), sum(p[2] for p in parts)
        if mode == "CONSTANT":
            first = pack(axes).first
            borders.append(Pattern(Region(tuple(axis._replace(src=0) for axis in first.axes), 0, dst)))
        else:
            borders.append(pack(axes, src, dst))
    return borders


def _outer_source(span: _Span, position: int, mode: str) -> int:
    """Where MNN reads for a position of an enumerated axis. It mirrors in every mode, and is off by two before."""
    index, skip = position - span.before, int(mode == "REFLECT")
    index = 2 * span.length - index - skip - 1 if index >= span.length else index
    return (1 + skip - index if index < 0 else index) * span.src


def pad(state: Lowering, op: Op) -> None:
    source, target = op.inputs[0], op.outputs[0]
    amounts = ints_of(op.inputs[1])[: 2 * len(shape_of(source))]
    if not source.size:
        state.declare(target, [])
        return
    if state.traits.reshape_inherits and max(amounts, default=0) <= 0:
        state.reshape(target, source)
        return
    spans = _spans(shape_of(source), shape_of(target), amounts[::2])
    families = state.families(source, _interior(spans))
    mode, filler = op.params.get("mode", "CONSTANT"), source
    if mode == "CONSTANT":
        filler = op.inputs[-1]
        if len(op.inputs) < 3 or (filler.data is not None and not filler.data.any()):
            state.declare(target, families)
            return
    leading, borders = spans[:-3], _borders(spans[-3:], mode)
    outer = tuple(Axis(span.total, 0 if mode == "CONSTANT" else span.src, span.dst) for span in leading)
    sides = state.in_turns(filler, outer, borders)
    if mode != "CONSTANT" and len(borders) > 1 and len(borders) * prod(a.size for a in outer) <= MAX_LISTED_REGIONS:
        reads = product(*([_outer_source(span, i, mode) for i in range(span.total)] for span in leading))
        offsets = [sum(read) + border.first.src_offset for read in reads for border in borders]
        sides = [s._replace(first=s.first._replace(src_offset=src)) for s, src in zip(sides, offsets, strict=True)]
    state.declare(target, families + sides)


def crop(state: Lowering, op: Op) -> None:
    source, target = shape_of(op.inputs[0]), shape_of(op.outputs[0])
    first, offsets = op.params.get("axis", 2) % len(source), list(op.params.get("offset") or [0])
    starts = [0] * first + (offsets if len(offsets) > 1 else offsets * (len(source) - first))
    state.view(op.outputs[0], op.inputs[0], _interior(_spans(source, target, [-start for start in starts])))
