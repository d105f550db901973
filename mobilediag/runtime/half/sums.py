"""Redo the sums of one command in the target's order, where the target keeps them in half precision.

A callback doesn't tell a command's axis or window. So each reading of it must first give MNN's own result in floats.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mobilediag.backends.half import HalfTraits, SumKind
from mobilediag.runtime.half import products
from mobilediag.runtime.half.arithmetic import half_mean, half_sum
from mobilediag.runtime.half.script import OpFacts
from mobilediag.runtime.runs import Array

_AGREEMENT = 0.01  # MNN's own float sums drift too
_SMALL_WINDOW = 16  # so few terms lose nothing, and overflow only if they are large
_LARGE_TERM = 4000
_LOOPS = {"MatMul": "MatMul", "BatchMatMul": "MatMul", "CumSum": "CumSum"}


class Computed(NamedTuple):
    """A command that has run in floats, on rounded operands."""

    type: str
    op: OpFacts
    operands: Sequence[Array]  # those that are floats
    weights: Sequence[Array]
    result: Array


def redo_sums(command: Computed, traits: HalfTraits) -> int | None:
    """Changes the result. Returns the terms in each half sum: 0 if there are none, None if they can't be redone."""
    kind = _LOOPS.get(command.op.type, "") if command.type == "Loop" else command.type
    if kind not in _REDO or not command.operands or not command.operands[0].size:
        return 0
    return _REDO[kind](command, traits)


def _convolution(command: Computed, traits: HalfTraits) -> int | None:
    order = traits.order("convolution" if command.type == "Convolution" else "depthwise", 0, 0)
    if order is None:
        return 0
    source, *given = command.operands
    common, pixels = command.op.params.get("common", {}), command.result.size // max(prod(command.result.shape[1:2]), 1)
    if not given and all(common.get(key) == 1 for key in ("kernelX", "kernelY", "strideX", "strideY")):
        order = traits.order("pointwise", 0, pixels) or order
    source, result = (each[..., None] if each.ndim == 3 else each for each in (source, command.result))
    found = products.convolution(command.op, source, given or command.weights, result)
    return found.length if found and products.redo(found, order, result) else None


def _matmul(command: Computed, traits: HalfTraits) -> int | None:
    order = traits.order("batched-matmul" if command.type == "Loop" else "matmul", 0, 0)
    if order is None:
        return 0
    params = command.op.params
    stated = bool(params.get("transposeA") or params.get("adjX")), bool(params.get("transposeB") or params.get("adjY"))
    left, right = command.operands[:2]
    for flips in dict.fromkeys([stated, *product((False, True), (False, True))]):  # lowering makes products of its own
        if found := products.matrix_product(command.operands, flips, command.result):
            one_row, one_column = (found.length == prod(each.shape[-2:]) for each in (left, right))
            is_dot = (one_row and flips[1]) or (one_column and not flips[0])
            if products.redo(found, (is_dot and traits.order("dot", 0, 0)) or order, command.result):
                return found.length
    return None


def _rows(array: Array, axis: int) -> Array:
    return np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])


def _gives(values: Array, terms: Array, result: Array) -> bool:
    allowed = _AGREEMENT * max(np.abs(values).max(), np.abs(terms[0]).max())
    return values.size == result.size and bool(np.abs(values - result.reshape(-1)).max() <= allowed)


def _redo_rows(kind: SumKind, terms: Array, result: Array, traits: HalfTraits) -> int:
    order = traits.order(kind, terms.shape[1], result.size)
    if order is None:
        return 0
    result.reshape(-1)[:] = (half_sum if kind == "sum" else half_mean)(terms, order)
    return int(terms.shape[1])


def _reduction(command: Computed, traits: HalfTraits) -> int | None:
    source, result, operation = command.operands[0], command.result, command.op.params.get("operation")
    length = source.size // result.size
    kinds: list[SumKind] = [kind for kind in ("sum", "mean") if operation in (None, kind.upper())]
    if length == 1 or not any(traits.order(kind, length, result.size) for kind in kinds):
        return 0
    readings = [
        (float(np.abs(values - result.reshape(-1)).max()), kind, terms, values)
        for terms in (_rows(source, axis) for axis, size in enumerate(source.shape) if size == length)
        for kind in kinds
        for values in [terms.sum(axis=1) / (length if kind == "mean" else 1)]
    ]
    if readings and _gives((best := min(readings, key=lambda reading: reading[0]))[3], best[2], result):
        return _redo_rows(best[1], best[2], result, traits)
    return None if operation and np.isfinite(source).all() else 0


