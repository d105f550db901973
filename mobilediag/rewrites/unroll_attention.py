"""A LinearAttention over a fixed number of tokens, with the update of its state written out for each."""

import numpy as np

from mobilediag.rewrites.engine.dims import DeclinedError, fixed, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite, check_size
from mobilediag.rewrites.engine.tensors import Tensor, given, optional
from mobilediag.rewrites.parts.steps import Index, Runner, unrolled

_OPS_PER_TOKEN = 16


def _by_token(packed: Tensor, heads: int, width: int) -> Tensor:
    """[tokens, batch x heads, vectors of the head, width]. With too few, neighbouring heads share one."""
    batch, steps, size = packed.shape
    count = settled([size])[0] // width
    vectors = packed.cast("float32").swap(0, 1).reshape(steps, batch, count, width)
    if count < heads:
        vectors, count = vectors.take(2, np.arange(heads) * count // heads), heads
    return vectors.reshape(steps, batch * fixed(heads)[0], count // heads, width)


def write_steps(draft: Draft, run: Runner) -> None:
    query, key, value, attrs = given(draft), given(draft, 1), given(draft, 2), draft.node.attrs
    if attrs.get("state_window"):
        raise DeclinedError("it keeps a window of states")
    (batch, steps, _), heads = query.shape, attrs.get("v_num_heads") or attrs["kv_num_heads"]
    query_size, value_size = settled([query.shape[2], value.shape[2]])
    depth, width = query_size // attrs["q_num_heads"], value_size // heads
    queries, keys, values = _by_token(query, heads, depth), _by_token(key, heads, depth), _by_token(value, heads, width)
    rule, decays = attrs.get("update_rule", "gated_delta"), None
    if "gated" in rule:
        decay = given(draft, 4).cast("float32")
        decays = _by_token(decay.apply("Exp"), heads, settled(decay.shape[2:])[0] // heads)
    rates = _by_token(given(draft, 5), heads, 1) if "delta" in rule else None

    def step(at: Index, states: list[Tensor]) -> list[Tensor]:
        (state,), written, update = states, keys.take(0, at), values.take(0, at)
        if decays:
            state *= _column(decays.take(0, at))
        if rates:
            update = (update - written @ state) * rates.take(0, at)
        state += _column(written) * update
        return [state, queries.take(0, at) @ state, *([state] if draft.is_used(2) else [])]

    past, shape = optional(draft, 3), (keys.shape[1], depth, width)
    start = past.cast("float32").reshape(*shape) if past else keys.like(0).expand(*shape)
    state, outputs, *states = run(steps, [start], step, False)
    outputs = outputs.reshape(steps, batch, heads * queries.shape[2].now * width).swap(0, 1)
    (outputs * (attrs.get("scale") or depth**-0.5)).output()
    state.reshape(batch, heads, depth, width).output(1)
    for every in states:
        every.reshape(steps, batch, heads, depth, width).swap(0, 1).output(2)
    draft.exact = False


def _column(row: Tensor) -> Tensor:
    return row.reshape(row.shape[0], row.shape[2], 1)


def _write(draft: Draft) -> None:
    check_size(given(draft).shape[1].now * _OPS_PER_TOKEN)
    write_steps(draft, unrolled)


REWRITE = Rewrite(
    "unroll-attention",
    "Write the update of its state out for each token.",
    {"LinearAttention", "com.microsoft.LinearAttention"},
    _write,
)
