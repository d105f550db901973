"""A scatter along the first axis, which is the one form whose rows and reduction MNN gets right."""

import numpy as np

from mobilediag.rewrites.engine.dims import DeclinedError, current, product, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, arange, concat, given
from mobilediag.rewrites.parts.flat_indices import element_numbers, from_start, row_numbers

_MOST_PAIRS = 1 << 24
# The reduction over the updates, and the op that joins its result to the data.
_REDUCTIONS = {"add": ("Sum", "Add"), "mul": ("Prod", "Mul"), "max": ("Max", "Max"), "min": ("Min", "Min")}


def _by_comparison(data: Tensor, rows: Tensor, updates: Tensor, reduction: str) -> Tensor:
    """Each row of the data takes part in a reduction over all the updates, of which those for other rows are masked."""
    for axis, (length, covered) in enumerate(zip(data.shape[1:], updates.shape[1:], strict=True), 1):
        if length != covered:
            head = _by_comparison(data.narrow(axis, 0, covered), rows, updates, reduction)
            return concat([head, data.narrow(axis, covered, length - covered)], axis)
    if np.prod(current((data.shape[0], *updates.shape))) > _MOST_PAIRS:
        raise DeclinedError("comparing every update with every row would take too much memory")
    slots = arange(data.draft, data.shape[0]).reshape(data.shape[0], *[1] * rows.rank)
    hits = slots.apply("Equal", rows.unsqueeze(0))
    # The data is neutral for a maximum or minimum, whatever its type.
    neutral = {"add": 0, "mul": 1}.get(reduction, data.unsqueeze(1))
    whole, (over, join) = (data.shape[0], *updates.shape), _REDUCTIONS[reduction]
    masked = updates.unsqueeze(0).expand(*whole).where(hits.expand(*whole), data.like(neutral).expand(*whole))
    reduced = masked.reduce(over, 1, keep=False)
    return data.apply(join, reduced)


def _scattered(data: Tensor, rows: Tensor, updates: Tensor, compare: bool, reduction: str = "") -> Tensor:
    """`rows` broadcasts to the shape of `updates`."""
    reduction = reduction or data.draft.node.attrs["reduction"]
    if reduction == "mean":
        ones = data.like(1).expand(*data.shape), data.like(1).expand(*updates.shape)
        total, count = (_scattered(old, rows, new, compare, "add") for old, new in ((data, updates), ones))
        mean = total / count
        return mean if "float" in data.dtype else mean - (mean * count > total).cast(data.dtype)  # rounded down
    if reduction not in _REDUCTIONS:
        raise DeclinedError("ONNX has no such reduction")
    data.draft.exact = reduction not in ("add", "mul")
    if data.dtype == "bool":  # no reduction takes those
        return _scattered(data.cast("int32"), rows, updates.cast("int32"), compare) > 0
    if compare:
        data.draft.summary = "Mask the updates by comparing their indices with each position, and reduce them."
        return _by_comparison(data, rows, updates, reduction)
    if reduction in ("max", "min") or "float" not in data.dtype:
        raise DeclinedError("")  # MNN only adds and multiplies, and only floats
    return data.op("ScatterElements", [rows.expand(*updates.shape), updates], data.shape, {"reduction": reduction})


def _as_rows(data: Tensor, indices: Tensor, updates: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The data and the updates as matrices, and between them a column with the row that each update is for."""
    if data.draft.node.op_type == "ScatterElements":
        depth, rows = data.rank, element_numbers(indices, data.shape, data.draft.axis())
    else:
        (depth,) = settled(indices.shape[-1:])
        rows = row_numbers(indices.reshape(product(indices.shape[:-1]), depth), data.shape[:depth])
    count, width = product(rows.shape), product(data.shape[depth:])
    return data.reshape(product(data.shape[:depth]), width), rows.reshape(count, 1), updates.reshape(count, width)


def _write(draft: Draft, compare: bool) -> None:
    data, indices, updates = (given(draft, index) for index in range(3))
    if draft.node.attrs.get("reduction", "none") == "none":
        matrix, rows, updates = _as_rows(data, indices, updates)
        matrix.op("ScatterND", [rows, updates], matrix.shape).reshape(*data.shape).output()
    elif draft.node.op_type == "ScatterND":
        _scattered(*_as_rows(data, indices, updates), compare).reshape(*data.shape).output()
    else:
        axis = draft.axis()
        indices = from_start(indices, data.shape[axis]).cast("int64")
        _scattered(data.swap(0, axis), indices.swap(0, axis), updates.swap(0, axis), compare).swap(0, axis).output()


_SUMMARY = "Scatter along the first axis only, with no axis attribute."
REWRITE = Rewrite("plain-scatter", _SUMMARY, {"ScatterND", "ScatterElements"}, _write, [(False,), (True,)])
