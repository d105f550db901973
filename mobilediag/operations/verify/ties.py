"""TopK, ArgMax and ArgMin may pick different ones among equal values, and everything after them then differs."""

import numpy as np

from mobilediag.ir.ops import OpClass, onnx_ops
from mobilediag.ir.source import Node, Value
from mobilediag.operations.prepared import PreparedModel
from mobilediag.runtime.runs import Array

_KEEP_PICKS = onnx_ops(OpClass.RESHAPE, OpClass.CAST)
_EQUAL = 1e-6  # the last bits; a wider gap counts only if simulated rounding closes it


def index_output(node: Node) -> str:
    """The output that holds the node's picks; empty for any other node, and for one that asks for a tie's last."""
    if node.op_type == "TopK":
        return node.outputs[-1].name
    picks = node.op_type in ("ArgMax", "ArgMin") and not node.attrs.get("select_last_index")
    return node.outputs[0].name if picks else ""


def _picker_of(output: Value) -> tuple[Node, Value] | None:
    """The node whose picks a model's output holds, in the same order, and its own tensor of them."""
    while output.producer and output.producer.op_type in _KEEP_PICKS and output.producer.inputs[0]:
        output = output.producer.inputs[0]
    return (output.producer, output) if output.producer and index_output(output.producer) == output.name else None


def only_ties_differ(node: Node, scores: Array, expected: Array, actual: Array) -> bool:
    if expected.shape != actual.shape:
        return False
    axis = node.attrs.get("axis", -1 if node.op_type == "TopK" else 0)
    if expected.ndim < scores.ndim:
        expected, actual = np.expand_dims(expected, axis), np.expand_dims(actual, axis)
    in_range = ((actual >= 0) & (actual < scores.shape[axis])).all()
    if not in_range or (np.diff(np.sort(actual, axis), axis=axis) == 0).any():
        return False
    picked = [np.take_along_axis(scores, indices, axis) for indices in (expected, actual)]
    if not node.attrs.get("sorted", 1):
        picked = [np.sort(values, axis) for values in picked]
    return bool(np.isclose(picked[0], picked[1], _EQUAL, 0, equal_nan=True).all())


def holds_other_ties(prepared: PreparedModel, name: str, actual: Array) -> bool:
    """Whether this output is a node's picks, and MNN's are of values equal to onnxruntime's."""
    found = _picker_of(next(value for value in prepared.source.graph.outputs if value.name == name))
    if not found:
        return False
    node, picks = found
    known = prepared.reference(prepared.feeds, [node.proto.input[0], picks.name])
    expected = known[picks.name]
    if actual.size != expected.size or not np.array_equal(actual, np.rint(actual)):
        return False
    return only_ties_differ(node, known[node.proto.input[0]], expected, actual.reshape(expected.shape).astype(np.int64))
