"""How far a rewritten tensor is from the original's."""

from typing import Any

import numpy as np

from mobilediag.ir.source import Node
from mobilediag.runtime.runs import Array

# Where a sum was reordered: the largest difference allowed, as a share of the tensor's largest magnitude.
_TOLERANCE = 1e-5
LATER_TOLERANCE = 2e-4  # further on, where a GridSample, say, has multiplied the rounding by the image's width
HALF_TOLERANCE = 4e-3  # a few steps of half precision
_TINY = float(np.finfo(np.float32).tiny)
_COMPOUNDING = frozenset({"GridSample", "LSTM", "GRU", "RNN", "LinearAttention"})


def tolerance_at(node: Node) -> float:
    """For the results of a node whose arithmetic changed. Some ops multiply their own rounding, or step on from it."""
    return LATER_TOLERANCE if node.bodies or node.op_type in _COMPOUNDING else _TOLERANCE


def difference(want: Any, got: Any) -> float | None:
    """The largest difference as a share of the largest magnitude. None where they differ in more than value."""
    if isinstance(want, list) and isinstance(got, list) and len(want) == len(got):  # a sequence
        return worst([difference(*pair) for pair in zip(want, got, strict=True)])
    if not isinstance(want, np.ndarray) or not isinstance(got, np.ndarray):
        return 0.0 if type(want) is type(got) and not isinstance(want, list) and want == got else None
    if (want.shape, want.dtype) != (got.shape, got.dtype):
        return None
    if np.array_equal(want, got, equal_nan=want.dtype.kind == "f"):
        return 0.0
    return _numeric_difference(want, got) if want.dtype.kind in "biuf" else None


def mean_difference(want: Array, got: Array) -> float:
    """Of the values that are finite in both, also as a share of the largest magnitude."""
    if want.shape != got.shape or not (finite := np.isfinite(want) & np.isfinite(got)).any():
        return 0.0
    wanted = want[finite].astype(np.float64)
    return float(np.abs(wanted - got[finite]).mean() / max(np.abs(wanted).max(), _TINY))


def worst(errors: list[float | None]) -> float | None:
    return None if None in errors else max(filter(None, errors), default=0.0)


def _numeric_difference(want: Array, got: Array) -> float | None:
    finite = np.isfinite(want)
    if not np.array_equal(want[~finite], got[~finite], equal_nan=True) or not np.isfinite(got[finite]).all():
        return None
    wanted = want[finite].astype(np.float64)
    return max(float(np.abs(wanted - got[finite]).max() / max(np.abs(wanted).max(), _TINY)), _TINY)
