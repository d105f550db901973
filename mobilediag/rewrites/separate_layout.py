"""An op that moves data, beside a flat copy. A flat tensor is never packed, so the change of layout stays apart."""

from mobilediag.ir.ops import OpClass, onnx_ops
from mobilediag.rewrites.engine.dims import DeclinedError, product
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor
from mobilediag.rewrites.parts.copies import kept_copy, operands_of, repeated, set_outputs


def _copied_flat(x: Tensor) -> Tensor:
    return kept_copy(x.reshape(product(x.shape))).reshape(*x.shape)


def _write(draft: Draft, before: bool) -> None:
    node, operands = draft.node, operands_of(draft)
    if not before and len(node.outputs) > 1:
        raise DeclinedError("")  # one copy before it is cheaper than one for each part
    moved = len(operands) if node.op_type == "Concat" else 1
    inputs = [_copied_flat(x) if x and before and index < moved else x for index, x in enumerate(operands)]
    results = repeated(draft, inputs, shapes=[draft.expected(index) for index in range(len(node.outputs))])
    set_outputs(results if before else [_copied_flat(results[0])])


_SUMMARY = "Keep it apart from the change of layout with Max(t, t) of the flattened tensor."
_MOVES = onnx_ops(OpClass.TRANSPOSE, OpClass.PAD, OpClass.CONCAT, OpClass.SLICE, OpClass.SPLIT, OpClass.REPEAT)
REWRITE = Rewrite("separate-layout", _SUMMARY, _MOVES, _write, [(True,), (False,)])
