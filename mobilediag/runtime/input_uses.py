"""What a graph does with each input, as far as that limits the values it may hold."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mobilediag.ir.graph import Graph, Op, Tensor
from mobilediag.ir.source import SourceGraph, Value
from mobilediag.sizes import Shape

Operand = Value | Tensor

# Ops whose output holds their first input's values, in ONNX's names and MNN's.
_MOVERS = frozenset(
    {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "ExpandDims", "Transpose", "Permute", "Expand"}
    | {"BroadcastTo", "Tile", "Slice", "StridedSlice", "Split", "Gather", "GatherV2", "Pad", "ConvertTensor"}
)
_MIXERS = frozenset({"Concat", "Where", "Select", "Min", "Max", "Clip"})
_ARITHMETIC = frozenset({"Add", "Sub", "Mul", "BinaryOp"})
_NEED_POSITIVE = {"Log": 0, "Sqrt": 0, "Reciprocal": 0, "Div": 1, "Mod": 1, "LOG": 0, "SQRT": 0, "RSQRT": 0}
_LENGTH_INPUTS = {"LSTM": 4, "GRU": 4, "RNN": 4, "ReverseSequence": 1}


@dataclass
class Uses:
    table_size: int | None = None  # the smallest axis that it indexes
    length: int | None = None  # the sequence whose length it gives
    positive: bool = False  # it meets a logarithm, a root or a division


class _Step(NamedTuple):
    type: str
    inputs: Sequence[Operand | None]
    outputs: Sequence[Operand]
    axis: int


def input_uses(graph: SourceGraph | Graph) -> dict[str, Uses]:
    readers: dict[Operand | None, list[_Step]] = defaultdict(list)
    for step in _steps(graph):
        for operand in dict.fromkeys(step.inputs):
            readers[operand].append(step)
    inputs: Sequence[Operand] = graph.inputs
    return {operand.name: _follow(operand, readers.__getitem__) for operand in inputs}


def _steps(graph: SourceGraph | Graph) -> Iterable[_Step]:
    if isinstance(graph, SourceGraph):
        return (
            _Step(n.op_type, n.inputs, n.outputs, n.attrs.get("axis", n.attrs.get("time_axis", 0)))
            for n in graph.walk()
        )
    return (_Step(_mnn_type(op), op.inputs, op.outputs, _mnn_axis(op)) for op in graph.walk())


def _mnn_type(op: Op) -> str:
    kind = str(op.params.get("opType"))
    return kind if op.type == "UnaryOp" or (op.type, kind) == ("BinaryOp", "MOD") else op.type


def _mnn_axis(op: Op) -> int:
    if not op.type.startswith("Gather"):
        return 0
    given = op.inputs[2].data if len(op.inputs) > 2 else None
    return int(given.flat[0]) if given is not None and given.size else int(op.params.get("axis", 0))


def _follow(start: Operand, readers: Callable[[Operand], list[_Step]]) -> Uses:
    uses = Uses()
    pending, seen = [(start, True)], {start}
    while pending:
        operand, unchanged = pending.pop()
        for step in readers(operand):
            places = [index for index, other in enumerate(step.inputs) if other is operand]
            table = step.inputs[0].shape if step.inputs[0] else None
            size = _indexed_size(step, places, table) if table else None
            if size is not None:
                # After arithmetic, only the smallest indices are likely to stay in range.
                size = size if unchanged else min(size, 2)
                uses.table_size = min(size, uses.table_size or size)
            if table and _LENGTH_INPUTS.get(step.type) in places:
                uses.length = table[step.axis]
            uses.positive |= unchanged and _NEED_POSITIVE.get(step.type) in places
            moved = (step.type in _MOVERS and 0 in places) or step.type in _MIXERS
            wrapped = step.type == "MOD" and 0 in places  # the converter wraps indices into their table
            if moved or wrapped or (step.type in _ARITHMETIC and "int" in operand.dtype):
                fresh = [output for output in step.outputs if output not in seen]
                seen.update(fresh)
                pending += [(output, wrapped or (unchanged and moved)) for output in fresh]
    return uses


def _indexed_size(step: _Step, places: list[int], table: Shape) -> int | None:
    if step.type in ("RoiAlign", "ROIAlign") and 2 in places:
        return table[0]
    if 1 not in places or not -len(table) <= step.axis < len(table):
        return None
    if step.type in ("Gather", "GatherV2", "GatherElements", "Scatter", "ScatterElements"):
        return table[step.axis]
    indices = step.inputs[1]
    if step.type in ("GatherND", "ScatterND") and indices and indices.shape:
        return min(table[: indices.shape[-1]], default=None)
    return None