def _running_sum(command: Computed, traits: HalfTraits) -> int | None:
    """Each step reads the stored result of the one before, so this is a half sum on every backend."""
    source, result, params = command.operands[-1], command.result, command.op.params

    def totals(axis: int, number: type[np.floating]) -> Array:
        steps = np.moveaxis(source, axis, 0)[:: -1 if params.get("reverse") else 1].astype(number)
        if params.get("exclusive"):
            steps = np.concatenate([np.zeros_like(steps[:1]), steps[:-1]])
        return np.moveaxis(np.add.accumulate(steps)[:: -1 if params.get("reverse") else 1], 0, axis)

    for axis in reversed(range(source.ndim)) if source.shape == result.shape else ():
        if _gives(totals(axis, np.float32).reshape(-1), source, result):
            result[...] = totals(axis, np.float16)
            return int(source.shape[axis])
    return None if np.isfinite(source).all() else 0


def _pool(command: Computed, traits: HalfTraits) -> int | None:
    source, result, params = command.operands[0], command.result, command.op.params
    if params.get("type") != "AVEPOOL" or source.ndim < 3 or not traits.order("pool", 0, 0):
        return 0
    if result.size == prod(source.shape[:2]) and (params.get("isGlobal") or "kernelX" not in params):
        return _redo_rows("global-pool", source.reshape(result.size, -1), result, traits)
    kernel = params.get("kernels", ())[-2:] or (params.get("kernelY", 1), params.get("kernelX", 1))
    if prod(kernel) <= _SMALL_WINDOW and not np.abs(source).max() > _LARGE_TERM:
        return 0
    for terms, counts in _windows(source, result, command.op):
        if _gives(terms.sum(axis=1) / counts, terms, result):
            length = _redo_rows("pool", terms, result, traits)
            result.reshape(-1)[:] *= length / counts
            return length
    return None if np.isfinite(source).all() else 0


def _windows(source: Array, result: Array, op: OpFacts) -> Iterator[tuple[Array, Array | int]]:
    """A pool's terms, with their count: padding included, and then without it."""
    if source.ndim != 4 or "kernelX" not in op.params:
        return
    kernel, strides, before = ([op.params[key + axis] for axis in "YX"] for key in ("kernel", "stride", "pad"))
    before = op.params.get("pads", before)[:2]
    widths = [(0, 0), (0, 0), *((pad, size) for pad, size in zip(before, kernel, strict=False))]

    def rows(array: Array) -> Array:
        windows = sliding_window_view(np.pad(array, widths), kernel, (2, 3))[:, :, :: strides[0], :: strides[1]]
        return windows[:, :, : result.shape[2], : result.shape[3]].reshape(-1, prod(kernel))

    terms = rows(source)
    yield terms, prod(kernel)
    yield terms, rows(np.ones_like(source)).sum(axis=1)


def _softmax(command: Computed, traits: HalfTraits) -> int | None:
    """Also where its sum is a float: this machine's kernel hides the NaN that an infinite score gives."""
    source, result = command.operands[0], command.result
    order = traits.order("softmax", 0, 0)
    if order is None and np.isfinite(source).all():
        return 0
    axis = command.op.params.get("axis", 1)
    if not -source.ndim <= axis < source.ndim:
        return None
    scores = _rows(source, axis)
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    totals = half_sum(powers, order) if order else powers.sum(axis=1)
    moved = np.moveaxis(result, axis, -1)
    moved[...] = (powers / totals[:, None]).reshape(moved.shape)
    return scores.shape[1] if order else 0


def _layer_norm(command: Computed, traits: HalfTraits) -> int | None:
    order, source, params = traits.order("layer-norm", 0, 0), command.operands[0], command.op.params
    if order is None and not command.op.unfused:
        return 0
    if not params.get("axis") or params.get("group", 1) > 1:
        return None
    rows = source.reshape(-1, prod(source.shape[-len(params["axis"]) :]))
    order = traits.order("mean", rows.shape[1], len(rows)) if command.op.unfused else order

    def mean(terms: Array) -> Array:
        means = half_mean(terms, order) if order else terms.astype(np.float16).mean(axis=1, dtype=np.float32)
        return means[:, None]

    centred = rows if params.get("useRMSNorm") else rows - mean(rows)
    normal = centred / np.sqrt(mean(centred * centred) + np.float16(params["epsilon"]))
    if len(command.weights) == 2:
        normal = normal * command.weights[0] + command.weights[1]
    command.result[...] = normal.reshape(command.result.shape)
    return int(rows.shape[1])


_REDO: dict[str, Callable[[Computed, HalfTraits], int | None]] = {
    "Convolution": _convolution,
    "ConvolutionDepthwise": _convolution,
    "MatMul": _matmul,
    "Reduction": _reduction,
    "CumSum": _running_sum,
    "Pooling": _pool,
    "Softmax": _softmax,
    "LayerNorm": _layer_norm,
}
