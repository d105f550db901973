"""How far one run's tensors are from another's, with each part of a tensor on its own scale."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mobilediag.run_results import Comparison
from mobilediag.runtime.runs import Array

_LARGEST = float(np.finfo(np.float32).max)
_UNDERFLOW = 1e-30  # MNN's exponential never reaches 0
_SMALLEST_PART, _SCALE_OF_ZEROS = 1e-3, 1e-4  # where nobody measured which parts are rounding noise
_SENTINEL, _SENTINEL_GAP = 1e4, 100
_OUTLIER = 5
_FEW_VALUES = 16  # a shorter slice may be small by chance, like a logit near 0
_NOISE_MARGIN = 2
_ROUGH_MARGIN = 200  # from the simulated rounding to that of weights in half precision
_FAR_OFF, _FAR_OFF_SHARE, _FAR_OFF_VALUES, _ALL_NOISE = 0.1, 0.02, 2, 2.5
_DRIFT, _DRIFT_COSINE = 0.25, 0.99


@dataclass(frozen=True)
class Leeway:
    """What rounding alone can do to each value of a tensor. `rounding.py` measures it; the default is nothing."""

    below: Array | float = 0.0  # how far under the reference it went
    above: Array | float = 0.0
    noise: Array | float = 0.0  # how much it varied from run to run
    rough: bool = False  # the run under test has weights or sums of less than single precision


def compare_all(expected: Mapping[str, Array], actual: Mapping[str, Array], tolerance: float) -> list[Comparison]:
    return [compare(name, array, actual.get(name), tolerance) for name, array in expected.items()]


@np.errstate(all="ignore")  # a wrong result may hold any bit pattern
def compare(
    name: str, expected: Array, actual: Array | None, tolerance: float, leeway: Leeway | None = None
) -> Comparison:
    """Integers must be equal. A float may be off by `tolerance` times the scale of its part, or itself if larger.

    With a `leeway`, even the smallest part counts, and what rounding explains is taken off the error.
    """
    result = Comparison(name, False, expected.shape, None if actual is None else actual.shape)
    # MNN gives some scalars one axis.
    if actual is None or (expected.shape != actual.shape and {expected.shape, actual.shape} != {(), (1,)}):
        return result
    want, got = np.atleast_1d(expected).astype(np.float64), np.atleast_1d(actual).astype(np.float64)
    # MNN's convolutions and Clip give the largest float for infinity.
    got = np.where(np.isinf(want) & (np.abs(got) == _LARGEST), got * np.inf, got)
    result.nans = int(np.isnan(want).sum()), int(np.isnan(got).sum())
    result.infs = int(np.isinf(want).sum()), int(np.isinf(got).sum())
    finite = np.isfinite(want) & np.isfinite(got)
    if not finite.all():
        result.differing = int((~finite & (want != got) & ~(np.isnan(want) & np.isnan(got))).sum())
        want[~finite] = got[~finite] = 0
    if finite.any():
        _measure(result, want, got, expected.dtype, tolerance, leeway)
    result.passed = not result.differing
    return result


def is_drift(output: Comparison) -> bool:
    """Close in every part, as after rounding or quantising. Otherwise no sensible tolerance would cover it."""
    if output.max_rel_error is None or output.nans[0] != output.nans[1] or output.infs[0] != output.infs[1]:
        return False
    return output.max_rel_error <= _DRIFT and (output.cosine or 0) >= _DRIFT_COSINE


def _measure(
    result: Comparison, want: Array, got: Array, dtype: np.dtype[np.generic], tolerance: float, leeway: Leeway | None
) -> None:
    is_float = dtype.kind == "f"
    magnitude, error = np.abs(want), np.abs(got - want)
    ordinary = _without_sentinels(magnitude)
    whole = float(_scales(ordinary, None).item())
    along = {
        axis: _scales(ordinary, axis) for axis, size in enumerate(want.shape) if 1 < size <= want.size / _FEW_VALUES
    }
    scale = np.full(want.shape, whole)
    for scales in along.values() if is_float else ():
        np.minimum(scale, scales, out=scale)
    if not is_float:
        scale = np.maximum(scale, 1)
    elif leeway is None:
        scale = np.maximum(scale, whole * _SMALLEST_PART or _SCALE_OF_ZEROS)
    elif tolerance:
        # A value that is a small difference of large terms has the scale of those, which its noise reveals.
        terms = leeway.noise * _ROUGH_MARGIN / tolerance
        if leeway.rough:
            scale = np.maximum(scale, np.minimum(terms, whole))
        if len(along) < sum(size > 1 for size in want.shape):
            scale = np.minimum(scale, terms)
    smallest = max(float(np.finfo(dtype.name).tiny), _UNDERFLOW) if is_float else 1
    scale = np.maximum(np.maximum(scale, magnitude), smallest)

    allowed = tolerance if is_float else 0
    relative = (_unexplained(got - want, leeway, whole, is_float) if leeway else error) / scale
    beyond = relative > allowed
    result.max_abs_error, result.max_rel_error = float(error.max()), float(relative.max())
    result.differing += int(beyond.sum())
    result.rounded = int(((error / scale > allowed) & ~beyond).sum())
    lengths = float(np.linalg.norm(want) * np.linalg.norm(got))
    result.cosine = min(1.0, float(np.vdot(want, got)) / lengths) if 0 < lengths < np.inf else None
    if beyond.any():
        result.part = _bounds(beyond)


def _unexplained(difference: Array, leeway: Leeway, whole: float, is_float: bool) -> Array:
    error = np.abs(difference)
    reach = np.where(difference < 0, leeway.below, leeway.above)
    margin = _NOISE_MARGIN * leeway.noise if is_float else reach > 1  # an integer that moves freely may go one further
    rest: Array = np.maximum(error - reach - margin, 0)
    # Where rounding scrambles a tensor, it would explain any result. A tensor that is nothing but noise is harmless.
    far_off = (error > _FAR_OFF * whole) & (leeway.noise < _ALL_NOISE * whole)
    return error if far_off.sum() > max(_FAR_OFF_VALUES, _FAR_OFF_SHARE * error.size) else rest


def _without_sentinels(magnitude: Array) -> Array:
    """Beside a mask's fill value, such as -1e9, any error would look small."""
    huge = magnitude >= _SENTINEL
    if 0 < huge.sum() < huge.size and magnitude[huge].min() > _SENTINEL_GAP * magnitude[~huge].max():
        return np.where(huge, 0, magnitude)
    return magnitude


def _scales(magnitude: Array, axis: int | None) -> Array:
    """The largest magnitude, without outliers, of each slice along `axis`, or of the whole tensor."""
    others = tuple(other for other in range(magnitude.ndim) if other != axis)
    root_mean_square = np.sqrt(np.square(magnitude).mean(others, keepdims=True))
    scales: Array = np.minimum(magnitude.max(others, keepdims=True), _OUTLIER * root_mean_square)
    return scales


def _bounds(marked: Array) -> str:
    """The smallest slice that holds the marked values, as in [:, 4:84, :]. Empty if that is the whole tensor."""
    spans = []
    for axis, size in enumerate(marked.shape):
        hits = np.flatnonzero(np.moveaxis(marked, axis, 0).reshape(size, -1).any(axis=1))
        start, stop = hits[0], hits[-1] + 1
        spans.append(":" if stop - start == size else f"{start}" if stop - start == 1 else f"{start}:{stop}")
    return f"[{', '.join(spans)}]" if set(spans) != {":"} else ""
