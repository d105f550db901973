"""Sampling where the target works out the positions in half precision: past 1,024 they are whole pixels."""

from collections.abc import Iterator

import numpy as np

from mobilediag.runtime.half.script import OpFacts
from mobilediag.runtime.runs import Array

_LINEAR, _CUBIC, _ROUNDING = 2, 3, 4  # an Interp's resizeType; 1 is nearest
_ALMOST_HALF = 0.499
_AGREEMENT = 1e-3


def coarsen_grid(grid: Array, image: Array, op: OpFacts) -> None:
    """Change a GridSample's grid to the one from which floats arrive at the target's positions."""
    aligned = int(op.params.get("alignCorners", False))
    if grid.shape[-1] == image.ndim - 2:
        spans = np.maximum(np.array(image.shape[:1:-1]) - aligned, 1)
        doubled = (grid.astype(np.float16) + 1) * spans.astype(np.float16) - (1 - aligned)
        grid[...] = (doubled.astype(np.float32) + (1 - aligned)) / spans - 1


def redo_resize(source: Array, op: OpFacts, result: Array) -> bool:
    """Returns False if none of the usual coordinate modes gives MNN's own result in floats."""
    kind = op.params.get("resizeType")
    if source.ndim != 4 or kind == _CUBIC:
        return False
    for maps in zip(*map(_maps, source.shape[2:], result.shape[2:]), strict=True):
        corner = _resized(source[:1, :1], result, maps, kind, np.float32)
        if np.abs(corner - result[:1, :1]).max() <= _AGREEMENT * np.abs(corner).max():
            result[...] = _resized(source, result, maps, kind, np.float16)
            return True
    return False


def _maps(size: int, resized: int) -> Iterator[tuple[float, float]]:
    """The scale and offset from an output's position to the input's: half pixels, asymmetric, aligned corners."""
    yield size / resized, (size / resized - 1) / 2
    yield size / resized, 0
    yield (size - 1) / max(resized - 1, 1), 0


def _resized(
    image: Array, like: Array, maps: tuple[tuple[float, float], ...], kind: object, number: type[np.floating]
) -> Array:
    for axis, (scale, offset) in enumerate(maps, 2):
        at = np.arange(like.shape[axis]).astype(number) * number(scale) + number(offset)
        at = np.nan_to_num((at + number(_ALMOST_HALF) if kind == _ROUNDING else at).astype(np.float32))
        below = np.floor(at)
        first, second = (image.take((below + step).astype(np.intp), axis, mode="clip") for step in (0, 1))
        share = (at - below).reshape(-1, *[1] * (3 - axis))
        image = first + (second - first) * share if kind == _LINEAR else first
    return image
