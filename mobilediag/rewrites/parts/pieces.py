"""Cut an axis into pieces that are computed one after another, so that each can reuse the memory of the last."""

from collections.abc import Callable

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Size, fixed
from mobilediag.rewrites.engine.tensors import Tensor, concat

COUNTS = ((4,), (8,), (16,))


def piece_length(length: Size, count: int) -> Size:
    if length.now < 2 * count:
        raise DeclinedError("it has too few rows to cut")
    return ((length + Size((count - 1,))) // Size((count,))).at_least(ONE)


def spare(length: Size, count: int) -> Size:
    """How far the operands must be padded. A free axis is filled up to equal pieces, so that none is ever empty."""
    return piece_length(length, count) * Size((count,)) - length if length.free else Size((0,))


def in_pieces(length: Size, count: int, axis: int, compute: Callable[[Size, Size], Tensor]) -> Tensor:
    """`compute` takes a piece's start and length."""
    rows = piece_length(length, count)
    if length.free:
        return concat([compute(rows * index, rows) for index in fixed(*range(count))], axis).narrow(axis, 0, length)
    spans = (fixed(start, min(rows.now, length.now - start)) for start in range(0, length.now, rows.now))
    return concat([compute(*span) for span in spans], axis)
