"""A node that does nothing, which the converter removes along with a name, as one that it keeps."""

from mobilediag.rewrites.engine.copies import kept_copy
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given

_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


def _does_nothing(draft: Draft) -> bool:
    node = draft.node
    if node.op_type in ("Concat", "Split"):
        return len(node.inputs if node.op_type == "Concat" else node.outputs) == 1
    # A Dropout's third input turns training on.
    setting = node.input(1 if node.op_type in _NEUTRAL else 2)
    if setting is None:
        return True
    return setting.shape == () and setting.data == _NEUTRAL.get(node.op_type, 0) and not draft.samples.varies(setting)


def _write(draft: Draft) -> None:
    if not _does_nothing(draft):
        raise DeclinedError("it is not a plain copy")
    kept_copy(given(draft)).output()


_OP_TYPES = frozenset({"Identity", "Dropout", "Concat", "Split", *_NEUTRAL})
REWRITE = Rewrite("lasting-copy", "Copy with Max(x, x), which the converter keeps.", _OP_TYPES, _write, any_shape=True)
