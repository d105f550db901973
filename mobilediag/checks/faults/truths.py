"""MNN's cast to bool keeps a whole number as it is, and these are the nodes that then meet it."""

from collections.abc import Iterator

from mobilediag.ir.ops import OpClass, onnx_ops
from mobilediag.ir.source import Node, Value

CASTS = onnx_ops(OpClass.CAST)
# These hand a true value on as it is, or as another that is not 0.
_KEEP_TRUTH = onnx_ops(
    OpClass.RESHAPE, OpClass.TRANSPOSE, OpClass.REPEAT, OpClass.SLICE, OpClass.SPLIT, OpClass.GATHER, OpClass.CONCAT
) | {"And"}
_MOST_TENSORS = 64


def truth_readers(truth: Value) -> Iterator[tuple[Node, Value]]:
    """Each node that does more with the bool than hand it on, with the tensor in which it arrives."""
    reached = [truth]
    for value in reached:
        for reader in value.consumers:
            stays_bool = reader.op_type in CASTS and reader.outputs[0].dtype == "bool"
            if reader.op_type not in _KEEP_TRUTH and not stays_bool:
                yield reader, value
            elif len(reached) < _MOST_TENSORS:
                reached += reader.outputs
