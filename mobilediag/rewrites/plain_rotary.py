"""RotaryEmbedding, ONNX's and onnxruntime's, as slices and products."""

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Size
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import arange, given, optional
from mobilediag.rewrites.parts.rotary import rotated

_TWO = Size((2,))


def _write(draft: Draft) -> None:
    x, attrs, contrib = given(draft), draft.node.attrs, bool(draft.node.domain)
    if attrs.get("is_packed_batching") or attrs.get("scale", 1) != 1:
        raise DeclinedError("its batch is packed or its angles are scaled")
    positions = optional(draft, 1 if contrib else 3)
    tables = [given(draft, index + contrib) for index in (1, 2)]
    heads = x
    if x.rank == 3:
        count = Size((attrs["num_heads"],)) if attrs.get("num_heads") else x.shape[2] // (tables[0].shape[-1] * _TWO)
        heads = x.reshape(*x.shape[:2], count, x.shape[2] // count)
    if positions and positions.rank < 2:  # the first position alone
        positions = arange(draft, x.shape[-2]).unsqueeze(0) + positions.reshape(ONE, ONE)
    half = Size((attrs.get("rotary_embedding_dim") or heads.shape[3].now,)) // _TWO
    cos, sin = (
        (table.take(0, positions) if positions else table).narrow(-1, 0, min(half.now, table.shape[-1].now))
        .unsqueeze(2 if x.rank == 3 else 1)
        for table in tables
    )  # fmt: skip
    rotated(heads, cos, sin, attrs.get("interleaved", 0)).reshape(*x.shape).output()
    draft.exact = False


REWRITE = Rewrite(
    "plain-rotary",
    "Rotate the halves of each head with plain products.",
    {"RotaryEmbedding", "com.microsoft.RotaryEmbedding"},
    _write,
)
