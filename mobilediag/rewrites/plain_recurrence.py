"""A recurrent layer that runs forwards, has the steps first and names every output."""

from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, arange, given, number
from mobilediag.rewrites.parts.copies import operands_of, set_outputs
from mobilediag.rewrites.parts.recurrence import recurrent

_STATES = slice(5, 7)


def _backwards(x: Tensor) -> Tensor:
    return x.take(0, number(x.draft, x.shape[0]) - 1 - arange(x.draft, x.shape[0]))


def _write(draft: Draft) -> None:
    node, x, operands = draft.node, given(draft), operands_of(draft)
    attrs = dict(node.attrs)
    if batch_first := attrs.pop("layout", 0):
        x, operands[_STATES] = x.swap(0, 1), [state.swap(0, 1) if state else None for state in operands[_STATES]]
    if reverse := attrs.get("direction") == "reverse":
        if node.input(4):
            raise DeclinedError("each of its sequences ends at another step")
        x, attrs["direction"] = _backwards(x), "forward"
    y, *states = recurrent(draft, [x, *operands[1:]], attrs)
    y = _backwards(y) if reverse and draft.is_used(0) else y
    set_outputs([y.transpose(2, 0, 1, 3), *(state.swap(0, 1) for state in states)] if batch_first else [y, *states])
    draft.exact = False


_SUMMARY = "Use a forward layer with the steps first and every output named, and reorder the sequence around it."
REWRITE = Rewrite("plain-recurrence", _SUMMARY, {"LSTM", "GRU", "RNN"}, _write)
