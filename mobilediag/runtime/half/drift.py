"""How far half precision moves a tensor, and how far it may: drift is told from garbage by the model's depth."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from mobilediag.ir.half import HALF_MASK_FILL, HALF_MAX, HALF_MAX_EXACT_INTEGER
from mobilediag.runtime.runs import Array

MOST_DRIFT = 0.15
LEAST_SCALE = 1e-4  # of an output; one that is smaller is lost without failing
_DRIFT_OF_ONE_OP = 0.015
_PEAK_MARGIN = 2  # one value may be this much further off than all together
_MASKED, _ENDLESS = -HALF_MAX / 2, 1e30
_FILL, _GAP = 1e4, 30
_LEAST_PART, _LEAST_PART_PEAK = 64, 0.01


class Drift(NamedTuple):
    overall: float = 0.0  # the norm of the change over that of the values
    peak: float = 0.0  # the largest change over the largest value
    broken: int = 0  # values that became NaN or infinite, or integers that changed

    def exceeds(self, limit: float) -> bool:
        return bool(self.broken) or self.overall > limit or self.peak > _PEAK_MARGIN * limit


def drift_limit(depth: int) -> float:
    """For a result of so many computing ops in a row. Their rounding errors add up like a random walk."""
    return min(_DRIFT_OF_ONE_OP * sqrt(max(depth, 1)), MOST_DRIFT)


def still_masks(expected: Array, actual: Array) -> Array:
    """Where a stand-in for infinity still is one."""
    return ((expected <= -HALF_MASK_FILL) & (actual <= _MASKED)) | ((expected >= _ENDLESS) & (actual >= -_MASKED))


def loses_integers(expected: Array, actual: Array) -> bool:
    """Whole numbers, such as indices, that came back as their neighbours."""
    moved = expected[expected != actual]
    in_range = bool(moved.size) and HALF_MAX_EXACT_INTEGER < np.abs(moved).min() <= np.abs(moved).max() <= HALF_MAX
    return bool(in_range and (expected == np.rint(expected)).all())


@np.errstate(all="ignore")
def measure_drift(expected: Array, actual: Array, least_scale: float = 0.0) -> Drift:
    """Values below `least_scale` are judged as if they were that large."""
    if expected.size != actual.size:
        return Drift(broken=max(expected.size, 1))
    expected = np.atleast_1d(expected)
    actual = actual.reshape(expected.shape)
    if expected.dtype.kind != "f":
        return Drift(broken=int((expected != actual).sum()))
    counted = np.isfinite(expected) & ~still_masks(expected, actual)
    finite = counted & np.isfinite(actual)
    size = np.abs(np.where(finite, expected, 0), dtype=np.float64)
    change = np.abs(np.where(finite, actual.astype(np.float64) - expected, 0))
    drifts = [_drift(size[part], change[part], least_scale) for part in _parts(size)] if finite.any() else [Drift()]
    return Drift(max(d.overall for d in drifts), max(d.peak for d in drifts), int(counted.sum() - finite.sum()))


def _drift(size: Array, change: Array, least_scale: float) -> Drift:
    least_scale = least_scale or float(np.finfo(np.float32).tiny)
    overall = np.linalg.norm(change) / max(float(np.linalg.norm(size)), least_scale * sqrt(size.size))
    return Drift(float(overall), float(change.max() / max(size.max(), least_scale)))


def _parts(size: Array) -> list[tuple[slice | Array, ...]]:
    """The whole, and what larger values would hide: scores beside boxes, or anything beside a mask's -10,000."""
    parts: list[tuple[slice | Array, ...]] = [(slice(None),)]
    ordinary = size < _FILL / 2
    if 0 < ordinary.sum() < size.size and size[~ordinary].min() > _GAP * size[ordinary].max() > 0:
        parts.append((ordinary,))
    for axis, length in enumerate(size.shape):
        if 1 < length <= size.size // _LEAST_PART:
            peaks = np.moveaxis(size, axis, 0).reshape(length, -1).max(axis=1)
            ranked = np.sort(peaks)
            gaps = (ranked[1:] > _GAP * ranked[:-1]) & (ranked[:-1] >= _LEAST_PART_PEAK)
            parts += [(*[slice(None)] * axis, peaks <= top) for top in ranked[:-1][gaps]]
    return parts
