"""Reductions and Softmax on merged axes."""

from collections.abc import Sequence

from mobilediag.rewrites.engine.dims import (
    ONE,
    Dims,
    around_axis,
    fixed,
    isolating,
    merged,
    product,
    runs,
    settled,
)
from mobilediag.rewrites.engine.draft import Draft, View

PLAIN_REDUCTIONS = frozenset({"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"})


def softmax(draft: Draft) -> View:
    x, flattens = draft.operand(), draft.node.opset < 13
    axis, draft.exact = draft.axis(1 if flattens else -1), False
    shape = (
        (product(x.shape[:axis]), product(x.shape[axis:])) if flattens else around_axis(x.shape, axis, x.shape[axis])
    )
    return draft.add(draft.node.op_type, [x.reshaped(shape)], shape, {"axis": 1}).reshaped(x.shape)


def reduced_axes(draft: Draft) -> list[int]:
    rank, given = len(draft.operand().shape), settled(draft.samples.parameter(draft.node, "axes", 1))
    every = () if draft.node.attrs.get("noop_with_empty_axes") else range(rank)
    return sorted({axis % rank for axis in given or every})


def kept_axes(draft: Draft, shape: Dims, axes: Sequence[int]) -> Dims:
    """Of a result that still has its reduced `axes`, what the node's `keepdims` leaves."""
    keep = draft.node.attrs.get("keepdims", 1)
    return tuple(size for axis, size in enumerate(shape) if keep or axis not in axes)


def reduced(draft: Draft, op_type: str, x: View, axes: Sequence[int]) -> View:
    """One run of neighbouring axes at a time, which is how MNN does it too."""
    for run in runs(range(len(x.shape)), axes.__contains__):
        if run[0] in axes:
            before, after = x.shape[: run[0]], x.shape[run[-1] + 1 :]
            groups, (place,) = isolating((*before, product(x.shape[axis] for axis in run), *after), [len(before)])
            shapes = [merged((*before, size, *after), groups) for size in (product(x.shape[a] for a in run), ONE)]
            x = draft.add(op_type, [x.reshaped(shapes[0])], shapes[1], {"keepdims": 1}, axes=fixed(place))
            x, draft.exact = x.reshaped((*before, *[ONE] * len(run), *after)), False
    return x.reshaped(kept_axes(draft, x.shape, axes))
