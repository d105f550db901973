"""Attention's Softmax, written so that no NaN arises: a GPU with fast math need not keep one, nor tell it."""

import numpy as np

from mobilediag.rewrites.engine.dims import DeclinedError, Size
from mobilediag.rewrites.engine.tensors import Tensor, arange, concat, number


def softmax(x: Tensor) -> Tensor:
    """Over the last axis, which every opset reads alike."""
    return x.apply("Softmax", axis=x.rank - 1)


def masked_softmax(scores: Tensor | None, mask: Tensor, two_valued: bool = False) -> Tensor:
    """Of `scores + mask`, with zeros in each row that the mask covers with -inf throughout.

    A `two_valued` mask holds only 0 and -inf. Its test holds on ARM in half precision too, where -inf becomes -65,504.
    """
    flags = (mask > (-1 if two_valued else -np.inf)).cast(mask.dtype)
    is_open = flags.reduce("Max", -1) if mask.rank else flags
    # A closed row's flags are zeros, so it takes those as its mask.
    return softmax(mask.where(is_open > is_open.apply("Neg"), flags) + scores) * is_open


def additive(allowed: Tensor, dtype: str, blocked: float = -np.inf) -> Tensor:
    """A boolean mask as one to add."""
    return Tensor(allowed.draft, allowed.view, dtype).like(0).where(allowed, blocked)


def causal(q: Tensor, keys: Size, past: Size) -> Tensor:
    """Each query sees the `past` keys and those up to its own."""
    positions = arange(q.draft, q.shape[2]) + (number(q.draft, past) if past.free or past.now else None)
    return additive(~(arange(q.draft, keys).unsqueeze(0) > positions.unsqueeze(1)), q.dtype)


def split_heads(x: Tensor, heads: int) -> Tensor:
    """From [batch, sequence, hidden] to [batch, heads, sequence, size], unless it has four axes already."""
    if x.rank == 4:
        return x
    if x.rank != 3 or heads < 1:
        raise DeclinedError("its operands are packed")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // Size((heads,))).swap(1, 2)


def merge_heads(x: Tensor) -> Tensor:
    batch, heads, length, size = x.shape
    return x.swap(1, 2).reshape(batch, length, heads * size)


def cached(past: Tensor | None, new: Tensor) -> Tensor:
    return concat([past, new], 2)


def scores_of(q: Tensor, k: Tensor) -> Tensor:
    """The scale comes first, so that half precision doesn't overflow."""
    attrs = q.draft.node.attrs
    if q.shape[3].free:
        raise DeclinedError("the size of its heads is free")
    return grouped_product(q * (attrs.get("scale") or q.shape[3].now ** -0.5), k.swap())


def capped(scores: Tensor) -> Tensor:
    cap = scores.draft.node.attrs.get("softcap")
    return (scores / cap).apply("Tanh") * cap if cap else scores


def grouped_product(many: Tensor, few: Tensor) -> Tensor:
    """Heads that share a key head become its rows, so that no cache is repeated."""
    batch, heads, rows, inner = many.shape
    groups = few.shape[1]
    return (many.reshape(batch, groups, heads // groups * rows, inner) @ few).reshape(batch, heads, rows, few.shape[3])
