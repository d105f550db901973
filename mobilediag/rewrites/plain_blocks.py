"""A SpaceToDepth as a Transpose, whose regions MNN merges correctly."""

from mobilediag.rewrites.engine.dims import fixed
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.transposes import transposed


def _write(draft: Draft) -> None:
    x, (side,) = draft.operand(), fixed(draft.node.attrs["blocksize"])
    batch, channels, height, width = x.shape
    blocks = x.reshaped((batch, channels, height // side, side, width // side, side))
    moved = transposed(draft, blocks, (0, 3, 5, 1, 2, 4))
    draft.set_output(moved.reshaped((batch, side * side * channels, height // side, width // side)))


REWRITE = Rewrite(
    "plain-blocks", "Write it as a Reshape, a Transpose and a Reshape.", frozenset({"SpaceToDepth"}), _write
)
