"""ONNX's Attention and onnxruntime's fused forms of it, as two products around a Softmax."""

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import accumulate

import numpy as np

from mobilediag.rewrites.engine.dims import ZERO, DeclinedError, Size
from mobilediag.rewrites.engine.draft import Draft, Rewrite, qualified_type
from mobilediag.rewrites.engine.tensors import Tensor, arange, concat, given, number, optional
from mobilediag.rewrites.parts.rotary import rotated
from mobilediag.rewrites.parts.softmaxes import (
    additive,
    cached,
    capped,
    causal,
    grouped_product,
    masked_softmax,
    merge_heads,
    scores_of,
    softmax,
    split_heads,
)


def _only(draft: Draft, inputs: int, absent: Iterable[str] = ()) -> None:
    """Decline the inputs past these, and the attributes that turn on something else."""
    node = draft.node
    if any(node.inputs[inputs:]) or any(node.attrs.get(name, 0) > 0 for name in absent):
        raise DeclinedError("it uses an option that the rewrite doesn't spell out")


def _with_cache(draft: Draft, k: Tensor, v: Tensor, first: int) -> tuple[Tensor, Tensor, Size]:
    """The keys and values after the past ones at inputs `first` and the next, which are also outputs 1 and 2."""
    past = optional(draft, first)
    k, v = cached(past, k), cached(optional(draft, first + 1), v)
    k.output(1)
    v.output(2)
    return k, v, past.shape[2] if past else ZERO


def _visible(q: Tensor, keys: Size, past: Size) -> Tensor | None:
    """What the causal flag, the windows and the lengths of ONNX's Attention add to the scores."""
    draft, attrs = q.draft, q.draft.node.attrs
    left, right = attrs.get("left_window_size", -1), 0 if attrs.get("is_causal") else attrs.get("right_window_size", -1)
    if left < 0 and right < 0 and not draft.node.input(6):
        return None
    slots, offset, hidden = arange(draft, keys).unsqueeze(0), number(draft, past), []
    if lengths := optional(draft, 6):
        lengths = lengths.reshape(*lengths.shape, 1, 1, 1)
        offset = lengths - number(draft, q.shape[2])
        hidden.append(~(lengths > slots))
    positions = arange(draft, q.shape[2]).unsqueeze(1) + offset
    if left >= 0:
        hidden.append(positions - left > slots)
    if right >= 0:
        hidden.append(slots > positions + right)
    return additive(~reduce(Tensor.__or__, hidden), q.dtype)


def _standard(draft: Draft) -> None:
    attrs = draft.node.attrs
    q = split_heads(given(draft), attrs.get("q_num_heads", 0))
    k, v = (split_heads(given(draft, index), attrs.get("kv_num_heads", 0)) for index in (1, 2))
    k, v, past = _with_cache(draft, k, v, 4)
    bias, keys = _visible(q, k.shape[2], past), k.shape[2]
    two_valued = True
    if mask := optional(draft, 3):
        two_valued = mask.dtype == "bool"
        mask = additive(mask, q.dtype) if mask.dtype == "bool" else mask.cast(q.dtype)
        if mask.rank and mask.shape[-1] != keys:
            mask = concat([mask, mask.like(-np.inf).expand(*mask.shape[:-1], keys - mask.shape[-1])], -1)
        bias = mask + bias
    raw = scores_of(q, k)
    scores = capped(raw)
    weights = masked_softmax(scores, bias, two_valued) if bias else softmax(scores)
    y = grouped_product(weights, v.cast(q.dtype))
    (merge_heads(y) if given(draft).rank == 3 else y).output()
    if draft.is_used(3):
        mode = attrs.get("qk_matmul_output_mode", 0)
        if mode == 2 and bias:  # onnxruntime masks these with the lowest number
            scores = (scores + bias).apply("Max", np.finfo(q.dtype).min)
        {0: raw, 3: weights}.get(mode, scores).output(3)


def _padding(mask: Tensor, q: Tensor, keys: Size) -> Tensor:
    """onnxruntime's masks: a length for each sequence, a flag for each key, or one for each query and key."""
    if mask.shape == q.shape[:1]:
        mask = (mask.unsqueeze(1) > arange(q.draft, keys).cast(mask.dtype).unsqueeze(0)).unsqueeze(1)
    elif mask.rank in (2, 3):
        mask = mask > 0 if mask.rank == 3 else (mask > 0).unsqueeze(1)
    else:
        raise DeclinedError("its mask is in a layout that the rewrite doesn't spell out")
    return additive(mask, q.dtype, q.draft.node.attrs.get("mask_filter_value", -10000.0)).unsqueeze(1)


