"""`x[mask].sum()` and `x[:, :length].mean(1)` over the whole tensor, so that no shape depends on data."""

from mobilediag.ir.nodes import integers
from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, given, tensor
from mobilediag.rewrites.parts.copies import operands_of, repeated
from mobilediag.rewrites.parts.masked import gather_at, take_over
from mobilediag.rewrites.parts.selections import REDUCTIONS, inside_slice, reduced_under, with_axes

_NOT_REDUCED = "more than a sum, a mean or an extreme is taken of what it picks"
_TO_THE_END = 2**31 - 1


def _bound(draft: Draft, index: int) -> Tensor | None:
    """None for a stored one that leaves nothing out."""
    value = draft.node.input(index)
    stored = integers(draft.node, index) if value and value.stored else None
    is_open = stored and (stored[0] >= _TO_THE_END if index == 2 else stored[0] == 0)
    return None if is_open else given(draft, index)


def _sliced(draft: Draft) -> tuple[Node, Tensor, range]:
    node, x = draft.node, given(draft)
    axes = integers(node, 3) if node.input(3) else [0]
    is_single = all(value and value.shape == (1,) for value in node.inputs[1:3])
    if not (is_single and x.rank and axes) or (node.input(4) and integers(node, 4) != [1]):
        raise DeclinedError("it cuts several axes, or takes steps")
    axis = axes[0] % x.rank
    inside = inside_slice(x, axis, _bound(draft, 1), _bound(draft, 2))
    return node, with_axes(inside, *(other for other in range(x.rank) if other != axis)), range(axis, axis + 1)


def _masked(draft: Draft) -> tuple[Node, Tensor, range]:
    gather, whole, mask = gather_at(draft.node)
    chosen = tensor(draft, mask)
    return gather, with_axes(chosen, *range(chosen.rank, len(whole.shape or ()))), range(chosen.rank)


def _reduces(reader: Node, picked: Value, axis: int, rank: int) -> bool:
    if reader.domain or reader.op_type not in REDUCTIONS or reader.input(0) is not picked:
        return False
    if "axes" not in reader.attrs and not reader.input(1):
        return not reader.attrs.get("noop_with_empty_axes")
    return axis in [each % rank for each in integers(reader, 1, "axes") or ()]


def _write(draft: Draft) -> None:
    picker, mask, axes = _sliced(draft) if draft.node.op_type == "Slice" else _masked(draft)
    picked, draft.node = picker.outputs[0], picker
    x, readers = given(draft), [reader for reader in picked.consumers if reader.live]
    rank = x.rank - len(axes) + 1
    if picked in draft.samples.outputs or not all(_reduces(reader, picked, axes[0], rank) for reader in readers):
        raise DeclinedError(_NOT_REDUCED)
    draft.covers.append(picker)
    for reader in readers:
        take_over(draft, reader, [value for value in (picker.input(0), *draft.covers[0].inputs) if value])
        # One row stands for all that were picked, and the node itself does the rest.
        row = with_axes(reduced_under(mask, x, reader.op_type, *axes, keep=False), axes[0])
        repeated(draft, [row, *operands_of(draft)[1:]])[0].output()


_SUMMARY = "Reduce the whole tensor, with a Where that makes the other elements count for nothing."
REWRITE = Rewrite("masked-reduction", _SUMMARY, {"NonZero", "Slice"}, _write, any_shape=True)
