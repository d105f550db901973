"""A Transpose that shuffles pixels, as DepthToSpace or SpaceToDepth."""

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, product
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.parts.transposes import permutation, simplified

# Merged forms, with and without a leading axis: [n,b,b,h,w] to [n,h,b,w,b], and back.
_SHUFFLES = ((0, 3, 1, 4, 2), (2, 0, 3, 1))
_UNSHUFFLES = ((0, 2, 4, 1, 3), (1, 3, 0, 2))
_CRD_OPSET = 11


def _write(draft: Draft, whole_batch: bool) -> None:
    """`whole_batch` keeps the input's first axis as the batch, which is what convolutions on either side have."""
    x, order = draft.operand(), permutation(draft)
    sizes, goal = simplified(x.shape, order)
    if goal not in (*_SHUFFLES, *_UNSHUFFLES) or draft.node.outputs[0].dtype != "float32":
        raise DeclinedError("it is no pixel shuffle")
    lead, *rest = sizes if len(sizes) == 5 else (ONE, *sizes)
    side, other, height, width = rest if goal in _SHUFFLES else (rest[1], rest[3], rest[0], rest[2])
    if side != other or side.free:
        raise DeclinedError("its blocks are not square")
    attrs: dict[str, int | str] = {"blocksize": side.now}
    if goal in _UNSHUFFLES:
        op_type, wide = "SpaceToDepth", (lead, ONE, height * side, width * side)
        result = draft.add(op_type, [x.reshaped(wide)], (lead, side * side, height, width), attrs)
    else:
        op_type, batch, channels = "DepthToSpace", lead, ONE
        if draft.node.opset >= _CRD_OPSET:
            ends = [end for end in range(1, len(x.shape)) if whole_batch and product(x.shape[:end]) == lead]
            batch, channels = (x.shape[0], product(x.shape[1 : ends[0]])) if ends else (ONE, lead)
            attrs["mode"] = "CRD"
        deep = x.reshaped((batch, channels * side * side, height, width))
        result = draft.add(op_type, [deep], (batch, channels, height * side, width * side), attrs)
    draft.set_output(result.reshaped([x.shape[axis] for axis in order]))
    draft.summary = f"The Transpose shuffles pixels: use {op_type}."


REWRITE = Rewrite(
    "pixel-shuffle",
    "Shuffle pixels with DepthToSpace or SpaceToDepth.",
    frozenset({"Transpose"}),
    _write,
    [(True,), (False,)],
)
