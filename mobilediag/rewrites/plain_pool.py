"""A pool with no padding, rounding, dilation or 3-D batch of its own: other nodes do those, and MNN gets them right."""

from collections.abc import Mapping
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from mobilediag.checks.faults.known.details import BYTES
from mobilediag.ir.onnx_window import Window
from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Dims, fixed, sampled, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite, View, check_size, literal
from mobilediag.rewrites.parts.pads import padded_windows
from mobilediag.rewrites.parts.slices import Cut, sliced


def _pooled_type(draft: Draft) -> str:
    """MNN pools no plain bytes."""
    return "float32" if draft.node.outputs[0].dtype in BYTES else draft.float_type()


def _placed(draft: Draft) -> list[Window]:
    """The windows with their padding explicit, and as many of them as runtimes make."""
    # Under ceil_mode ONNX's shape inference also counts a window that starts in the padding.
    return [
        axis._replace(result=min(axis.result, -(-(axis.before + axis.length) // axis.stride)))
        for axis in padded_windows(draft)
    ]


def _padded(draft: Draft, x: View, axes: list[Window], mode: str, *value: View) -> View:
    """With room for the extra window of ceil_mode. Copies of the edge never change a window's maximum."""
    ends = [max(axis.after, axis.overhang - axis.before) for axis in axes]
    if not any(ends) and not any(axis.before for axis in axes):
        return x
    grown = zip(x.shape[2:], axes, ends, strict=True)
    shape = (*x.shape[:2], *(sampled(n + axis.before + end for n in size.samples) for size, axis, end in grown))
    pads = fixed(0, 0, *(axis.before for axis in axes), 0, 0, *ends)
    return draft.add("Pad", [x, *value], shape, {"mode": mode}, pads=pads)


def _dilated_maximum(draft: Draft, x: View, axes: list[Window]) -> View:
    """As in onnxruntime, a NaN counts only as the first value of a window. A plain Max would hand on every one."""
    lowest, first = literal(-np.inf, _pooled_type(draft)), x
    numbers = draft.add("Where", [draft.add("Greater", [x, lowest], x.shape), x, lowest], x.shape)
    largest = _by_slices(draft, _padded(draft, numbers, axes, "constant", lowest), axes, "Max")
    for place, axis in enumerate(axes, 2):
        check_size(0, axis.result)
        starts = (index * axis.stride - axis.before for index in range(axis.result))
        inside = [start if start >= 0 else start % axis.dilation for start in starts]
        if max(inside) >= axis.length or axis.before >= axis.span:
            raise DeclinedError("one of its windows holds only padding")
        shape = (*first.shape[:place], *fixed(axis.result), *first.shape[place + 1 :])
        first = draft.add("Gather", [first, literal(inside, "int64")], shape, {"axis": place})
    return draft.add("Max", [largest, first], largest.shape)


def _by_slices(draft: Draft, x: View, axes: list[Window], op_type: str) -> View:
    """One axis at a time: a shifted Slice for each position of the window."""
    for place, axis in enumerate(axes, 2):
        check_size(axis.kernel)
        starts = range(0, axis.span, axis.dilation)
        bounds = [fixed(start, start + (axis.result - 1) * axis.stride + 1, axis.result) for start in starts]
        x, *others = (sliced(draft, x, [Cut(place, start, end, axis.stride, length)]) for start, end, length in bounds)
        for other in others:
            x = draft.add(op_type, [x, other], x.shape)
    return x


def _counts(axis: Window, attrs: Mapping[str, Any]) -> list[int]:
    """How many of each window's positions an average counts."""
    low, high = (-axis.before, axis.length + axis.after) if attrs.get("count_include_pad") else (0, axis.length)
    if attrs.get("count_include_pad") and not attrs.get("ceil_mode"):
        high = max(high, low + axis.span)  # a window larger than the padded input counts in full
    starts = (index * axis.stride - axis.before for index in range(axis.result))
    return [max(sum(low <= at < high for at in range(s, s + axis.span, axis.dilation)), 1) for s in starts]


def _pooled(draft: Draft, x: View) -> View:
    node, axes, spatial = draft.node, _placed(draft), x.shape[2:]
    averages, dilated = node.op_type == "AveragePool", any(axis.span != axis.kernel for axis in axes)
    if dilated or node.attrs.get("ceil_mode"):
        settled(spatial)
    output: Dims = (
        *x.shape[:2],
        *(s if s.free else fixed(a.result)[0] for s, a in zip(draft.expected()[2:], axes, strict=True)),
    )
    if dilated and not averages:
        return _dilated_maximum(draft, x, axes)
    x = _padded(draft, x, axes, "constant" if averages else "edge")
    kernel, strides = [axis.kernel for axis in axes], [axis.stride for axis in axes]
    if dilated:
        x = _by_slices(draft, x, axes, "Add")
    else:
        x = draft.add(
            node.op_type, [x], output, {"kernel_shape": kernel, "strides": strides, "pads": [0, 0] * len(axes)}
        )
    if averages:
        draft.exact = False
        check_size(0, prod(axis.result for axis in axes) + sum(axis.result * axis.kernel for axis in axes))
        counts = [np.array(_counts(axis, node.attrs)) for axis in axes]
        factors = (1 if dilated else prod(kernel)) / reduce(np.multiply.outer, counts)
        if (factors != 1).any() or (not node.attrs.get("count_include_pad") and any(axis.after for axis in axes)):
            settled(spatial)
            x = draft.add("Mul", [x, literal(factors, node.outputs[0].dtype)], x.shape)
    return x


def _write(draft: Draft) -> None:
    x, node = draft.operand(), draft.node
    if any(value.name for value in node.outputs[1:]):
        raise DeclinedError("its indices are used too")
    dtype = node.outputs[0].dtype
    x = x if dtype == _pooled_type(draft) else draft.cast(x, "float32")
    lead, folds = x.shape[:2], len(x.shape) == 5
    if folds:
        items = lead[0].at_least(ONE)  # a pool takes an empty batch, but needs a channel
        x = x.reshaped((lead[0] // items if items != lead[0] else ONE, items * lead[1], *x.shape[2:]))
    result = (
        draft.same_op([x], (*x.shape[:2], ONE, ONE, ONE))
        if node.op_type in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
        else _pooled(draft, x)
    )
    result = result if dtype == _pooled_type(draft) else draft.cast(result, dtype)
    draft.set_output(result.reshaped((*lead, *result.shape[2:])))
    how = "Fold the batch into the channels, and pool" if folds and lead[0] != ONE else "Pool"
    draft.summary = f"{how} with explicit attributes and no padding; other nodes do the rest."


REWRITE = Rewrite(
    "plain-pool",
    "Pool with explicit attributes and no padding; other nodes do the rest.",
    frozenset({"MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"}),
    _write,
)
