"""Running sums and products along an axis."""

from mobilediag.rewrites.engine.dims import settled
from mobilediag.rewrites.engine.draft import Draft
from mobilediag.rewrites.engine.tensors import Tensor, concat, given


def scanned_axis(draft: Draft) -> int:
    return settled(draft.samples.parameter(draft.node, "", 1))[0] % given(draft).rank


def doubled(x: Tensor, axis: int, op_type: str, neutral: int) -> Tensor:
    """Combined with shifted copies of itself, each twice as far as the last, as the node's attributes ask."""
    attrs, (length,) = x.draft.node.attrs, settled([x.shape[axis]])

    def shifted(y: Tensor, by: int) -> Tensor:
        fill = y.like(neutral).expand(*y.shape[:axis], by, *y.shape[axis + 1 :])
        if by == length:
            return fill
        rest = y.narrow(axis, by if attrs.get("reverse") else 0, length - by)
        return concat([rest, fill] if attrs.get("reverse") else [fill, rest], axis)

    y = shifted(x, 1) if attrs.get("exclusive") else x
    for step in range((length - 1).bit_length()):
        y = y.apply(op_type, shifted(y, 1 << step))
    return y
