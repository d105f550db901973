"""The indices of the gathers and scatters, as places in the data seen as a matrix or a vector."""

from mobilediag.rewrites.engine.dims import ONE, Dims, Size, product
from mobilediag.rewrites.engine.tensors import Tensor, arange, number


def from_start(index: Tensor, length: Size) -> Tensor:
    return index + (index < 0).cast(index.dtype) * number(index.draft, length).cast(index.dtype)


def row_numbers(indices: Tensor, lengths: Dims) -> Tensor:
    """The last axis of `indices` has an entry for each of `lengths`."""
    rows = from_start(indices.take(-1, 0), lengths[0])
    for column, length in enumerate(lengths[1:], 1):
        rows = rows * number(indices.draft, length) + from_start(indices.take(-1, column), length)
    return rows


def element_numbers(indices: Tensor, shape: Dims, axis: int) -> Tensor:
    """The indices of GatherElements or ScatterElements, as places in the flattened data of this shape."""
    draft, places = indices.draft, from_start(indices, shape[axis]).cast("int64")
    places *= number(draft, product(shape[axis + 1 :]))
    for other, length in enumerate(indices.shape):
        if other != axis and length != ONE:
            offsets = arange(draft, length) * number(draft, product(shape[other + 1 :]))
            places += offsets.reshape(*(length if each == other else ONE for each in range(indices.rank)))
    return places


def picked_elements(data: Tensor, indices: Tensor, axis: int) -> Tensor:
    """What a GatherElements gives."""
    places = element_numbers(indices, data.shape, axis)
    return data.reshape(product(data.shape)).take(0, places.reshape(product(places.shape))).reshape(*indices.shape)
