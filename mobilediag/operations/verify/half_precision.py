"""Each tensor's range on the inputs, and the nodes where half precision would stop holding it."""

import numpy as np

from mobilediag.base.progress import Progress
from mobilediag.ir.half import HALF_MAX, HALF_MAX_EXACT_INTEGER, HALF_OVERFLOW
from mobilediag.ir.source import Node, Value
from mobilediag.operations.prepared import PreparedModel
from mobilediag.run_results import Problem, TensorRange
from mobilediag.runtime.runs import Array

_MASK_FILL = -1e8
_HIGH_PRECISION = "or run the model with Precision_High."


def check_half_precision(prepared: PreparedModel, progress: Progress) -> tuple[list[TensorRange], list[Problem]]:
    ranges = {name: _range(name, "", array) for name, array in prepared.feeds.items() if array.dtype.kind == "f"}
    for group in prepared.computed_values():
        progress(f"Measuring ranges up to {group[-1].name}")
        floats = [value for value in group if value.dtype.startswith("float") or not value.dtype]
        arrays = prepared.reference(prepared.feeds, [value.name for value in floats])
        for value in floats:
            array = arrays[value.name]
            if value.producer and isinstance(array, np.ndarray) and array.dtype.kind == "f":
                ranges[value.name] = _range(value.name, value.producer.name, array)
    graph = prepared.source.graph
    # An input is first held in half precision by the node that reads it.
    made = [(value.consumers[0], value) for value in graph.inputs if value.consumers]
    made += [(node, value) for node in graph.nodes for value in node.outputs]
    measured = [(node, value, ranges[value.name]) for node, value in made if value.name in ranges]
    overflows = [(node, value, span) for node, value, span in measured if span.overflows]
    masks, too_large = _mask_fills(overflows), {value for _, value, _ in overflows}
    first = {
        "overflow": next((item for item in overflows if item[1] not in masks), None),
        "integers": next((item for item in measured if item[2].loses_integers), None),
        "mask": next((item for item in overflows if item[1] in masks and too_large.isdisjoint(item[0].inputs)), None),
    }
    return list(ranges.values()), [_problem(prepared, kind, item[0], item[2]) for kind, item in first.items() if item]


def _range(name: str, node: str, array: Array) -> TensorRange:
    finite = array[np.isfinite(array)]
    if not finite.size:
        return TensorRange(name, node, None, None, False, False)
    low, high = float(finite.min()), float(finite.max())
    largest = max(-low, high)
    loses_integers = (
        HALF_MAX_EXACT_INTEGER < largest < HALF_OVERFLOW
        and np.array_equal(finite, np.rint(finite))
        and not np.array_equal(finite, finite.astype(np.float16))
    )
    return TensorRange(name, node, low, high, largest >= HALF_OVERFLOW, loses_integers)


def _mask_fills(overflows: list[tuple[Node, Value, TensorRange]]) -> set[Value]:
    """Tensors that hold a hugely negative value only on their way into a Softmax, where -inf does as well."""
    masks: set[Value] = set()
    for node, value, span in reversed(overflows):
        assert span.min is not None and span.max is not None
        users = [user for user in value.consumers if user.live and user.op_type != "Shape"]
        absorbed = all(user.op_type == "Softmax" or not masks.isdisjoint(user.outputs) for user in users)
        # A product is not safe: where the mask is 0, infinity gives NaN.
        if users and absorbed and span.min <= _MASK_FILL and span.max < HALF_OVERFLOW and node.op_type != "Mul":
            masks.add(value)
    return masks


def _problem(prepared: PreparedModel, kind: str, node: Node, span: TensorRange) -> Problem:
    assert span.min is not None and span.max is not None
    peak = max(span.min, span.max, key=abs)
    place, nodes = prepared.analysis.place(node), (node.name,)
    if kind == "integers":
        message = f"{span.name!r} holds whole numbers up to {peak:,.0f}; half precision rounds those past 2,048"
        advice = f"Keep these values in an integer type, {_HIGH_PRECISION}"
        return Problem("fp16-integers", message, place, advice, nodes=nodes)
    message = f"{span.name!r} reaches {peak:.4g}; half precision ends at {HALF_MAX:,}"
    if kind == "mask":
        advice = "This is a mask for a Softmax, so it gives NaN only in a fully masked row. Fill with -10000 instead."
        return Problem("fp16-overflow", message, place, advice, "warning", nodes)
    remedy = "If this is a mask, fill with -10000" if peak <= _MASK_FILL else "Scale the values down before this node"
    return Problem("fp16-overflow", message, place, f"{remedy}, {_HIGH_PRECISION}", nodes=nodes)
