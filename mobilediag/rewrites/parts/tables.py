"""Tables of positions and weights. One formula gives a stored constant at fixed sizes, and nodes at free ones."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mobilediag.formats.onnx.core import ELEMENT_TYPES
from mobilediag.ir.source import Value
from mobilediag.rewrites.engine.dims import current
from mobilediag.rewrites.engine.draft import Draft, DraftOp, Ref, check_size
from mobilediag.rewrites.engine.tensors import Tensor, constant

_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Abs": np.abs, "Floor": np.floor,
    "Ceil": np.ceil, "Max": np.maximum, "Min": np.minimum, "Greater": np.greater, "Not": np.logical_not,
    "And": np.logical_and, "Or": np.logical_or, "Where": np.where,
}  # fmt: skip


class _NotStoredError(Exception):
    """The value is known only when the model runs."""


def tabulated(draft: Draft, formula: Callable[[], Sequence[Tensor]]) -> list[Tensor]:
    """What `formula` gives: as constants if it reads nothing else, and its ops are then dropped. It divides floats."""
    start = len(draft.ops)
    tables = list(formula())

    @cache
    def computed(op: DraftOp) -> NDArray[Any]:
        operands = [contents(ref) for ref in op.inputs]
        check_size(0, int(np.prod(current(op.shape))))
        if op.op_type == "Reshape":
            return operands[0].reshape(current(op.shape))
        if op.op_type == "Cast":
            return operands[0].astype(next(name for name, code in ELEMENT_TYPES.items() if code == op.attrs["to"]))
        if op.op_type not in _ELEMENTWISE:
            raise _NotStoredError
        return np.asarray(_ELEMENTWISE[op.op_type](*operands))

    def contents(ref: Ref | None) -> NDArray[Any]:
        if ref is None or isinstance(ref, Value):
            raise _NotStoredError
        return computed(ref) if isinstance(ref, DraftOp) else ref

    try:
        arrays = [contents(table.view.ref).reshape(current(table.shape)) for table in tables]
    except _NotStoredError:
        return tables
    del draft.ops[start:]
    return [constant(draft, array, table.dtype) for array, table in zip(arrays, tables, strict=True)]
