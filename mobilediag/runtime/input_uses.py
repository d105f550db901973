"""What a graph does with each input, as far as that limits the values it may hold."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from mobilediag.ir.graph import Graph, Op, Tensor
from mobilediag.ir.ops import OpClass, mnn_ops, onnx_ops
from mobilediag.ir.sizes import Shape
from mobilediag.ir.source import Node, SourceGraph, Value

Operand = Value | Tensor

# Ops whose output holds their first input's values, in ONNX's names and MNN's.
_MOVING = (
    OpClass.RESHAPE,
    OpClass.CAST,
    OpClass.LAYOUT,
    OpClass.TRANSPOSE,
    OpClass.REPEAT,
    OpClass.SLICE,
    OpClass.SPLIT,
    OpClass.GATHER,
    OpClass.PAD,
)
_MOVERS = onnx_ops(*_MOVING) | mnn_ops(*_MOVING)
_MIXERS = frozenset({"Concat", "Where", "Select", "Min", "Max", "Clip"})
_ARITHMETIC = frozenset({"Add", "Sub", "Mul", "BinaryOp"})
_NEED_POSITIVE = {"Log": 0, "Sqrt": 0, "Reciprocal": 0, "Div": 1, "Mod": 1, "LOG": 0, "SQRT": 0, "RSQRT": 0}
_SCALINGS = frozenset({"Add", "Sub", "Mul", "Div", "BatchNormalization"})
_RESAMPLERS = frozenset({"Resize", "Upsample", "AveragePool", "MaxPool", "Concat", "Clip"})
_LENGTH_INPUTS = {"LSTM": 4, "GRU": 4, "RNN": 4, "ReverseSequence": 1}


@dataclass
class Uses:
    table_size: int | None = None  # the smallest axis that it indexes
    length: int | None = None  # the sequence whose length it gives
    positive: bool = False  # it meets a logarithm, a root or a division
    span: tuple[float, float] | None = None  # the range that the graph's own normalisation expects


class _Reader(NamedTuple):
    type: str
    inputs: Sequence[Operand | None]
    outputs: Sequence[Operand]
    axis: int


def input_uses(graph: SourceGraph | Graph) -> dict[str, Uses]:
    readers: dict[Operand | None, list[_Reader]] = defaultdict(list)
    for reader in _readers(graph):
        for operand in dict.fromkeys(reader.inputs):
            readers[operand].append(reader)
    inputs: Sequence[Operand] = graph.inputs
    uses = {operand.name: _follow(operand, readers.__getitem__) for operand in inputs}
    if isinstance(graph, SourceGraph):
        for value in graph.inputs:
            uses[value.name].span = _expected_span(value)
    return uses


def _expected_span(start: Value) -> tuple[float, float] | None:
    """Read from the constants that first scale or shift the input: `x / 255` expects 0 to 255."""
    pending, seen = [start], {start}
    while pending:
        value = pending.pop()
        for node in value.consumers:
            if node.op_type in _SCALINGS and (span := _span_of(node, value)):
                return span
            if node.op_type in _MOVERS | _RESAMPLERS and (node.inputs[0] is value or node.op_type == "Concat"):
                pending += [output for output in node.outputs if output not in seen]
                seen.update(node.outputs)
    return None


def _span_of(node: Node, value: Value) -> tuple[float, float] | None:
    first = node.inputs[0] is value
    other = node.input(3 if node.op_type == "BatchNormalization" else int(first))
    if other is None or other.shape is None or not 0 < prod(other.shape) <= 4 or (data := other.data) is None:
        return None
    low, high = float(data.min()), float(data.max())
    if node.op_type == "Mul" and low == high == 255:
        return 0, 1
    if node.op_type == "Mul" and low > 0:
        low, high = 1 / high, 1 / low
    elif node.op_type == "Add":
        low, high = -high, -low
    elif not first:
        return None
    if node.op_type in ("Mul", "Div"):
        return (0, 255) if 50 <= low <= high <= 256.5 else (-32768, 32767) if 32766 < low <= high < 32769 else None
    # A mean for each colour. A single 0.5 is too common to tell anything.
    return (0, 255) if 90 <= low <= high <= 135 else (0, 1) if 0.35 <= low <= high <= 0.55 and data.size == 3 else None


def _readers(graph: SourceGraph | Graph) -> Iterable[_Reader]:
    if isinstance(graph, SourceGraph):
        return (
            _Reader(n.op_type, n.inputs, n.outputs, n.attrs.get("axis", n.attrs.get("time_axis", 0)))
            for n in graph.walk()
        )
    return (_Reader(_mnn_type(op), op.inputs, op.outputs, _mnn_axis(op)) for op in graph.walk())


def _mnn_type(op: Op) -> str:
    kind = str(op.params.get("opType"))
    return kind if op.type == "UnaryOp" or (op.type, kind) == ("BinaryOp", "MOD") else op.type


def _mnn_axis(op: Op) -> int:
    if op.type not in mnn_ops(OpClass.GATHER, OpClass.GATHER_ELEMENTS):
        return 0
    given = op.inputs[2].data if len(op.inputs) > 2 else None
    return int(given.flat[0]) if given is not None and given.size else int(op.params.get("axis", 0))


def _follow(start: Operand, readers: Callable[[Operand], list[_Reader]]) -> Uses:
    uses = Uses()
    pending, seen = [(start, True)], {start}
    while pending:
        operand, unchanged = pending.pop()
        for reader in readers(operand):
            places = [index for index, other in enumerate(reader.inputs) if other is operand]
            table = reader.inputs[0].shape if reader.inputs[0] else None
            size = _indexed_size(reader, places, table) if table else None
            if size is not None:
                # After arithmetic, only the smallest indices are likely to stay in range.
                size = size if unchanged else min(size, 2)
                uses.table_size = min(size, uses.table_size or size)
            if table and _LENGTH_INPUTS.get(reader.type) in places:
                uses.length = table[reader.axis]
            uses.positive |= unchanged and _NEED_POSITIVE.get(reader.type) in places
            moved = (reader.type in _MOVERS and 0 in places) or reader.type in _MIXERS
            wrapped = reader.type == "MOD" and 0 in places  # the converter wraps indices into their table
            if moved or wrapped or (reader.type in _ARITHMETIC and "int" in operand.dtype):
                fresh = [output for output in reader.outputs if output not in seen]
                seen.update(fresh)
                pending += [(output, wrapped or (unchanged and moved)) for output in fresh]
    return uses


def _indexed_size(reader: _Reader, places: list[int], table: Shape) -> int | None:
    if reader.type in ("RoiAlign", "ROIAlign") and 2 in places:
        return table[0]
    if 1 not in places or not -len(table) <= reader.axis < len(table):
        return None
    if reader.type in ("Gather", "GatherV2", "GatherElements", "Scatter", "ScatterElements"):
        return table[reader.axis]
    indices = reader.inputs[1]
    if reader.type in ("GatherND", "ScatterND") and indices and indices.shape:
        return min(table[: indices.shape[-1]], default=None)
    return None
