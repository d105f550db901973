"""How far one run's tensors are from another's."""

from collections.abc import Mapping

import numpy as np

from mobilediag.run_results import Comparison
from mobilediag.runtime.runs import Array

_SMALLEST_SCALE = 1e-4  # below this a tensor is rounding noise
_SENTINEL, _SENTINEL_GAP = 1e4, 100
_OUTLIER = 10


def compare_all(expected: Mapping[str, Array], actual: Mapping[str, Array], tolerance: float) -> list[Comparison]:
    return [compare(name, array, actual.get(name), tolerance) for name, array in expected.items()]


@np.errstate(all="ignore")  # a wrong result may hold any bit pattern
def compare(name: str, expected: Array, actual: Array | None, tolerance: float) -> Comparison:
    """Integers must be equal. A float may be off by `tolerance` times the tensor's scale, or itself if larger."""
    result = Comparison(name, False, expected.shape, None if actual is None else actual.shape)
    # MNN gives some scalars one axis.
    if actual is None or (expected.shape != actual.shape and {expected.shape, actual.shape} != {(), (1,)}):
        return result
    want, got = expected.ravel().astype(np.float64), actual.ravel().astype(np.float64)
    result.nans = int(np.isnan(want).sum()), int(np.isnan(got).sum())
    result.infs = int(np.isinf(want).sum()), int(np.isinf(got).sum())
    finite = np.isfinite(want) & np.isfinite(got)
    if not finite.all():
        result.differing = int((~finite & (want != got) & ~(np.isnan(want) & np.isnan(got))).sum())
        want, got = want[finite], got[finite]
    if want.size:
        error, magnitude = np.abs(got - want), np.abs(want)
        relative = error / np.maximum(magnitude, _scale(magnitude))
        result.max_abs_error, result.max_rel_error = float(error.max()), float(relative.max())
        result.differing += int((relative > (tolerance if expected.dtype.kind == "f" else 0)).sum())
        lengths = float(np.linalg.norm(want) * np.linalg.norm(got))
        result.cosine = min(1.0, float(want @ got) / lengths) if 0 < lengths < np.inf else None
    result.passed = not result.differing
    return result


def _scale(magnitude: Array) -> float:
    """The largest magnitude, without outliers or a mask's fill value: beside -1e9, any error would look small."""
    huge = magnitude >= _SENTINEL
    if 0 < huge.sum() < huge.size and magnitude[huge].min() > _SENTINEL_GAP * magnitude[~huge].max():
        magnitude = magnitude[~huge]
    root_mean_square = float(np.linalg.norm(magnitude) / np.sqrt(magnitude.size))
    return max(min(float(magnitude.max()), _OUTLIER * root_mean_square), _SMALLEST_SCALE)
