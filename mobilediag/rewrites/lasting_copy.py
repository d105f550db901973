"""A node that does nothing, which the converter removes along with a name, as one that it keeps."""

from mobilediag.ir.source import Value
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given
from mobilediag.rewrites.parts.copies import kept_copy

_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


def _always_is(draft: Draft, setting: Value | None, number: int) -> bool:
    return bool(setting and setting.shape == () and setting.data == number and not draft.samples.varies(setting))


def _does_nothing(draft: Draft) -> bool:
    node = draft.node
    if node.op_type in ("Concat", "Split"):
        return len(node.inputs if node.op_type == "Concat" else node.outputs) == 1
    if node.op_type in _NEUTRAL:
        return _always_is(draft, node.input(1), _NEUTRAL[node.op_type])
    ratio, training = node.input(1), node.input(2)  # of a Dropout
    return training is None or _always_is(draft, training, 0) or _always_is(draft, ratio, 0)


def _write(draft: Draft) -> None:
    if not _does_nothing(draft):
        raise DeclinedError("it is not a plain copy")
    kept_copy(given(draft)).output()


_OP_TYPES = frozenset({"Identity", "Dropout", "Concat", "Split", *_NEUTRAL})
REWRITE = Rewrite("lasting-copy", "Copy with Max(x, x), which the converter keeps.", _OP_TYPES, _write, any_shape=True)