def _attend(q: Tensor, k: Tensor, v: Tensor, past: Size, mask: Tensor | None, bias: Tensor | None) -> None:
    scores = scores_of(q, k) + bias + (mask and _padding(mask, q, k.shape[2]))
    if q.draft.node.attrs.get("unidirectional") and (q.shape[2].free or q.shape[2].now > 1):
        scores += causal(q, k.shape[2], past)
    merge_heads(softmax(scores) @ v).output()


def _projecting(draft: Draft) -> None:
    _only(draft, 6, ("do_rotary", "past_present_share_buffer"))
    attrs, all_three, past = draft.node.attrs, given(draft) @ given(draft, 1) + optional(draft, 2), optional(draft, 4)
    widths = attrs.get("qkv_hidden_sizes") or [all_three.shape[2].now // 3] * 3
    q, k, v = (
        split_heads(all_three.narrow(2, start, width), attrs.get("num_heads", 0))
        for start, width in zip(accumulate(widths, initial=0), widths, strict=False)
    )
    if past:
        k, v = cached(past.take(0, 0), k), cached(past.take(0, 1), v)
    if draft.is_used(1):
        concat([k.unsqueeze(0), v.unsqueeze(0)], 0).output(1)
    _attend(q, k, v, past.shape[3] if past else ZERO, optional(draft, 3), optional(draft, 5))


def _multi_head(draft: Draft) -> None:
    _only(draft, 8)
    operands, bias, start = [given(draft, index) for index in range(3)], optional(draft, 3), ZERO
    for index, x in enumerate(operands):
        if bias and x.rank == 3:  # keys that come in heads have theirs already
            operands[index] = x + bias.narrow(0, start, x.shape[2])
            start += x.shape[2]
    q, k, v = (split_heads(x, draft.node.attrs.get("num_heads", 0)) for x in operands)
    _attend(q, *_with_cache(draft, k, v, 6), optional(draft, 4), optional(draft, 5))


def _grouped(draft: Draft) -> None:
    """Each sequence of the batch has its own length, so where its new keys go in the cache is data."""
    _only(draft, 11, ("smooth_softmax", "qk_output"))
    attrs = draft.node.attrs
    heads, groups = attrs.get("num_heads", 0), attrs.get("kv_num_heads", 0)
    if draft.node.input(1):
        q, k, v = (split_heads(given(draft, index), count) for index, count in enumerate((heads, groups, groups)))
    else:
        packed = split_heads(given(draft), heads + 2 * groups)
        q, k, v = (packed.narrow(1, *part) for part in ((0, heads), (heads, groups), (heads + groups, groups)))
    batch, _, length, _ = q.shape
    last = given(draft, 5).cast("int64").reshape(batch, 1)
    first = last - (number(draft, length) - 1)
    first = first.where(first > 0, 0)  # a prompt is padded at its end
    positions = first + arange(draft, length).unsqueeze(0)
    if attrs.get("do_rotary"):
        cos, sin = (given(draft, index).take(0, optional(draft, 9) or positions).unsqueeze(1) for index in (7, 8))
        q, k = (rotated(x, cos, sin, attrs.get("rotary_interleaved", 0)) for x in (q, k))
    past = optional(draft, 3)
    total = draft.samples.items(draft.node.inputs[6] or draft.node.outputs[0])[0]
    if past and min((total - past.shape[2]).samples) < 0:
        raise DeclinedError("its cache is a buffer longer than the sequence")
    slots = arange(draft, total).reshape(1, 1, total, 1)
    placing = slots.apply("Equal", positions.reshape(batch, 1, 1, length)).cast(q.dtype)
    k, v = placing @ k, placing @ v
    if past:
        kept = (first.reshape(batch, 1, 1, 1) > slots).cast(q.dtype)
        k, v = (
            new + concat([given(draft, i), new.narrow(2, past.shape[2], total - past.shape[2])], 2) * kept
            for i, new in ((3, k), (4, v))
        )
    k.output(1)
    v.output(2)
    keys, queries = slots.reshape(1, 1, 1, total), positions.reshape(batch, 1, length, 1)
    hidden = (keys > queries) | (keys > last.reshape(batch, 1, 1, 1))
    if (window := attrs.get("local_window_size", -1)) > 0:
        hidden |= ~(keys > queries - window)
    scores = capped(scores_of(q, k)) + optional(draft, 10)
    merge_heads(grouped_product(masked_softmax(scores, additive(~hidden, q.dtype), two_valued=True), v)).output()


_FORMS: dict[str, Callable[[Draft], None]] = {
    "Attention": _standard,
    "com.microsoft.Attention": _projecting,
    "com.microsoft.MultiHeadAttention": _multi_head,
    "com.microsoft.GroupQueryAttention": _grouped,
}


def _write(draft: Draft) -> None:
    _FORMS[qualified_type(draft.node)](draft)
    draft.exact = False


REWRITE = Rewrite("plain-attention", "Write it as two products around a Softmax.", _FORMS.keys(), _write)
