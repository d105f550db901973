"""A Transpose of high rank as a few moves of about three axes each."""

from mobilediag.ir.ops import OpClass, onnx_ops
from mobilediag.rewrites.engine.dims import Dims, fixed
from mobilediag.rewrites.engine.draft import BUDGETS, Draft, Rewrite, View
from mobilediag.rewrites.parts.transposes import (
    Order,
    permutation,
    transposed,
)
from mobilediag.rewrites.plain_blocks import block_order


def _as_transpose(draft: Draft) -> tuple[View, Order, Dims]:
    """The node's input, the permutation that the node applies to it, and the node's output shape."""
    x, node = draft.operand(), draft.node
    if node.op_type == "Transpose":
        order = permutation(draft)
        return x, order, tuple(x.shape[axis] for axis in order)
    (batch, depth, height, width), (side,) = x.shape, fixed(node.attrs["blocksize"])
    if node.op_type == "SpaceToDepth":
        height, width = height // side, width // side
        split = (batch, depth, height, side, width, side)
        return x.reshaped(split), block_order(node), (batch, depth * side * side, height, width)
    depth //= side * side
    output = (batch, depth, height * side, width * side)
    if node.attrs.get("mode") == "CRD":
        return x.reshaped((batch, depth, side, side, height, width)), (0, 1, 4, 2, 5, 3), output
    return x.reshaped((batch, side, side, depth, height, width)), (0, 3, 4, 1, 5, 2), output


def _write(draft: Draft, budget: int, merge: bool) -> None:
    x, order, output = _as_transpose(draft)
    draft.set_output(transposed(draft, x, order, budget, merge).reshaped(output))
    count, op_type = sum(op.op_type == "Transpose" for op in draft.ops), draft.node.op_type
    draft.summary = {
        0: f"Replace the {op_type} with a Reshape: it moves only axes of size 1.",
        1: f"Merge the axes that the {op_type} keeps together first.",
    }.get(count, f"Replace the {op_type} with {count} Transposes, each of few axes.")


_VARIANTS = [(budget, merge) for merge in (True, False) for budget in BUDGETS]
REWRITE = Rewrite(
    "split-transpose",
    "Transpose in steps of about three axes.",
    onnx_ops(OpClass.TRANSPOSE, OpClass.BLOCK_SHUFFLE),
    _write,
    _VARIANTS,
)
