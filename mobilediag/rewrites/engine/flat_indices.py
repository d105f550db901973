"""The indices of GatherND and ScatterND, as rows of the data seen as a matrix."""

from mobilediag.rewrites.engine.dims import Dims, Size
from mobilediag.rewrites.engine.tensors import Tensor, number


def from_start(index: Tensor, length: Size) -> Tensor:
    return index + (index < 0).cast(index.dtype) * number(index.draft, length).cast(index.dtype)


def row_numbers(indices: Tensor, lengths: Dims) -> Tensor:
    """The last axis of `indices` has an entry for each of `lengths`."""
    rows = from_start(indices.take(-1, 0), lengths[0])
    for column, length in enumerate(lengths[1:], 1):
        rows = rows * number(indices.draft, length) + from_start(indices.take(-1, column), length)
    return rows
