"""An ArgMax or ArgMin of whole numbers as sums of comparisons, which every GPU gets right at any precision."""

from math import prod

from mobilediag.rewrites.engine.dims import DeclinedError, around_axis, current
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, arange, given, tensor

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
    if prod(current((outer, length, length, inner))) > _MOST_PAIRS:
        raise DeclinedError("comparing every pair would take too much memory")
    rows, positions = x.reshape(outer, length, inner).swap(), arange(draft, length).cast("int32")
    own, rival = rows.reshape(outer * inner, length, 1), rows.reshape(outer * inner, 1, length)
    better = (rival > own if draft.node.op_type == "ArgMax" else own > rival).cast("int32")
    earlier = positions.reshape(1, length, 1) > positions.reshape(1, 1, length)
    wins_tie = (earlier.swap() if attrs.get("select_last_index") else earlier).cast("int32")
    rivals = (better + rival.apply("Equal", own).cast("int32") * wins_tie).reduce("Sum", 2)
    found = (rivals.apply("Equal", 0).cast("int32") * positions.reshape(1, length, 1)).reduce("Sum", 1)
    found.reshape(*x.shape[:axis], *((1,) if attrs.get("keepdims", 1) else ()), *x.shape[axis + 1 :]).output()


REWRITE = Rewrite(
    "count-rivals",
    "Compare every pair of values, and take the position of the one that no other beats.",
    {"ArgMax", "ArgMin"},
    _write,
)
