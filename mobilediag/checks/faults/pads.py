"""The faults of MNN's Padding op, which `mirror-pad` and `constant-pad` report by mode."""

from collections.abc import Iterator
from itertools import groupby
from math import prod
from typing import NamedTuple

from mobilediag.base.phrases import listed, shape_text
from mobilediag.checks.faults.record import CORRUPTS, FAILS, Fault
from mobilediag.checks.nodes import Subject, input_shape, integers, operand
from mobilediag.ir.plan import REGION_AXES
from mobilediag.ir.source import Node
from mobilediag.results import Suggestion


class Side(NamedTuple):
    axis: int
    length: int
    before: int
    after: int


def pad_mode(subject: Subject) -> str:
    mode = subject.attrs.get("mode") if isinstance(subject, Node) else subject.params.get("mode")
    return str(mode or "constant").lower()


def _sides(subject: Subject) -> list[Side]:
    """One for each axis. Empty where the amounts are not known."""
    shape, pads = input_shape(subject), integers(subject, 1, "pads") or []
    if isinstance(subject, Node):
        axes, pairs = integers(subject, 3), zip(pads, pads[len(pads) // 2 :], strict=False)
    else:
        axes, pairs = None, zip(pads[::2], pads[1::2], strict=False)
    amounts = {axis % len(shape): pair for axis, pair in zip(axes or range(len(shape)), pairs, strict=False)}
    return [Side(axis, length, *amounts.get(axis, (0, 0))) for axis, length in enumerate(shape)] if amounts else []


def _outer_axes(sides: list[Side]) -> list[int]:
    """The padded axes that don't fit into a region, once neighbours that keep their length are merged."""
    groups: list[int | None] = []
    for padded, run in groupby(sides, key=lambda side: side.before + side.after != 0):
        if padded:
            groups += [side.axis for side in run]
        elif prod(side.length for side in run) > 1:
            groups.append(None)
    return [axis for axis in groups[:-REGION_AXES] if axis is not None]


def _fills_with_zeros(subject: Subject) -> bool:
    if pad_mode(subject) != "constant":
        return False
    value = operand(subject, 2)
    return value is None or (value.data is not None and not value.data.any())


def _pad_text(sides: list[Side], axes: list[int], mode: str) -> str:
    chosen = [side if side.axis in axes else Side(side.axis, side.length, 0, 0) for side in sides]
    amounts = [max(side.before, 0) for side in chosen] + [max(side.after, 0) for side in chosen]
    return f'x = Pad<mode="{mode}">(x, {shape_text(amounts)}{", value" if mode == "constant" else ""})'


def pad_faults(subject: Subject) -> Iterator[Fault]:
    sides, mode = _sides(subject), pad_mode(subject)
    padded = [side.axis for side in sides if max(side.before, side.after) > 0]
    axes = integers(subject, 3)
    if axes and [axis % len(sides or axes) for axis in axes] != list(range(len(sides))):
        yield Fault(
            "pad-axes",
            "MNN's converter drops the axes input of a Pad.",
            f"the amounts are meant for axes {shape_text(axes)}",
            Suggestion("Give the amounts for every axis.", _pad_text(sides, padded, mode)),
            FAILS,
        )
    if isinstance(subject, Node) and mode == "constant" and subject.attrs.get("value") and padded:
        yield Fault(
            "pad-value-attribute",
            "MNN's converter drops the value attribute of a Pad before opset 11, and pads with zeros.",
            f"value {subject.attrs['value']:g}",
            Suggestion("Export with opset 11 or later.", pytorch="torch.onnx.export(..., opset_version=17)"),
        )
    yield from _crop_faults(subject, sides, padded)
    outer = [axis for axis in _outer_axes(sides) if axis in padded]
    if outer and not _fills_with_zeros(subject):
        yield Fault(
            "outer-pad",
            f"MNN fills the border of this {mode} Pad wrongly on axes that don't fit into a region.",
            f"wrong along {'axis' if len(outer) == 1 else 'axes'} {listed(list(map(str, outer)))}",
            Suggestion(
                "Pad one axis at a time.",
                "\n".join(_pad_text(sides, [axis], mode) for axis in padded),
                "call F.pad once for each padded axis",
            ),
        )


def _crop_faults(subject: Subject, sides: list[Side], padded: list[int]) -> Iterator[Fault]:
    cropped = [side for side in sides if min(side.before, side.after) < 0]
    if not cropped:
        return
    starts = [max(-side.before, 0) for side in cropped]
    ends = [side.length + min(side.after, 0) for side in cropped]
    axes = [side.axis for side in cropped]
    kept = [
        f"x = x.narrow({axis}, {start}, {end - start})" for axis, start, end in zip(axes, starts, ends, strict=True)
    ]
    suggestion = Suggestion(
        "Crop with a Slice, then pad by the positive amounts, if any.",
        f"x = Slice(x, {shape_text(starts)}, {shape_text(ends)}, {shape_text(axes)})",
        "\n".join(kept),
    )
    detail = ", ".join(f"axis {side.axis} by {side.before} and {side.after}" for side in cropped)
    if not padded:
        message = "MNN treats a Pad that only crops as a plain copy."
        yield Fault("crop-only-pad", message, detail, suggestion, CORRUPTS)
    elif any(side.before + side.after == 0 for side in cropped):
        yield Fault("shifting-pad", "MNN ignores a Pad's amounts on an axis where they cancel out.", detail, suggestion)
    elif len({*axes, *padded}) > 1 and {*axes} - {*_outer_axes(sides)} and not _fills_with_zeros(subject):
        message = "MNN misplaces the border of a Pad that also crops."
        yield Fault("cropping-border", message, detail, suggestion, CORRUPTS)
