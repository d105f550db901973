"""Any Resize, one axis at a time: a Gather for each tap of its filter, times that tap's weights."""

from functools import partial, reduce
from math import ceil
from typing import NamedTuple

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Size, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite, check_size
from mobilediag.rewrites.engine.tensors import Tensor, arange, constant, given, number
from mobilediag.rewrites.parts.filters import CUBIC_COEFFICIENT, cubic_weight, linear_weight
from mobilediag.rewrites.parts.tables import tabulated

_CROPS = "tf_crop_and_resize"
_HAS_COORDINATES = 11


class _Axis(NamedTuple):
    place: int
    length: Size
    result: Size  # if it is free and follows from a scale, it has no recipe
    scale: float | Tensor | None  # None for the ratio of two sizes, one of them free
    region: tuple[float, ...]


def _coordinates(draft: Draft) -> str:
    usual = "half_pixel" if draft.opset >= _HAS_COORDINATES else "asymmetric"
    return str(draft.node.attrs.get("coordinate_transformation_mode", usual))


def _regions(draft: Draft, count: int) -> list[tuple[float, ...]]:
    if _coordinates(draft) != _CROPS:
        return [()] * count
    region = draft.node.input(1)
    if region is None or region.data is None or region.data.size != 2 * count or draft.samples.varies(region):
        raise DeclinedError("its region is not known before the model runs")
    return list(map(tuple, region.data.reshape(2, count).T.tolist()))


def _axes(draft: Draft, x: Tensor) -> list[_Axis]:
    """Those that change."""
    node, place = draft.node, 2 if draft.opset >= _HAS_COORDINATES else 1
    indices = [axis % x.rank for axis in node.attrs.get("axes", range(x.rank))]
    lengths, results = [x.shape[i] for i in indices], [draft.expected()[i] for i in indices]
    scales: list[float | Tensor | None]
    if (factors := node.input(place)) and factors.shape != (0,):
        if factors.data is None:
            raise DeclinedError("its scales are not known before the model runs")
        scales, varies = factors.data.tolist(), draft.samples.varies(factors)
        for i in range(len(scales)):
            if varies and (scales[i] != 1 or lengths[i] != results[i]):
                scales[i] = given(draft, place).take(0, i)
    elif (policy := node.attrs.get("keep_aspect_ratio_policy", "stretch")) != "stretch":
        ratios = map(int.__truediv__, settled(draft.samples.parameter(node, "", 3)), settled(lengths))
        scales = [(min if policy == "not_larger" else max)(ratios)] * len(indices)
    else:
        results = list(draft.samples.parameter(node, "", 3))
        pairs = zip(lengths, results, strict=True)
        scales = [1 if old == new else None if old.free or new.free else new.now / old.now for old, new in pairs]
    axes = map(_Axis, indices, lengths, results, scales, _regions(draft, len(indices)))
    return [axis for axis in axes if axis.scale != 1 or axis.region not in ((), (0, 1))]


def _positions(draft: Draft, axis: _Axis) -> tuple[Tensor, Tensor, Tensor]:
    """Where each pixel of the result lies in the input, the input's last pixel, and the scale. As in onnxruntime,
    all are in single precision, which decides the nearest pixel."""
    length = number(draft, axis.length).cast("float32")
    if axis.result.free and not axis.result.recipe:
        result, zero = (length * axis.scale).apply("Floor"), constant(draft, 0, "int64")
        pixels = zero.op("Range", [result.cast("int64"), zero.like(1)], (axis.result,)).cast("float32")
    else:
        result, pixels = number(draft, axis.result).cast("float32"), arange(draft, axis.result).cast("float32")
    scale = result / length if axis.scale is None else length.like(axis.scale)
    last, how = length - 1, _coordinates(draft)
    if how == "asymmetric":
        at = pixels / scale
    elif how == "align_corners":
        at = pixels * last / (result - 1).apply("Max", 1)
    elif how == _CROPS:
        start, end = axis.region
        at = last * start + pixels * (end - start) * last / (result - 1).apply("Max", 1)
        at = at.where(result > 1, last * (0.5 * (start + end)))
    elif how == "tf_half_pixel_for_nn":
        at = (pixels + 0.5) / scale
    elif how == "half_pixel_symmetric":
        at = (length - result / scale) * 0.5 + (pixels + 0.5) / scale - 0.5
    else:
        at = (pixels + 0.5) / scale - 0.5
        at = at * (result > 1).cast("float32") if how == "pytorch_half_pixel" else at
    return at, last, scale


