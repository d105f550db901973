"""Padding of few axes at a time, and the explicit pads of a window."""

from collections.abc import Sequence
from math import prod

from mobilediag.ir.onnx_window import Window, explicit_pads, windows
from mobilediag.rewrites.engine.dims import (
    DeclinedError,
    Dims,
    fixed,
    isolating,
    merged,
    planned,
    sampled,
    settled,
)
from mobilediag.rewrites.engine.draft import SAFE_RANK, Draft, View, literal
from mobilediag.rewrites.parts.slices import END, Cut, sliced

(_ZERO,) = fixed(0)


def _amounts(draft: Draft, rank: int) -> dict[int, Dims]:
    """Before and after, for each axis that is padded."""
    pads = draft.samples.parameter(draft.node, "pads", 1)
    axes = settled(draft.samples.parameter(draft.node, "axes", 3)) or range(rank)
    pairs = {axis % rank: (pads[index], pads[index + len(axes)]) for index, axis in enumerate(axes)}
    return {axis: pair for axis, pair in pairs.items() if pair != (_ZERO, _ZERO)}


def all_border(draft: Draft) -> Dims:
    """The shape of a constant Pad's result if, at every size, it keeps none of its input. Otherwise empty."""
    source = draft.node.input(0)
    shape = draft.samples.shape(source) if source else ()
    amounts = _amounts(draft, len(shape))
    axes = [(size, amounts.get(axis, ())) for axis, size in enumerate(shape)]
    kept = (max(size.samples) + sum(min(max(amount.samples), 0) for amount in pair) for size, pair in axes)
    if min(kept, default=1) > 0 or draft.node.attrs.get("mode", "constant") != "constant":
        return ()
    return tuple(sum(pair, size) for size, pair in axes)


def _cropped(draft: Draft, x: View, amounts: dict[int, Dims]) -> tuple[View, dict[int, Dims]]:
    """A Slice in place of the negative amounts, which MNN mishandles, and the amounts that remain."""
    cuts, rest = [], dict(amounts)
    for axis, pair in amounts.items():
        if any(min(amount.samples) < 0 for amount in pair):
            before, after = settled(pair)
            start, end = fixed(max(-before, 0), after if after < 0 else END)
            length = sampled(size + min(before, 0) + min(after, 0) for size in x.shape[axis].samples)
            cuts.append(Cut(axis, start, end, 1, length))
            rest[axis] = fixed(max(before, 0), max(after, 0))
    return sliced(draft, x, cuts), {axis: pair for axis, pair in rest.items() if pair != (_ZERO, _ZERO)}


def _joined(draft: Draft, x: View, amounts: dict[int, Dims]) -> View:
    """Before opset 11 the value is an attribute, which MNN's converter drops. So the borders are concatenated."""
    value = literal([draft.node.attrs["value"]], draft.node.outputs[0].dtype)
    for axis, pair in amounts.items():
        before, after, whole = (
            (*x.shape[:axis], size, *x.shape[axis + 1 :]) for size in (*pair, draft.expected()[axis])
        )
        sides = [[draft.add("Expand", [value], side, to=side)] if side[axis].now else [] for side in (before, after)]
        x = draft.add("Concat", [*sides[0], x, *sides[1]], whole, {"axis": axis})
    return x


def _pad(draft: Draft, x: View, amounts: dict[int, Dims], merge: bool) -> View:
    axes, output = sorted(amounts), draft.expected()
    groups, places = isolating(x.shape, axes) if merge else ([[axis] for axis in range(len(x.shape))], axes)
    at = dict(zip(places, axes, strict=True))
    pads = tuple(amounts[at[place]][side] if place in at else _ZERO for side in (0, 1) for place in range(len(groups)))
    shape = tuple(output[axis] if axis in amounts else size for axis, size in enumerate(x.shape))
    inputs = [x.reshaped(merged(x.shape, groups)), *([draft.operand(2)] if draft.node.input(2) else [])]
    attrs = {key: value for key, value in draft.node.attrs.items() if key != "pads"}
    result = draft.add("Pad", inputs, merged(shape, groups), attrs, pads=pads)
    return result.reshaped([result.shape[places[axes.index(a)]] if a in amounts else s for a, s in enumerate(shape)])


def _fits(shape: Dims, axes: Sequence[int], budget: int) -> bool:
    groups, _ = isolating(shape, axes)
    return len(groups) <= SAFE_RANK and prod(planned(merged(shape, groups))[:-3]) <= budget


def padded(draft: Draft, budget: int = 0, merge: bool = False) -> View:
    """A budget of 0 pads each axis on its own."""
    x = draft.operand()
    x, amounts = _cropped(draft, x, _amounts(draft, len(x.shape)))
    if draft.node.attrs.get("value"):
        return _joined(draft, x, amounts)
    constant = draft.node.attrs.get("mode", "constant") == "constant"
    waiting = sorted(amounts, reverse=True)
    while waiting:
        axes = [waiting.pop(0)]
        for axis in list(waiting):
            groups, _ = isolating(x.shape, [*axes, axis])
            if (constant or len(groups) <= 3) and _fits(x.shape, [*axes, axis], budget):
                axes.append(axis)
                waiting.remove(axis)
        x = _pad(draft, x, {axis: amounts[axis] for axis in axes}, merge or len(x.shape) > SAFE_RANK)
    return x


DISPUTED_AUTO_PAD = "runtimes disagree on what its auto_pad means"


def forward_pads(draft: Draft) -> list[int]:
    """The `pads` of a convolution or pool. Under SAME they follow the input's size, unless every stride is 1."""
    axes, auto_pad = windows(draft.node), draft.node.attrs.get("auto_pad", "")
    if not auto_pad.startswith("SAME"):
        return explicit_pads(draft.node, axes)
    odd = (
        axis.overhang < 0 or axis.span != axis.kernel or axis.result != -(-axis.length // axis.stride) for axis in axes
    )
    if draft.node.op_type != "Conv" and any(odd):
        raise DeclinedError(DISPUTED_AUTO_PAD)
    settled([size for size, axis in zip(draft.operand().shape[2:], axes, strict=True) if axis.stride > 1])
    return explicit_pads(draft.node, axes)


def padded_windows(draft: Draft) -> list[Window]:
    """The node's windows, with what `auto_pad` means as their padding."""
    axes, pads = windows(draft.node), forward_pads(draft)
    return [axis._replace(before=b, after=a) for axis, b, a in zip(axes, pads, pads[len(axes) :], strict=False)]
