"""What the makers of one-op graphs draw from."""

from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Constant(NamedTuple):
    data: np.ndarray


class Case(NamedTuple):
    model: onnx.ModelProto
    feeds: dict[str, np.ndarray]


def ints(values: object) -> Constant:
    return Constant(np.asarray(values, "int64"))


def floats(values: object) -> Constant:
    return Constant(np.asarray(values, "float32"))


def graph(op: str, operands: Sequence, opset: int = 17, outputs: int = 1, **attributes: object) -> Case:
    """An operand is an array for an input, a Constant or None. An attribute that is None is left out."""
    names = ["" if operand is None else f"x{index}" for index, operand in enumerate(operands)]
    named = dict(zip(names, operands, strict=True))
    feeds = {name: operand for name, operand in named.items() if isinstance(operand, np.ndarray)}
    while not names[-1]:
        names.pop()
    node = helper.make_node(op, names, [f"y{index}" for index in range(outputs)], **attributes)
    body = helper.make_graph(
        [node],
        op,
        [helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape) for n, a in feeds.items()],
        [onnx.ValueInfoProto(name=name) for name in node.output],
        [numpy_helper.from_array(c.data, name) for name, c in named.items() if isinstance(c, Constant)],
    )
    model = helper.make_model(body, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])
    return Case(onnx.shape_inference.infer_shapes(model), feeds)


class Draw(Random):
    def one(self, *choices):
        return self.choice(choices)

    def shape(self, least: int = 1, most: int = 4) -> list[int]:
        return [self.one(1, 2, 3, 4, 5, 7, 8, 13) for _ in range(self.randint(least, most))]

    def image(self, axes: int) -> list[int]:
        return [self.one(1, 1, 2), self.one(1, 3, 4, 6, 17), *(self.one(5, 6, 8, 11) for _ in range(axes))]

    def tensor(self, shape: Sequence[int], dtype: str = "float32", low: int = -9, high: int = 10) -> np.ndarray:
        numbers = np.random.default_rng(self.getrandbits(32))
        if dtype == "bool" or dtype.startswith("uint"):
            low, high = 0, 2 if dtype == "bool" else high
        is_float = dtype.startswith("float")
        return np.asarray(numbers.standard_normal(shape) * 2 if is_float else numbers.integers(low, high, shape), dtype)

    def dtype(self) -> str:
        return self.one(*["float32"] * 7, "int64", "int64", "int32", "float64", "float16", "uint8", "int8", "bool")

    def anything(self, least: int = 1, most: int = 4) -> np.ndarray:
        return self.tensor(self.shape(least, most), self.dtype())

    def weights(self, *shape: int) -> Constant:
        return Constant(self.tensor(shape) / 4)

    def either(self, data: np.ndarray) -> np.ndarray | Constant:
        return self.one(data, Constant(data))

    def axis(self, rank: int) -> int:
        return self.randrange(-rank, rank)

    def axes(self, rank: int) -> list[int]:
        return [axis - self.one(0, rank) for axis in self.sample(range(rank), self.randint(1, rank))]

    def narrowed(self, shape: Sequence[int]) -> list[int]:
        """A shape that broadcasts to this one."""
        return [self.one(size, size, 1) for size in shape][self.one(0, 0, self.randint(0, len(shape))) :]

    def each(self, count: int, *choices: int) -> list[int] | None:
        return self.one(None, *[[self.choice(choices) for _ in range(count)]] * 3)


Maker = Callable[[Draw, str], Case]
MAKERS: dict[str, Maker] = {}


def makes(ops: str) -> Callable[[Maker], Maker]:
    def register(maker: Maker) -> Maker:
        MAKERS.update(dict.fromkeys(ops.split(), maker))
        return maker

    return register
