"""A GatherND, GatherElements or ReverseSequence as a Gather of the rows of a matrix."""

from mobilediag.rewrites.engine.dims import product, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, arange, given, number
from mobilediag.rewrites.parts.flat_indices import picked_elements, row_numbers


def _batched(data: Tensor, indices: Tensor) -> Tensor:
    draft, first = data.draft, data.draft.node.attrs.get("batch_dims", 0)
    end = first + settled(indices.shape[-1:])[0]
    batch, each = product(data.shape[:first]), product(data.shape[first:end])
    rows = row_numbers(indices.reshape(batch, product(indices.shape[first:-1]), end - first), data.shape[first:end])
    rows += arange(draft, batch).reshape(batch, 1) * number(draft, each)
    matrix = data.reshape(batch * each, product(data.shape[end:]))
    return matrix.take(0, rows).reshape(*indices.shape[:-1], *data.shape[end:])


def _reversed(data: Tensor, lengths: Tensor) -> Tensor:
    draft, (outer, inner) = data.draft, data.shape[:2]
    down, across = arange(draft, outer).reshape(outer, 1), arange(draft, inner).reshape(1, inner)
    time_first = draft.node.attrs.get("time_axis", 0) == 0
    steps, lengths = (down, lengths.reshape(1, inner)) if time_first else (across, lengths.reshape(outer, 1))
    steps += (lengths > steps).cast("int64") * (lengths - 1 - steps * 2)
    rows = steps * number(draft, inner) + across if time_first else down * number(draft, inner) + steps
    return data.reshape(outer * inner, product(data.shape[2:])).take(0, rows).reshape(*data.shape)


def _elements(data: Tensor, indices: Tensor) -> Tensor:
    return picked_elements(data, indices, data.draft.axis())


_FORMS = {"GatherND": _batched, "GatherElements": _elements, "ReverseSequence": _reversed}


def _write(draft: Draft) -> None:
    _FORMS[draft.node.op_type](given(draft), given(draft, 1)).output()


_SUMMARY = "Work out the number of each row that it picks, and use a Gather."
REWRITE = Rewrite("gather-rows", _SUMMARY, _FORMS.keys(), _write)
