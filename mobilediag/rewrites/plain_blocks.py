"""A SpaceToDepth as a Transpose, whose regions MNN merges correctly."""

from mobilediag.ir.source import Node
from mobilediag.rewrites.engine.dims import fixed
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.parts.transposes import transposed


def block_order(node: Node) -> tuple[int, ...]:
    """How it permutes the batch, the channels, and the rows and the columns, each split by the block size."""
    return (0, 1, 3, 5, 2, 4) if node.attrs.get("mode") == "CRD" else (0, 3, 5, 1, 2, 4)


def _write(draft: Draft) -> None:
    x, (side,) = draft.operand(), fixed(draft.node.attrs["blocksize"])
    batch, channels, height, width = x.shape
    blocks = x.reshaped((batch, channels, height // side, side, width // side, side))
    moved = transposed(draft, blocks, block_order(draft.node))
    draft.set_output(moved.reshaped((batch, side * side * channels, height // side, width // side)))


REWRITE = Rewrite(
    "plain-blocks", "Write it as a Reshape, a Transpose and a Reshape.", frozenset({"SpaceToDepth"}), _write
)
