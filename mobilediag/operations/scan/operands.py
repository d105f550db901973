"""The small constants that size a node. Where no cost can be counted, they are what shows that it grew."""

from collections.abc import Iterator
from math import prod

from mobilediag.formats.onnx.fold import SHAPE_READERS
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.source import Node, Value

_MOST_VALUES = 16  # the pads of eight axes; anything longer is data
_MOST_STEPS = 32  # of shape arithmetic behind one node
_SCALED = frozenset({"Resize", "Upsample", "Interp", "Range"})  # elsewhere a float is a weight, which training changes


def operands_of(step: Node | Op) -> str:
    """`[1,1,10,10] axis=2`: its constant sizes, with those inside the arithmetic that feeds it, and its settings."""
    settings = step.attrs if isinstance(step, Node) else step.params
    words = [_numbers(data) for data in _constants(step)]
    for name, value in sorted(settings.items()):
        if isinstance(value, int):
            words.append(f"{name}={value:d}")
        elif isinstance(value, list | tuple) and 0 < len(value) <= _MOST_VALUES and isinstance(value[0], int):
            words.append(f"{name}={_numbers(list(value))}")
    return " ".join(words)


def _numbers(values: list[float]) -> str:
    return f"[{','.join(f'{value:g}' if isinstance(value, float) else str(value) for value in values)}]"


def _constants(step: Node | Op) -> Iterator[list[float]]:
    whole = "int64" if isinstance(step, Node) else "int32"
    scaled = (step.op_type if isinstance(step, Node) else step.type) in _SCALED
    steps = [step]
    for current in steps:
        link: Value | Tensor | None
        for link in current.inputs:
            if link is None or not (scaled or link.dtype == whole):
                continue
            if link.shape is None or prod(link.shape) > _MOST_VALUES:
                if link.constant or link.dtype != whole:
                    continue
            elif link.constant and (data := link.data) is not None:
                yield data.ravel().tolist()
                continue
            maker = link.producer if isinstance(link, Value) else None
            if maker and maker.op_type not in SHAPE_READERS and maker not in steps and len(steps) < _MOST_STEPS:
                steps.append(maker)
