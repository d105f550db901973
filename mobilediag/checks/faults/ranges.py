"""What a tensor's values can be, as far as the nodes just before it show. Many faults spare some values."""

from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from mobilediag.ir.nodes import AnyValue, is_float, operands
from mobilediag.ir.ops import OpClass, onnx_ops
from mobilediag.ir.source import Node, Value

_MOST_NODES = 64  # visited for one answer
_SELECTS_FROM_FIRST = onnx_ops(
    OpClass.RESHAPE, OpClass.TRANSPOSE, OpClass.BLOCK_SHUFFLE, OpClass.REPEAT, OpClass.SLICE, OpClass.SPLIT,
    OpClass.GATHER, OpClass.GATHER_ELEMENTS, OpClass.CAST,
) | {"ReduceMax", "ReduceMin", "MaxPool", "GlobalMaxPool"}  # fmt: skip


class Range(NamedTuple):
    low: float = -inf
    high: float = inf
    whole: bool = False

    @property
    def is_mask(self) -> bool:
        return self.whole and self.low >= 0 and self.high <= 1


_MASK, _COUNT = Range(0, 1, True), Range(0, inf, True)
_OF_ANY_OPERAND = {
    **dict.fromkeys(("Exp", "Sqrt", "Softplus", "ReduceL1", "ReduceL2", "ReduceSumSquare"), Range(0)),
    **dict.fromkeys(("Sigmoid", "HardSigmoid", "Softmax"), Range(0, 1)),
    **dict.fromkeys(("Tanh", "Erf", "Sin", "Cos"), Range(-1, 1)),
    **dict.fromkeys(("Floor", "Ceil", "Round"), Range(whole=True)),
    **dict.fromkeys(("ArgMax", "ArgMin", "NonZero", "Shape", "Size"), _COUNT),
    "Sign": Range(-1, 1, True),
    "LogSoftmax": Range(high=0),
}


def range_of(value: AnyValue | None) -> Range:
    return _Search().range_of(value)


def may_be_negative(value: AnyValue | None) -> bool:
    return range_of(value).low < 0


def _hull(ranges: Iterable[Range]) -> Range:
    lows, highs, wholes = zip(*ranges, strict=True)
    return Range(min(lows), max(highs), all(wholes))


def _of_integer_input(name: str) -> Range:
    """By the names that tokenizers give their results."""
    name = name.lower()
    return _MASK if "mask" in name else _COUNT if name.endswith("ids") or "token" in name else Range()


class _Search:
    def __init__(self) -> None:
        self.nodes_left = _MOST_NODES

    def range_of(self, value: AnyValue | None) -> Range:
        if value is None:
            return Range()
        if value.dtype == "bool":
            return _MASK
        if value.constant and (data := value.data) is not None and data.size:
            return Range(
                float(data.min()), float(data.max()), not is_float(value) or bool((data == data.round()).all())
            )
        found, is_integer = Range(), bool(value.dtype) and not is_float(value)
        if isinstance(value, Value) and value.producer and self.nodes_left:
            self.nodes_left -= 1
            found = self._of_result(value.producer) if value is value.producer.outputs[0] else found
        elif is_integer and isinstance(value, Value) and not value.producer:
            found = _of_integer_input(value.name)
        low = max(found.low, 0) if value.dtype.startswith("uint") else found.low
        return Range(low, found.high, found.whole or is_integer)

    def _of_result(self, node: Node) -> Range:
        kind = node.op_type
        if kind in _OF_ANY_OPERAND:
            return _OF_ANY_OPERAND[kind]
        if kind in _SELECTS_FROM_FIRST:
            return self.range_of(node.input(0))
        if kind in ("Concat", "Max", "Min", "Where"):
            return _hull(map(self.range_of, operands(node)[kind == "Where" :]))
        if kind in ("Add", "Sub", "Mul"):
            return _combined(kind, self.range_of(node.input(0)), self.range_of(node.input(1)))
        if kind not in ("Neg", "Abs", "Relu", "Trilu", "ReduceSum", "CumSum"):
            return Range()
        low, high, whole = given = self.range_of(node.input(0))
        if kind == "Neg":
            return Range(-high, -low, whole)
        if kind in ("Abs", "Relu"):
            return Range(0, max(-low, high), whole)
        if kind == "Trilu":
            return _hull((given, Range(0, 0, True)))
        return Range(0 if low >= 0 else -inf, inf, whole)


def _combined(kind: str, left: Range, right: Range) -> Range:
    whole = left.whole and right.whole
    if kind == "Add":
        return Range(left.low + right.low, left.high + right.high, whole)
    if kind == "Sub":
        return Range(left.low - right.high, left.high - right.low, whole)
    products = [a * b if a and b else 0 for a in (left.low, left.high) for b in (right.low, right.high)]
    return Range(min(products), max(products), whole)
