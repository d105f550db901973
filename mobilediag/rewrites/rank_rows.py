"""A Unique from comparisons of every pair of rows. MNN's own has no axis, and its order depends on the release."""

from dataclasses import replace
from math import prod

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, fixed
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, constant, given

_MOST_PAIRS = 1 << 24


def _reshaped(x: Tensor, *sizes: int) -> Tensor:
    """By a -1, which holds for any number of rows."""
    return x.op("Reshape", [constant(x.draft, sizes, "int64")], (ONE,) * len(sizes))


def _length(x: Tensor, axis: int) -> Tensor:
    return replace(x.op("Shape", [], fixed(x.rank)), dtype="int64").take(0, axis)


def _range(start: Tensor, end: Tensor, step: int) -> Tensor:
    return start.op("Range", [end, start.like(step)], (ONE,)).cast("int32")


def _count(truths: Tensor, axis: int) -> Tensor:
    return truths.cast("int32").reduce("Sum", axis)


def _compared(rows: Tensor) -> tuple[Tensor, Tensor]:
    """[own, other]: whether the other row sorts before the own one, and whether after."""
    own, other = (rows.op("Unsqueeze", [], (ONE,) * 3, axes=fixed(axis)) for axis in (1, 0))
    width = _length(rows, 1)
    countdown = _range(width, width.like(0), -1).cast("float32")  # so that the first difference decides
    weighted = (differs.cast("float32") * countdown for differs in (own > other, other > own))
    above, below = (each.reduce("Max", 2, keep=False) for each in weighted)
    return above > below, below > above


def _write(draft: Draft) -> None:
    x, attrs, source = given(draft), draft.node.attrs, draft.node.input(0)
    if source is None or source.shape is None or x.dtype not in ("float32", "int32", "int64"):
        raise DeclinedError("the shape of its input is unknown, or MNN compares no such values")
    axis = draft.axis() if "axis" in attrs else None
    if prod(source.shape) * (prod(source.shape) if axis is None else source.shape[axis]) > _MOST_PAIRS:
        raise DeclinedError("comparing every pair would take too much memory")
    x, axis = (_reshaped(x, -1), 0) if axis is None else (x, axis)
    rows = x.transpose(axis, *(other for other in range(x.rank) if other != axis)).op("Flatten", [], (ONE, ONE))
    before, after = _compared(rows)
    count = _length(rows, 0)
    equal, position = ~before & ~after, _range(count.like(0), count, 1)
    down, across = _reshaped(position, -1, 1), _reshaped(position, 1, -1)
    is_first = _count(equal & (down > across), 1) < 1
    if not attrs.get("sorted", 1):
        first = ((equal & _reshaped(is_first, 1, -1)).cast("int32") * across).reduce("Sum", 1)
        before = first > across
    rank = _count(before & _reshaped(is_first, 1, -1), 1)
    belongs = rank.apply("Equal", across)  # [row, place in the result]
    counts = _reshaped(_count(belongs, 0), -1)
    firsts = _reshaped(((belongs & is_first).cast("int32") * down).reduce("Sum", 0), -1)
    _reshaped(rank, -1).output(2)
    # The places that stay empty are dropped last, so that every shape before is known.
    for index, whole, along in ((0, x.take(axis, firsts), axis), (1, firsts, 0), (3, counts, 0)):
        if draft.is_used(index):
            typed = whole.cast("int64") if index else whole
            typed.op("Compress", [counts > 0], whole.shape, {"axis": along}).output(index)


_SUMMARY = "Compare every pair of values, and gather the first of each kind in the order that is asked for."
REWRITE = Rewrite("rank-rows", _SUMMARY, {"Unique"}, _write, any_shape=True)
