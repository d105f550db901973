"""The pairs of runs that `--batch` and `--pad` compare: a plain one, and a larger one that contains it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mobilediag.base.phrases import command_line, listed, shape_text
from mobilediag.errors import MobilediagError
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.prepared import PreparedModel
from mobilediag.runtime.inputs import is_mask, seeded_inputs
from mobilediag.runtime.runs import Array, Feeds

Axes = dict[str, set[int]]  # by input


@dataclass
class Variant:
    check: Literal["batch", "padding"]
    case: str
    plain: Feeds
    larger: Feeds
    length: int  # of the larger run's axis
    part: slice  # where the plain run lies along it


def batch_variants(prepared: PreparedModel, rows: int, given: Feeds, seed: int) -> list[Variant]:
    """Each row of one batch. The rows are those of `given` as far as it has them, and seeded after that."""
    batched = {name: axis for free in prepared.source.free_axes if free.batch for name, axis in free.places}
    if not batched:
        raise MobilediagError("--batch needs a free batch axis, and no input has one; export it dynamic", prepared.path)
    shapes = {name: list(array.shape) for name, array in prepared.feeds.items()}
    for name, axis in batched.items():
        shapes[name][axis] = rows
    batch = seeded_inputs(prepared.analysis.reread(Sizes({n: tuple(shape) for n, shape in shapes.items()})), seed)
    for name, array in prepared.feeds.items():
        if name not in batched:
            batch[name] = array
        elif name in given:
            real = np.moveaxis(array, batched[name], 0)[:rows]
            np.moveaxis(batch[name], batched[name], 0)[: len(real)] = real
    return [
        Variant(
            "batch",
            f"row {row} of {rows}",
            batch | {name: np.take(batch[name], [row], axis) for name, axis in batched.items()},
            batch,
            rows,
            slice(row, row + 1),
        )
        for row in range(rows)
    ]


@dataclass
class Padding:
    """What the options ask for, checked against the model."""

    axes: Axes
    masks: dict[str, int]  # the value that marks real data
    length: int


def plan_padding(prepared: PreparedModel, pads: Sequence[str], masks: Sequence[str]) -> Padding:
    feeds = prepared.feeds
    free = {place: axis for axis in prepared.source.free_axes for place in axis.places}
    named = [_padded_axis(prepared, text) for text in pads]
    lengths = [feeds[name].shape[axis] for name, axis in named]
    marks = dict(_mask(prepared, text) for text in masks)
    for name in marks.keys() - dict(named).keys():
        fitting = [
            (name, axis) for axis, size in enumerate(feeds[name].shape) if size in lengths and (name, axis) in free
        ]
        named += [place for place in fitting if not free[place].batch] or fitting[-1:]
        if not fitting and feeds[name].ndim > 1 and feeds[name].size > len(feeds[name]):
            problem = f"{name!r} is {shape_text(feeds[name].shape)}, with no free axis as long as the padded one"
            raise MobilediagError(f"--mask {problem}; name its axis with another --pad", prepared.path)
    axes: Axes = {}
    for place in named:
        if place not in free:
            problem = f"axis {place[1]} of {place[0]!r} is fixed at {feeds[place[0]].shape[place[1]]}"
            raise MobilediagError(f"--pad needs a free axis, and {problem}; export it dynamic", prepared.path)
        for name, axis in free[place].places:  # every input with the same named axis has to grow too
            axes.setdefault(name, set()).add(axis)
    if along := [name for name in axes if name not in dict(named)]:
        prepared.notices.append(f"Padded too, for sharing that axis: {listed(along)}.")
    if unnamed := [name for name in axes if is_mask(name) and name not in marks]:
        prepared.notices.append(f"Taken as a mask in which 1 marks real data: {listed(unnamed)}.")
    return Padding(axes, dict.fromkeys(unnamed, 1) | marks, lengths[0])


def padding_variants(
    prepared: PreparedModel, padding: Padding, amount: int, value: float | None, given: Feeds, seed: int
) -> Iterator[Variant]:
    """Padded with `value`. Without one, with zeros and then with seeded values, since zeros hide some leaks."""
    plain = dict(prepared.feeds)
    for name, mark in padding.masks.items():
        if name not in given:  # a mask without the padded axis gives the lengths
            plain[name] = np.full_like(plain[name], mark if name in padding.axes else padding.length)
    for fill in [0, None] if value is None else [value]:
        padded = dict(plain)
        for name, axes in padding.axes.items():
            for axis in axes:
                chosen = 1 - padding.masks[name] if name in padding.masks else fill
                padded[name] = _extended(padded[name], axis, amount, chosen, seed)
        held = "noise" if fill is None else f"{fill:g}" if fill else "zeros"
        case = f"{padding.length} padded to {padding.length + amount} with {held}"
        yield Variant("padding", case, plain, padded, padding.length + amount, slice(padding.length))


def _extended(array: Array, axis: int, amount: int, fill: float | None, seed: int) -> Array:
    shape = (*array.shape[:axis], amount, *array.shape[axis + 1 :])
    # Noise is drawn from the input's own values, so that token ids stay in range.
    tail = np.random.default_rng(seed).choice(array.ravel(), shape) if fill is None else np.full(shape, fill)
    return np.concatenate([array, tail.astype(array.dtype)], axis)


def _input_and_number(prepared: PreparedModel, option: str, text: str) -> tuple[str, int | None]:
    match = re.fullmatch(r"(.*):(-?[0-9]{1,9})", text)
    name, number = (match[1], int(match[2])) if match and text not in prepared.feeds else (text, None)
    if name not in prepared.feeds:
        inputs = listed([repr(name) for name in prepared.feeds])
        raise MobilediagError(f"{option} names {name!r}, which is not an input; the inputs are {inputs}", prepared.path)
    return name, number


def _padded_axis(prepared: PreparedModel, text: str) -> tuple[str, int]:
    name, axis = _input_and_number(prepared, "--pad", text)
    shape = prepared.feeds[name].shape
    if axis is None or not -len(shape) <= axis < len(shape) or 0 in shape:
        raise MobilediagError(
            f"--pad needs an axis of {name!r}, which is {shape_text(shape)}, as in {name}:1", prepared.path
        )
    return name, axis % len(shape)


def _mask(prepared: PreparedModel, text: str) -> tuple[str, int]:
    name, mark = _input_and_number(prepared, "--mask", text)
    if mark not in (None, 0, 1):
        usual, inverse = command_line(["--mask", name]), command_line([f"{name}:0"])
        raise MobilediagError(f"write {usual} if 1 marks real data, or {inverse} if 0 does", prepared.path)
    return name, 1 if mark is None else mark
