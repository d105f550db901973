"""Constant negative indices, counted from the start."""

import numpy as np

from mobilediag.rewrites.engine.dims import DeclinedError, Dims, current, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite, literal


def _lengths(draft: Draft, columns: int) -> Dims:
    """Of the axis that the indices address, or of one axis for each of their columns."""
    node, shape = draft.node, draft.operand().shape
    if node.op_type == "OneHot":
        return draft.samples.parameter(node, "", 1)
    first = node.attrs.get("batch_dims", 0)
    return (
        shape[first : first + columns]
        if node.op_type in ("GatherND", "ScatterND")
        else (shape[node.attrs.get("axis", 0)],)
    )


def _write(draft: Draft) -> None:
    place, operands = int(draft.node.op_type != "OneHot"), draft.operands()
    value = draft.node.inputs[place]
    if value is None or (indices := value.data) is None or draft.samples.varies(value):
        raise DeclinedError("its indices are not known before the model runs")
    lengths = _lengths(draft, indices.shape[-1] if indices.ndim else 1)
    columns = indices.reshape(-1, len(lengths)).T
    settled([length for length, column in zip(lengths, columns, strict=True) if column.min() < 0])
    moved = np.where(indices < 0, indices + np.array(current(lengths)), indices)
    operands[place] = literal(moved.reshape(indices.shape), value.dtype)
    draft.set_output(draft.same_op(operands, draft.expected()))


_OP_TYPES = frozenset({"GatherElements", "GatherND", "Scatter", "ScatterElements", "ScatterND", "OneHot"})
REWRITE = Rewrite("positive-indices", "Add the axis's length to the negative indices.", _OP_TYPES, _write)
