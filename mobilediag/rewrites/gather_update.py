"""A TensorScatter, which writes into a cache, as a Gather from the cache and the update side by side."""

from mobilediag.rewrites.engine.dims import product
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import arange, concat, given, number, optional


def _write(draft: Draft) -> None:
    cache, update, starts, axis = given(draft), given(draft, 1), optional(draft, 2), draft.axis(-2)
    batch, between, inner = cache.shape[0], product(cache.shape[1:axis]), product(cache.shape[axis + 1 :])
    old, new = cache.shape[axis], update.shape[axis]
    slots = arange(draft, old).reshape(1, 1, old)
    offsets = slots - starts.reshape(batch, 1, 1) if starts else slots
    if draft.node.attrs.get("mode") == "circular":
        offsets = (offsets + number(draft, old)).apply("Mod", number(draft, old))
    written = (offsets > -1) & (offsets < number(draft, new))
    source = slots + written.cast("int64") * (offsets + number(draft, old) - slots)
    rows = arange(draft, batch * between).reshape(batch, between, 1) * number(draft, old + new)
    both = concat([cache, update], axis).reshape(batch * between * (old + new), inner)
    both.take(0, rows + source).reshape(*cache.shape).output()


REWRITE = Rewrite("gather-update", "Gather each row from the cache or from the update.", {"TensorScatter"}, _write)
