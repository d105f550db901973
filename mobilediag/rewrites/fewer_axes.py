"""An op on a view of at most four axes, which a GPU's kernel can't mistake for others."""

from collections.abc import Callable, Sequence

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Dims, Size, around_axis, product
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, all_given, given, optional
from mobilediag.rewrites.parts.reductions import PLAIN_REDUCTIONS, kept_axes, reduced_axes, softmax

_GLOBAL_POOLS = {"GlobalAveragePool": "Mean", "GlobalMaxPool": "Max"}
_CHANNEL_NORMS = ("BatchNormalization", "InstanceNormalization")


def _along(x: Tensor, axes: Sequence[int], last: bool) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """`x` with these neighbouring axes as its axis 1, and a function that puts a result's axes back.

    With `last` it is a matrix, and the axes that came after them have joined the rows.
    """
    before, after = x.shape[: axes[0]], x.shape[axes[-1] + 1 :]
    outer, length, inner = product(before), product(x.shape[axis] for axis in axes), product(after)

    def restored(y: Tensor) -> Tensor:
        middle = (y.shape[1], *[ONE] * (len(axes) - 1))
        if last and ONE not in (inner, y.shape[1]):
            y = y.reshape(outer, inner, y.shape[1]).swap()
        return y.reshape(*before, *middle, *after)

    view = x.reshape(outer, length, inner)
    return (view if inner == ONE else view.swap()).reshape(outer * inner, length) if last else view, restored


def _with_length(x: Tensor, length: Size) -> Dims:
    return x.shape[0], length, *x.shape[2:]


def _dropped(y: Tensor, axes: Sequence[int]) -> Tensor:
    return y.reshape(*kept_axes(y.draft, y.shape, axes))


def _reduce(draft: Draft, last: bool) -> None:
    y, op_type = given(draft), draft.node.op_type
    kind = _GLOBAL_POOLS.get(op_type) or op_type.removeprefix("Reduce")
    axes = list(range(2, y.rank)) if op_type in _GLOBAL_POOLS else reduced_axes(draft)
    if kind == "Mean":
        draft.float_type()
    for start in (axis for axis in axes if axis - 1 not in axes):
        end = next(axis for axis in range(start, y.rank + 1) if axis not in axes)
        view, restored = _along(y, range(start, end), last)
        y = y if view.shape[1] == ONE else restored(view.reduce(kind, 1))
    _dropped(y, axes).output()


def _search(draft: Draft, last: bool) -> None:
    axes, attrs = [draft.axis()], draft.node.attrs | {"axis": 1, "keepdims": 1}
    view, restored = _along(given(draft), axes, last)
    found = draft.add(draft.node.op_type, [view.view], _with_length(view, ONE), attrs)
    _dropped(restored(Tensor(draft, found, "int64")), axes).output()


def _top_k(draft: Draft, last: bool) -> None:
    x, axis, k = given(draft), draft.axis(-1), optional(draft, 1)
    view, restored = _along(x, [axis], last)
    if k:
        (length,) = draft.samples.parameter(draft.node, "", 1)
    else:
        length = Size((draft.node.attrs["k"],))
    inputs, attrs = [each.view for each in (view, k) if each], draft.node.attrs | {"axis": 1}
    results = draft.add_several("TopK", inputs, [_with_length(view, length)] * 2, attrs)
    for index, (result, dtype) in enumerate(zip(results, (x.dtype, "int64"), strict=True)):
        restored(Tensor(draft, result, dtype)).output(index)


def _normalise(draft: Draft, last: bool) -> None:
    x, node = given(draft), draft.node
    if node.op_type == "LogSoftmax" and node.opset < 13:  # which covers every axis from its own on
        draft.set_output(softmax(draft))
        return
    view, restored = _along(x, [draft.axis(-1)], last)
    restored(view.op(node.op_type, [], view.shape, node.attrs | {"axis": 1})).output()


