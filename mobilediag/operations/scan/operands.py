"""The small constants that size a node. Where no cost can be counted, they are what shows that it grew."""

from collections.abc import Iterator
from math import prod

from mobilediag.formats.onnx.fold import SHAPE_READERS
from mobilediag.ir.nodes import AnyNode, AnyValue, attributes, type_of
from mobilediag.ir.source import Node, Value

_MOST_VALUES = 16  # the pads of eight axes; anything longer is data
_MOST_NODES = 32  # of shape arithmetic behind one node
_SCALED = frozenset({"Resize", "Upsample", "Interp", "Range"})  # elsewhere a float is a weight, which training changes


def operands_of(node: AnyNode) -> str:
    """`[1,1,10,10] axis=2`: its constant sizes, with those inside the arithmetic that feeds it, and its attributes."""
    words = [_numbers(data) for data in _constants(node)]
    for name, value in sorted(attributes(node).items()):
        if isinstance(value, int):
            words.append(f"{name}={value:d}")
        elif isinstance(value, list | tuple) and 0 < len(value) <= _MOST_VALUES and isinstance(value[0], int):
            words.append(f"{name}={_numbers(list(value))}")
    return " ".join(words)


def _numbers(values: list[float]) -> str:
    return f"[{','.join(f'{value:g}' if isinstance(value, float) else str(value) for value in values)}]"


def _constants(node: AnyNode) -> Iterator[list[float]]:
    size_dtype = "int64" if isinstance(node, Node) else "int32"
    scaled = type_of(node) in _SCALED
    nodes = [node]
    for current in nodes:
        operand: AnyValue | None
        for operand in current.inputs:
            if operand is None or not (scaled or operand.dtype == size_dtype):
                continue
            if operand.shape is None or prod(operand.shape) > _MOST_VALUES:
                if operand.constant or operand.dtype != size_dtype:
                    continue
            elif operand.constant and (data := operand.data) is not None:
                yield data.ravel().tolist()
                continue
            producer = operand.producer if isinstance(operand, Value) else None
            if (
                producer
                and producer.op_type not in SHAPE_READERS
                and producer not in nodes
                and len(nodes) < _MOST_NODES
            ):
                nodes.append(producer)
