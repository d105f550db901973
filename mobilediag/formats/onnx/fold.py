"""Constant folding on demand: only the values that some shape or check asks for are ever computed."""

import operator
from collections.abc import Callable
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mobilediag.base.limits import MAX_FOLDED_BYTES, MAX_FOLDED_ELEMENTS
from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.tensors import NUMPY_DTYPES, TensorStore
from mobilediag.ir.ops import OpClass, onnx_ops
from mobilediag.ir.source import Node, Value

Array = NDArray[Any]
SHAPE_READERS = onnx_ops(OpClass.SHAPE)


def ints(node: Node, attribute: str, index: int) -> list[int] | None:
    """A list that older opsets give as an attribute and newer ones as an input. None if absent or unknown."""
    if attribute in node.attrs:
        return [int(number) for number in np.ravel(node.attrs[attribute])]
    value = node.input(index)
    data = value.data if value else None
    return None if data is None else [int(number) for number in data.ravel().tolist()]


def scalar(value: Value | None) -> int | None:
    data = value.data if value else None
    return int(data.item()) if data is not None and data.size == 1 else None


def slice_ranges(node: Node) -> list[range] | None:
    """The indices that a Slice takes along each axis of its input. None unless all its bounds are known."""
    source = node.inputs[0]
    starts, ends = ints(node, "starts", 1), ints(node, "ends", 2)
    if source is None or source.shape is None or starts is None or ends is None:
        return None
    axes = ints(node, "axes", 3) if node.input(3) or "axes" in node.attrs else list(range(len(starts)))
    steps = ints(node, "steps", 4) if node.input(4) else [1] * len(starts)
    if axes is None or steps is None:
        return None
    ranges = [range(size) for size in source.shape]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=False):
        # Going backwards, ONNX clamps a start before the axis to its first element, where Python takes nothing.
        ranges[axis] = ranges[axis][max(start, -source.shape[axis]) : end : step]
    return ranges


def _slice(node: Node, data: Array, *_: Array) -> Array:
    ranges = slice_ranges(node) or []
    return data[tuple(slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in ranges)]


def divide(left: Array, right: Array) -> Array:
    """Division as ONNX and MNN do it: integers round towards zero."""
    quotient: Array = left / right if left.dtype.kind == "f" else (left - np.fmod(left, right)) // right
    return quotient


def _reduction(function: Callable[..., Array]) -> Callable[..., Array]:
    def fold(node: Node, data: Array, *_: Array) -> Array:
        axes = ints(node, "axes", 1)
        if not axes and node.attrs.get("noop_with_empty_axes"):
            return data
        return function(data, axis=tuple(axes) if axes else None)

    return fold


def _scatter(node: Node, data: Array, indices: Array, updates: Array) -> Array:
    if node.attrs.get("reduction", "none") != "none":
        return np.asarray(reference_outputs(node, [data, indices, updates])[0])
    result = data.copy()
    result[tuple(np.moveaxis(indices, -1, 0))] = updates
    return result


def _triangle(node: Node, data: Array, diagonal: Array | None = None) -> Array:
    return (np.triu if node.attrs.get("upper", 1) else np.tril)(data, 0 if diagonal is None else diagonal.item())


def _plain(function: Callable[..., Any]) -> Callable[..., Array]:
    return lambda _, *inputs: function(*inputs)


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Div": divide, "Pow": np.float_power,
    "Neg": operator.neg, "Abs": np.abs, "Floor": np.floor, "Ceil": np.ceil, "Round": np.rint, "Sqrt": np.sqrt,
    "Sign": np.sign, "Reciprocal": np.reciprocal, "Exp": np.exp, "Log": np.log, "Sin": np.sin, "Cos": np.cos,
    "Equal": operator.eq, "Less": operator.lt, "Greater": operator.gt, "LessOrEqual": operator.le,
    "GreaterOrEqual": operator.ge, "Not": np.logical_not, "And": np.logical_and, "Or": np.logical_or,
    "Xor": np.logical_xor, "Where": np.where,
    "Min": lambda *inputs: reduce(np.minimum, inputs), "Max": lambda *inputs: reduce(np.maximum, inputs),
}  # fmt: skip
# These need no arithmetic: the result is cast and reshaped to the inferred output in any case.
_SAME_ELEMENTS = onnx_ops(OpClass.RESHAPE, OpClass.CAST)

