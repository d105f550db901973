"""Reduce the part of a tensor that data picks, with a mask in place of a shape that depends on that data."""

import numpy as np

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, fixed
from mobilediag.rewrites.engine.tensors import Tensor, constant

REDUCTIONS = ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin")


def with_axes(x: Tensor, *axes: int) -> Tensor:
    """New axes of 1. An Unsqueeze needs no sizes, so the shape may be a mere label."""
    shape = list(x.shape)
    for axis in axes:
        shape.insert(axis, ONE)
    return x.op("Unsqueeze", [], shape, axes=fixed(*axes)) if axes else x


def length_of(x: Tensor, axis: int) -> Tensor:
    """As an int64 without axes, read when the model runs."""
    return Tensor(x.draft, x.draft.add("Shape", [x.view], fixed(x.rank)), "int64").take(0, axis)


def counting_to(count: Tensor, label: int) -> Tensor:
    zero = constant(count.draft, 0, "int64")
    return zero.op("Range", [count, zero.like(1)], fixed(label))


def inside_slice(x: Tensor, axis: int, start: Tensor | None, end: Tensor | None) -> Tensor:
    """Along the result's last axis, which positions of this axis of `x` a Slice with these bounds takes."""
    length = length_of(x, axis)
    positions = counting_to(length, x.shape[axis].now)

    def lies_before(bound: Tensor) -> Tensor:
        bound = bound.cast("int64")
        return bound + (bound < 0).cast("int64") * length > positions

    if start and end:
        return ~lies_before(start) & lies_before(end)
    if only := start or end:
        return lies_before(only) if end else ~lies_before(only)
    raise DeclinedError("its bounds don't depend on data")


def at_least_one(count: Tensor) -> Tensor:
    """So that the mean of nothing is 0, as in onnxruntime."""
    return count.apply("Max", 1)


def reduced_under(mask: Tensor, x: Tensor, op_type: str, *axes: int, keep: bool = True) -> Tensor:
    """`mask` has the rank of the result before it is reduced, and the full length on each of `axes`."""
    is_float, kind = "float" in x.dtype, op_type.removeprefix("Reduce")
    if not is_float and kind != "Sum":
        raise DeclinedError(f"MNN can't hold the {x.dtype} that stands for an empty selection")
    x.draft.exact = False
    neutral = {"Max": -np.inf, "Min": np.inf}.get(kind, 0)
    result = x.where(mask, neutral).reduce(kind if neutral else "Sum", *axes, keep=keep)
    return result / at_least_one(mask.cast(x.dtype).reduce("Sum", *axes, keep=keep)) if kind == "Mean" else result
