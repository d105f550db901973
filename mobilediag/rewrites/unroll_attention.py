"""A LinearAttention over a fixed number of tokens, with the update of its state written out for each."""

import numpy as np

from mobilediag.rewrites.engine.dims import DeclinedError, fixed, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite, check_size
from mobilediag.rewrites.engine.tensors import Tensor, concat, given, optional

_OPS_PER_TOKEN = 16


def _by_token(packed: Tensor, heads: int, width: int) -> list[Tensor]:
    """For each token [batch x heads, vectors of the head, width]. With too few, neighbouring heads share one."""
    batch, (steps, size) = packed.shape[0], settled(packed.shape[1:])
    count = size // width
    vectors = packed.reshape(batch, steps, count, width)
    if count < heads:
        vectors, count = vectors.take(2, np.arange(heads) * count // heads), heads
    rows = batch * fixed(heads)[0]
    return [vectors.narrow(1, step, 1).reshape(rows, count // heads, width) for step in range(steps)]


def _write(draft: Draft) -> None:
    query, key, value, attrs = given(draft), given(draft, 1), given(draft, 2), draft.node.attrs
    if attrs.get("state_window"):
        raise DeclinedError("it keeps a window of states")
    batch, heads = query.shape[0], attrs.get("v_num_heads") or attrs["kv_num_heads"]
    steps, query_size, value_size = settled([*query.shape[1:], value.shape[2]])
    if not steps:
        raise DeclinedError("it has no tokens")
    check_size(steps * _OPS_PER_TOKEN)
    depth, width, rule = (
        query_size // attrs["q_num_heads"],
        value_size // heads,
        attrs.get("update_rule", "gated_delta"),
    )
    queries = _by_token(query.cast("float32"), heads, depth)
    keys, values = _by_token(key.cast("float32"), heads, depth), _by_token(value.cast("float32"), heads, width)
    decays, rates = list[Tensor](), list[Tensor]()
    if "gated" in rule:
        decay = given(draft, 4).cast("float32")
        decays = _by_token(decay.apply("Exp"), heads, settled(decay.shape[2:])[0] // heads)
    if "delta" in rule:
        rates = _by_token(given(draft, 5).cast("float32"), heads, 1)
    past, shape = optional(draft, 3), (keys[0].shape[0], depth, width)
    state = past.cast("float32").reshape(*shape) if past else keys[0].like(0).expand(*shape)
    outputs, states = [], []
    for step, (asked, written, update) in enumerate(zip(queries, keys, values, strict=True)):
        if decays:
            state *= _column(decays[step])
        if rates:
            update = (update - written @ state) * rates[step]
        state += _column(written) * update
        outputs.append((asked @ state).reshape(batch, 1, heads * asked.shape[1].now * width))
        states.append(state)
    (concat(outputs, 1) * (attrs.get("scale") or depth**-0.5)).output()
    state.reshape(batch, heads, depth, width).output(1)
    if draft.is_used(2):
        concat([each.reshape(batch, 1, heads, depth, width) for each in states], 1).output(2)
    draft.exact = False


def _column(row: Tensor) -> Tensor:
    return row.reshape(row.shape[0], row.shape[2], 1)


REWRITE = Rewrite(
    "unroll-attention",
    "Write the update of its state out for each token.",
    {"LinearAttention", "com.microsoft.LinearAttention"},
    _write,
)