def _index(position: Tensor, last: Tensor) -> Tensor:
    return position.apply("Max", 0).apply("Min", last).cast("int64")


def _nearest(draft: Draft, axis: _Axis) -> list[Tensor]:
    at, last, scale = _positions(draft, axis)
    if draft.opset < _HAS_COORDINATES:
        return [_index(at.apply("Ceil").where(scale < 1, at.apply("Floor")), last)]
    rounding = draft.node.attrs.get("nearest_mode", "round_prefer_floor")
    if rounding in ("floor", "ceil"):
        return [_index(at.apply(rounding.title()), last)]
    return [_index((at + 0.5).apply("Floor") if rounding == "round_prefer_ceil" else (at - 0.5).apply("Ceil"), last)]


def _taps(draft: Draft, axis: _Axis) -> list[Tensor]:
    """The indices of each tap, and then the weights of each."""
    attrs, narrowing = draft.node.attrs, 1.0
    if attrs.get("antialias"):
        if not isinstance(axis.scale, int | float):
            raise DeclinedError("the width of its filter depends on a free axis")
        narrowing = min(axis.scale, 1)
    cubic = attrs["mode"] == "cubic"
    weigh = partial(cubic_weight, a=attrs.get("cubic_coeff_a", CUBIC_COEFFICIENT)) if cubic else linear_weight
    reach = ceil((2 if cubic else 1) / narrowing)
    check_size(2 * reach)
    at, last, _ = _positions(draft, axis)
    below = at.apply("Floor")
    pixels = [below + offset for offset in range(1 - reach, reach + 1)]
    weights = [weigh((pixel - at) * narrowing) for pixel in pixels]
    if attrs.get("exclude_outside"):
        weights = [w * (~_is_outside(pixel, last)).cast("float32") for w, pixel in zip(weights, pixels, strict=True)]
    if attrs.get("exclude_outside") or narrowing < 1:
        total = reduce(Tensor.__add__, weights).apply("Max", 1e-6)
        weights = [weight / total for weight in weights]
    return [_index(pixel, last) for pixel in pixels] + [weight.cast(draft.float_type()) for weight in weights]


def _is_outside(position: Tensor, last: Tensor) -> Tensor:
    return (position < 0) | (position > last)


def _along(x: Tensor, axis: _Axis, table: Tensor) -> Tensor:
    return table.reshape(table.shape[0], *[ONE] * (x.rank - axis.place - 1))


def _resized(x: Tensor, axis: _Axis) -> Tensor:
    draft = x.draft
    if draft.node.attrs.get("mode", "nearest") == "nearest":
        return x.take(axis.place, *tabulated(draft, partial(_nearest, draft, axis)))
    tables, draft.exact = tabulated(draft, partial(_taps, draft, axis)), False
    taps = zip(tables, tables[len(tables) // 2 :], strict=False)
    return reduce(Tensor.__add__, (x.take(axis.place, at) * _along(x, axis, weights) for at, weights in taps))


def _extrapolated(y: Tensor, axis: _Axis) -> Tensor:
    (inside,) = tabulated(y.draft, lambda: [~_is_outside(*_positions(y.draft, axis)[:2])])
    return y.where(_along(y, axis, inside), y.draft.node.attrs.get("extrapolation_value", 0))


def _write(draft: Draft) -> None:
    x = given(draft)
    # What shrinks goes first, so that the tensors in between are small.
    axes = sorted(_axes(draft, x), key=lambda axis: axis.result.now / axis.length.now)
    reduce(_extrapolated, [axis for axis in axes if axis.region], reduce(_resized, axes, x)).output()


_SUMMARY = "Resize one axis at a time: gather the pixels that each sample reads, and weigh them."
REWRITE = Rewrite("resize-by-axis", _SUMMARY, {"Resize", "Upsample"}, _write)