def _layer_norm(draft: Draft, last: bool) -> None:
    """The norm's axis must not be axis 1, which an image packs in fours."""
    x, axis = given(draft), draft.axis(-1)
    rows, length = product(x.shape[:axis]), product(x.shape[axis:])
    weights = [each for index in (1, 2) if (each := optional(draft, index))]
    if any(product(each.shape) != length or each.rank > x.rank - axis for each in weights):
        raise DeclinedError("its scale or bias is broadcast")
    view = x.reshape(1, rows, length) if last else x.reshape(rows, 1, 1, length)
    weights = [each.reshape(length) if each.shape != (length,) else each for each in weights]
    view.op("LayerNormalization", weights, view.shape, draft.node.attrs | {"axis": -1}).reshape(*x.shape).output()


def _per_channel(draft: Draft, _: bool) -> None:
    """The ops that the converter makes a Scale or a PReLU of."""
    operands = all_given(draft)
    shape = draft.samples.shape(draft.node.outputs[0])
    if len(shape) < 5:
        raise DeclinedError("it has no more than four axes")
    tail = len(shape) - 3

    def folded(x: Tensor) -> Tensor:
        if x.rank < 2 and draft.node.op_type in _CHANNEL_NORMS:
            return x
        if x.shape[-tail:] != shape[-tail:] and product(x.shape[-tail:]) != ONE:
            raise DeclinedError("an operand is broadcast along only some of the last axes")
        return x.reshape(*x.shape[:-tail], product(x.shape[-tail:])) if x.rank else x

    whole = next((x.shape for x in operands if x.shape == shape), None)
    if whole is None:
        raise DeclinedError("every operand is broadcast")
    first, *rest = map(folded, operands)
    first.op(draft.node.op_type, rest, (*whole[:3], product(whole[3:])), draft.node.attrs).reshape(*whole).output()


def _gather(draft: Draft, _: bool) -> None:
    x, indices, axis = given(draft), given(draft, 1), draft.axis()
    taken = x.reshape(*around_axis(x.shape, axis, x.shape[axis])) if axis else x
    taken = taken.take(min(axis, 1), indices.reshape(product(indices.shape)))
    taken.reshape(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]).output()


def _elementwise(draft: Draft, _: bool) -> None:
    """With the channels last. Packing the result zeroes the spare ones again, which a mere Reshape doesn't."""
    operands = all_given(draft)
    shape = max((x.shape for x in operands), key=lambda each: (product(each).now, len(each)))
    if len(shape) < 2 or any(x.shape != shape and (product(x.shape) != ONE or x.rank > len(shape)) for x in operands):
        raise DeclinedError("an operand is broadcast")
    order = (0, *range(2, len(shape)), 1) if len(shape) > 2 else (1, 0)
    first, *rest = (x.transpose(*order) if x.shape == shape else x.reshape() for x in operands)
    first.apply(draft.node.op_type, *rest).transpose(*map(order.index, range(len(order)))).output()


_FORMS: dict[str, Callable[[Draft, bool], None]] = {
    **dict.fromkeys((*PLAIN_REDUCTIONS, *_GLOBAL_POOLS), _reduce),
    **dict.fromkeys(("ArgMax", "ArgMin"), _search),
    **dict.fromkeys((*_CHANNEL_NORMS, "PRelu", "Mul", "Add"), _per_channel),
    **dict.fromkeys(("Reciprocal", "Div", "Pow"), _elementwise),
    "TopK": _top_k,
    **dict.fromkeys(("LpNormalization", "LogSoftmax"), _normalise),
    "LayerNormalization": _layer_norm,
    "Gather": _gather,
}


def _write(draft: Draft, last: bool) -> None:
    form = _FORMS[draft.node.op_type]
    form(draft, last)
    draft.exact = form in (_search, _top_k, _gather)
    if any(op.op_type == "Transpose" for op in draft.ops):
        draft.summary = "Transpose its axis to the end, work on it there, and restore the shape."


REWRITE = Rewrite(
    "fewer-axes",
    "Merge the axes that it treats alike, keep any that it reduces, and restore the shape afterwards.",
    _FORMS.keys(),
    _write,
    [(False,), (True,)],
    keeps_op=True,
)
