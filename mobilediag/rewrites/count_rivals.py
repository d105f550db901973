"""An ArgMax or ArgMin of whole numbers as sums of comparisons, which every GPU gets right at any precision."""

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, around_axis
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, given, tensor
from mobilediag.rewrites.parts.ranking import best_positions

_MOST_PAIRS = 1 << 22


def _whole_numbers(draft: Draft) -> Tensor:
    x, value = given(draft), draft.node.input(0)
    cast = value.producer if value and x.dtype == "float32" else None
    if cast and cast.op_type == "Cast" and (source := cast.input(0)):
        x = tensor(draft, source)
        draft.covers.append(cast)
    if "float" in x.dtype:
        raise DeclinedError("it searches floats")
    return x if x.dtype == "int64" else x.cast("int32")


def _write(draft: Draft) -> None:
    x, axis, attrs = _whole_numbers(draft), draft.axis(), draft.node.attrs
    outer, length, inner = around_axis(x.shape, axis, x.shape[axis])
    rows, largest = (
        x.reshape(outer, length, inner).swap().reshape(outer * inner, length),
        draft.node.op_type == "ArgMax",
    )
    found = best_positions(rows, ONE, largest, attrs.get("select_last_index", 0), _MOST_PAIRS)
    found.reshape(*x.shape[:axis], *((1,) if attrs.get("keepdims", 1) else ()), *x.shape[axis + 1 :]).output()


REWRITE = Rewrite(
    "count-rivals",
    "Compare every pair of values, and take the position of the one that no other beats.",
    {"ArgMax", "ArgMin"},
    _write,
)
