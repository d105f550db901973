"""Convolutions and matrix products whose sums are kept in half precision.

Redoing every sum would take minutes. A sample of them is redone; if it only drifts, the rest get noise of that size.
"""

from collections.abc import Callable, Sequence
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np

from mobilediag.backends.half import Order
from mobilediag.ir.window import Convolution
from mobilediag.runtime.half.arithmetic import half_sum
from mobilediag.runtime.half.script import OpFacts
from mobilediag.runtime.runs import Array

_ALWAYS_EXACT, _MOST_EXACT, _AT_ONCE = 1 << 16, 1 << 27, 1 << 20  # terms
_SAMPLE = 24  # sums
_DRIFT = 0.03
_AGREEMENT = 1e-3
_NOISE_VALUES = 65521  # a prime, so the noise falls differently on each channel


class Product(NamedTuple):
    length: int  # of each sum
    terms: Callable[[Array], Array]  # for flat places in the result, a row of terms each, the bias among them
    bounds: tuple[float, float] = (-np.inf, np.inf)  # of a fused activation


def convolution(op: OpFacts, source: Array, weights: Sequence[Array], result: Array) -> Product | None:
    if "common" not in op.params or not weights or source.ndim != 4 or result.ndim != 4:
        return None
    common, channels = op.params["common"], result.shape[1]
    shape = Convolution.of(common, weights[0].shape[2:] if weights[0].ndim == 4 else ())
    length = weights[0].size // channels
    depth = length // prod(shape.kernel)
    if len(shape.windows) != 2 or not depth or source.shape[1] % depth or weights[0].size % channels:
        return None
    kernels, per_group = weights[0].reshape(channels, length), channels * depth // source.shape[1]
    bias = weights[1].reshape(-1) if len(weights) > 1 else np.zeros(channels, np.float32)

    def terms(places: Array) -> Array:
        batch, channel, *position = np.unravel_index(places, result.shape)
        taps, inside = [], []
        for window, at, size, output in zip(shape.windows, position, source.shape[2:], result.shape[2:], strict=True):
            start = at * window.stride - max(window.leading_pad(size, output), 0)
            along = start[:, None] + np.arange(window.kernel) * window.dilation
            taps.append(along.clip(0, size - 1))
            inside.append(along == taps[-1])
        planes = (channel // per_group * depth)[:, None] + np.arange(depth)
        patches = source[
            batch[:, None, None, None], planes[:, :, None, None], taps[0][:, None, :, None], taps[1][:, None, None, :]
        ]
        patches = np.where(inside[0][:, None, :, None] & inside[1][:, None, None, :], patches, np.float32(0))
        return np.column_stack([patches.reshape(len(places), -1) * kernels[channel], bias[channel]])

    low = 0 if common.get("relu") or common.get("relu6") else -np.inf
    return Product(length, terms, (low, 6 if common.get("relu6") else np.inf))


def matrix_product(operands: Sequence[Array], flips: tuple[bool, bool], result: Array) -> Product | None:
    left, right = operands[:2]
    left = left.reshape(1, -1) if left.ndim == 1 else left.swapaxes(-1, -2) if flips[0] else left
    right = right.reshape(1, -1) if right.ndim == 1 else right if flips[1] else right.swapaxes(-1, -2)
    try:
        rows, columns = np.broadcast_arrays(left[..., :, None, :], right[..., None, :, :])
    except ValueError:
        return None
    *shape, length = rows.shape
    if prod(shape) != result.size or left.shape[-1] != right.shape[-1]:
        return None
    bias = np.resize(operands[2] if len(operands) > 2 else np.float32(0), shape[-1])

    def terms(places: Array) -> Array:
        index = np.unravel_index(places, shape)
        return np.column_stack([rows[index] * columns[index], bias[index[-1]]])

    return Product(length, terms)


def redo(product: Product, order: Order, result: Array) -> bool:
    """Change `result`, which was summed in floats. Returns False if `product` is not what gave it."""
    flat = result.reshape(-1)
    spread = np.arange(_SAMPLE) * (flat.size * 0.6180339887) % flat.size  # steps that match no axis
    places = np.append(spread.astype(np.intp), [flat.argmax(), flat.argmin()])
    terms = product.terms(places)
    if not np.isfinite(terms).all():
        return True  # it is past saving
    exact, sizes = terms.sum(axis=1), np.linalg.norm(terms, axis=1)
    if (np.abs(exact.clip(*product.bounds) - flat[places]) > _AGREEMENT * (np.abs(exact) + sizes.max())).any():
        return False
    work, error = flat.size * product.length, half_sum(terms, order) - exact
    drifts = np.linalg.norm(error[:_SAMPLE]) <= _DRIFT * np.linalg.norm(exact[:_SAMPLE]) and np.isfinite(error).all()
    if work <= (_ALWAYS_EXACT if drifts else _MOST_EXACT):
        step = max(_AT_ONCE // product.length, 1)
        for start in range(0, flat.size, step):
            some = np.arange(start, min(start + step, flat.size))
            flat[some] = half_sum(product.terms(some), order).clip(*product.bounds)
        return True
    finite = np.isfinite(error)
    _add_noise(flat, error[finite], exact[finite], float(np.median(sizes)), product.bounds)
    if not finite.all():
        flat[places[~finite]] = error[~finite].clip(*product.bounds)
    return True


def _add_noise(flat: Array, error: Array, exact: Array, size: float, bounds: tuple[float, float]) -> None:
    """A sum's error follows its partial sums, which are about as large as the total plus the terms' own spread."""
    if not size or not error.size:
        return
    strength = np.sqrt(np.mean(np.square(error / (np.abs(exact) + size))))
    noise = _noise() * np.float32(strength)
    for start in range(0, flat.size, _NOISE_VALUES):
        piece = flat[start : start + _NOISE_VALUES]
        change = np.abs(piece)
        change += size
        change *= noise[: piece.size]
        change *= piece != 0  # a sum that an activation cut off, or one of padding
        piece += change
    if bounds[0] == 0:
        flat.clip(*bounds, out=flat)


@cache
def _noise() -> Array:
    return np.random.default_rng(0).standard_normal(_NOISE_VALUES, np.float32)
