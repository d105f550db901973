"""A node with its stored operands written anew, beside it and as raw data."""

from mobilediag.ir.source import Value
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, constant, tensor
from mobilediag.rewrites.parts.copies import repeated, set_outputs


def _anew(draft: Draft, value: Value) -> Tensor:
    data = value.data if value.stored is not None and value.constant else None
    return tensor(draft, value) if data is None else constant(draft, data, value.dtype)


def _write(draft: Draft) -> None:
    operands = [_anew(draft, value) if value else None for value in draft.node.inputs]
    if all(isinstance(x.view.ref, Value) for x in operands if x):
        raise DeclinedError("its constants are too large to copy")
    set_outputs(repeated(draft, operands))


_SUMMARY = "Give it its constants as tensors of raw data, in its own graph."
REWRITE = Rewrite("raw-constants", _SUMMARY, frozenset(), _write, any_shape=True)