# The shape arithmetic, masks and grids of real exports. Anything else goes to onnx.reference, which is slow to import.
_FOLDS: dict[str, Callable[..., Any]] = {
    **{name: _plain(function) for name, function in _ELEMENTWISE.items()},
    **dict.fromkeys(_SAME_ELEMENTS, lambda _, data, *rest: data),
    "Concat": lambda node, *inputs: np.concatenate(inputs, node.attrs["axis"]),
    "Gather": lambda node, data, indices: np.take(data, indices, node.attrs.get("axis", 0)),
    "Transpose": lambda node, data: np.transpose(data, node.attrs.get("perm")),
    "Expand": lambda node, data, _: np.broadcast_to(data, node.outputs[0].shape),
    "Tile": lambda _, data, repeats: np.tile(data, repeats),
    "Mod": lambda node, left, right: (np.fmod if node.attrs.get("fmod") else np.mod)(left, right),
    "Range": lambda node, start, _, step: start + step * np.arange(node.outputs[0].shape[0]),
    "Slice": _slice,
    "ScatterND": _scatter,
    "Trilu": _triangle,
    "ReduceProd": _reduction(np.prod),
    "ReduceSum": _reduction(np.sum),
    "ReduceMin": _reduction(np.min),
    "ReduceMax": _reduction(np.max),
}


class Folder:
    """Computes the constants of one model, each at most once."""

    def __init__(self, store: TensorStore) -> None:
        self._store = store
        self._results: dict[Value, Array | None] = {}
        self._bytes_left = MAX_FOLDED_BYTES

    def supply(self, value: Value, data: Array | None) -> None:
        value.evaluate = self
        self._results[value] = data

    def __call__(self, wanted: Value) -> Array | None:
        results = self._results
        if wanted in results:
            return results[wanted]
        pending = [wanted]  # a stack of our own, since chains outgrow Python's
        while pending:
            value = pending[-1]
            if value in results:
                pending.pop()
            elif not self._affordable(value):
                results[value] = None
            elif value.stored is not None:
                self._bytes_left -= 8 * prod(value.shape or ())
                results[value] = self._store.array(value.stored)
            elif missing := [operand for operand in _operands(value) if operand not in results]:
                pending += missing
            else:
                self._compute(value)
        return results[wanted]

    def _affordable(self, value: Value) -> bool:
        if not value.constant or value.shape is None or value.dtype not in NUMPY_DTYPES:
            return False
        return prod(value.shape) <= min(MAX_FOLDED_ELEMENTS, self._bytes_left // 8)

    def _compute(self, value: Value) -> None:
        self._results[value] = None
        self._bytes_left -= 8 * prod(value.shape or ())
        node = value.producer
        if node is not None and all(self._results[operand] is not None for operand in _operands(value)):
            try:
                with np.errstate(all="ignore"):
                    result = np.asarray(self._run(node, value))
                    self._results[value] = result.astype(value.dtype, copy=False).reshape(value.shape or ())
            except Exception:  # a malformed node can fail in any way; its value is then unknown, and reported so
                return

    def _run(self, node: Node, value: Value) -> Any:
        if node.op_type in SHAPE_READERS:
            shape = (node.inputs[0] and node.inputs[0].shape) or ()
            return prod(shape) if node.op_type == "Size" else shape[node.attrs.get("start") : node.attrs.get("end")]
        if node.op_type == "ConstantOfShape":
            fill = self._store.array(node.attrs["value"]) if "value" in node.attrs else np.zeros(1)
            return np.broadcast_to(np.ravel(fill if fill is not None else [])[0], value.shape or ())
        inputs = [self._results[operand] if operand else None for operand in node.inputs]
        if node.op_type == "Split":
            axis, before = node.attrs.get("axis", 0), node.outputs[: node.outputs.index(value) + 1]
            sizes = [(output.shape or ())[axis] for output in before]
            return np.take(np.asarray(inputs[0]), range(sum(sizes[:-1]), sum(sizes)), axis)
        if node.op_type in _FOLDS:
            return _FOLDS[node.op_type](node, *inputs)
        return reference_outputs(node, inputs)[node.outputs.index(value)]


def _operands(value: Value) -> list[Value]:
    node = value.producer
    if node is None or node.op_type in SHAPE_READERS:
        return []
    return [operand for operand in node.inputs if operand is not None]


def reference_outputs(node: Node, inputs: list[Array | None]) -> list[Any]:
    from onnx.reference import ReferenceEvaluator

    feeds = {name: data for name, data in zip(node.proto.input, inputs, strict=True) if data is not None}
    # A one-node graph, since a bare node is evaluated at the newest opset.
    graph = pb.GraphProto(
        node=[node.proto],
        input=[pb.ValueInfoProto(name=name) for name in feeds],
        output=[pb.ValueInfoProto(name=name) for name in node.proto.output],
    )
    return list(ReferenceEvaluator(graph, opsets={"": node.opset}).run(None, feeds))
