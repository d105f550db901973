"""A long mean or sum as several short ones, so that no running total in half precision stalls or overflows."""

from math import isqrt

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Size, fixed, product
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, given, number
from mobilediag.rewrites.parts.reductions import kept_axes, reduced_axes

_MOST_TERMS = 1024  # in one step; a total of equal terms stalls at twice that
_RUN = 256  # terms in the first step over an axis that has no fitting divisor


def _along(x: Tensor, kind: str, axis: int) -> Tensor:
    length = x.shape[axis]
    if length.now <= _MOST_TERMS:
        return x if length == ONE else x.reduce(kind, axis)
    root = min(isqrt(length.now), _MOST_TERMS)
    divisors = () if length.free else (n for n in range(root, root // 8, -1) if length.now % n == 0)
    run = Size((next(iter(divisors), _RUN),))
    runs = (length + (run - ONE)) // run
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    padded = x.pad(axis, 0, runs * run - length).reshape(product(before), runs, run, product(after))
    result = _along(padded.reduce(kind, 2, keep=False), kind, 1).reshape(*before, ONE, *after)
    if kind == "Sum" or runs * run == length:
        return result
    if not length.free:
        return result * (runs.now * run.now / length.now)
    return result * (number(x.draft, runs * run).cast(x.dtype) / number(x.draft, length).cast(x.dtype))


def _pool(draft: Draft, x: Tensor) -> Tensor:
    """A window's mean is that of its rows' means."""
    attrs, shape = draft.node.attrs, draft.expected()
    if attrs.get("auto_pad", "NOTSET") not in ("NOTSET", "VALID") or any(attrs.get("pads", ())):
        raise DeclinedError("its windows take in padding")
    if x.shape[2:] == fixed(*attrs["kernel_shape"]):
        return _reduced(x, "Mean", list(range(2, x.rank)))
    for axis in reversed(range(2, x.rank)):
        lists = (name for name in ("kernel_shape", "strides", "dilations") if name in attrs)
        alone = {name: [n if a == axis else 1 for a, n in enumerate(attrs[name], 2)] for name in lists}
        x = x.op("AveragePool", [], (*x.shape[:axis], *shape[axis:]), attrs | alone)
    return x


def _reduced(x: Tensor, kind: str, axes: list[int]) -> Tensor:
    for axis in reversed(axes):
        x = _along(x, kind, axis)
    return x


def _write(draft: Draft) -> None:
    node, x = draft.node, given(draft)
    draft.float_type()
    if node.op_type == "AveragePool":
        x = _pool(draft, x)
    elif node.op_type == "GlobalAveragePool":
        x = _reduced(x, "Mean", list(range(2, x.rank)))
    else:
        axes = reduced_axes(draft)
        x = _reduced(x, node.op_type.removeprefix("Reduce"), axes)
        x = x.reshape(*kept_axes(draft, x.shape, axes))
    if len(draft.ops) < 2:
        raise DeclinedError("it is short already")
    x.output()
    draft.exact = False


REWRITE = Rewrite(
    "stepped-mean",
    f"Reduce one axis at a time, in steps of at most {_MOST_TERMS:,} values.",
    {"ReduceMean", "ReduceSum", "GlobalAveragePool", "AveragePool"},
    _write,
)
