"""Small seeded graphs whose sizes and magnitudes range from harmless to far past what half precision holds."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

Array = NDArray[Any]


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    feeds: dict[str, Array]


class Draw:
    """Collects a graph's inputs and constants while its text is written."""

    def __init__(self, seed: list[int]) -> None:
        self.random = np.random.default_rng(seed)
        self.feeds: dict[str, Array] = {}
        self.constants: dict[str, Array] = {}

    def magnitude(self, low: float, high: float) -> float:
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def pick(self, *choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def normal(self, *shape: int) -> Array:
        return self.random.standard_normal(shape)

    def input(self, values: Array) -> str:
        name = f"x{len(self.feeds)}"
        self.feeds[name] = values.astype(np.float32)
        return name

    def constant(self, values: Any, dtype: str = "float32") -> str:
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(values, dtype)
        return name

    def weights(self, *shape: int, gain: float = 1, fan_in: int = 0) -> str:
        return self.constant(self.normal(*shape) * gain / np.sqrt(fan_in or np.prod(shape[1:])))


def convolutions(d: Draw) -> str:
    gain, width, kernel = d.magnitude(0.02, 500), d.pick(8, 16, 24), d.pick(1, 3, 5)
    pads, act = f"pads = {[kernel // 2] * 4}", d.pick("Relu", "HardSwish", "Identity", "LeakyRelu")
    return f"""a = Conv <{pads}> ({d.input(d.normal(1, 3, 20, 20))}, {d.weights(width, 3, kernel, kernel, gain=gain)})
        b = {act} (a)  c = Conv <{pads}, group = {width}> (b, {d.weights(width, 1, kernel, kernel, gain=gain)})
        e = Relu (c)  y = Conv <strides = [2, 2]> (e, {d.weights(8, width, 3, 3, gain=gain)})"""


def batch_norm(d: Draw) -> str:
    offset = d.magnitude(0.1, 5000)
    statistics = ", ".join(map(d.constant, (np.ones(8), np.zeros(8), np.full(8, offset), np.ones(8))))
    return f"""a = BatchNormalization ({d.input(d.normal(1, 8, 12, 12) + offset)}, {statistics})
        y = Conv (a, {d.weights(8, 8, 3, 3)})"""


def perceptron(d: Draw) -> str:
    width, scale = d.pick(64, 256, 1024), d.magnitude(10, 1e6)
    return f"""a = MatMul ({d.input(d.normal(4, 32) * scale)}, {d.weights(32, width, fan_in=32)})
        b = {d.pick("Relu", "Abs", "Elu")} (a)  y = MatMul (b, {d.weights(width, 16, fan_in=width)})"""


def long_product(d: Draw) -> str:
    length, mean = int(d.magnitude(64, 30000)), d.pick(0, 1, 1)
    left, right = d.input(d.normal(2, 3, length) * 0.3 + mean), d.normal(length, 4) * 0.3 + mean
    return f"y = MatMul ({left}, {d.pick(d.constant, lambda values: d.input(np.stack([values] * 2)))(right)})"


def attention(d: Draw) -> str:
    scale, fill = d.pick(1, 1, 2, d.magnitude(60, 400)), d.constant(d.pick(-1e4, -1e9, -3.4e38))
    q, k, v = (d.input(d.normal(1, 2, 12, 32) * size) for size in (scale, scale, 1))
    mask = d.input(np.arange(12).reshape(1, 1, 1, 12) >= d.pick(12, 9, 5))
    product = f"m = Mul ({mask}, {fill})  u = Add (s, m)"
    select = f"m = Greater ({mask}, {d.constant(0.5)})  u = Where (m, {fill}, s)"
    return f"""t = Transpose <perm = [0, 1, 3, 2]> ({k})  r = MatMul ({q}, t)  s = Mul (r, {d.constant(32**-0.5)})
        {d.pick(product, select)}  p = Softmax (u)  y = MatMul (p, {v})"""


def norm(d: Draw) -> str:
    """The converter fuses some of these spellings, and leaves the others to overflow or underflow."""
    x, eps = d.input(d.normal(2, 6, 64) * d.magnitude(1e-5, 1e4)), d.constant(1e-12)
    mean, two = "ReduceMean <axes = [-1]>", d.constant(2)
    return d.pick(
        f"s = Pow ({x}, {two})  m = {mean} (s)  a = Add (m, {eps})  r = Sqrt (a)  y = Div ({x}, r)",
        f"s = Pow ({x}, {two})  m = {mean} (s)  r = Sqrt (m)  a = Add (r, {eps})  y = Div ({x}, a)",
        f"u = {mean} ({x})  c = Sub ({x}, u)  s = Pow (c, {two})  m = {mean} (s)  a = Add (m, {eps})  r = Sqrt (a)"
        "  y = Div (c, r)",
        f"n = ReduceL2 <axes = [-1], keepdims = 1> ({x})  a = Max (n, {eps})  y = Div ({x}, a)",
        f"y = LayerNormalization <epsilon = 1e-12> ({x}, {d.constant(np.ones(64))}, {d.constant(np.zeros(64))})",
    )


def plane(d: Draw) -> str:
    side = int(d.magnitude(14, 300))
    x = d.input((d.normal(1, 4, side, side) + d.pick(0.5, 2)) * d.magnitude(0.1, 30))
    window = f"AveragePool <kernel_shape = {[side // 2] * 2}, strides = {[side // 2] * 2}>"
    total = f"y = ReduceSum ({x}, {d.constant([2, 3], 'int64')})"
    squeeze = d.pick("GlobalAveragePool", "GlobalAveragePool", "ReduceMean <axes = [2, 3]>", window)
    return d.pick(total, *[f"a = {squeeze} ({x})  y = Conv (a, {d.weights(8, 4, 1, 1)})"] * 4)


def exponential(d: Draw) -> str:
    x = d.input(d.normal(4, 50) * d.magnitude(0.5, 50))
    return d.pick(
        f"y = Softplus ({x})",
        f"s = Softplus ({x})  t = Tanh (s)  y = Mul ({x}, t)",
        f"e = Exp ({x})  s = ReduceSum (e, {d.constant([1], 'int64')})  y = Div (e, s)",
        f"p = Softmax ({x})  a = Add (p, {d.constant(1e-10)})  y = Log (a)",
        f"y = LogSoftmax <axis = 1> ({x})",
        f"s = Sigmoid ({x})  y = Mul ({x}, s)",
    )


def cancellation(d: Draw) -> str:
    offset, mean = d.magnitude(0.3, 3000), "ReduceMean <axes = [1]>"
    x = d.input(d.normal(8, 64) + offset)
    return d.pick(
        f"u = {mean} ({x})  y = Sub ({x}, u)",
        f"u = {mean} ({x})  v = Mul (u, u)  s = Mul ({x}, {x})  m = {mean} (s)  y = Sub (m, v)",
        f"y = Sub ({x}, {d.input(d.normal(8, 64) + offset)})",
    )


def scaling(d: Draw) -> str:
    factor = d.magnitude(1e-9, 1e7)
    return f"""a = Mul ({d.input(d.normal(4, 32))}, {d.constant(factor)})  b = {d.pick("Relu", "Abs", "Neg")} (a)
        y = Div (b, {d.constant(factor)})"""


def angles(d: Draw) -> str:
    positions = d.input(d.random.uniform(0, d.magnitude(1, 5000), (16, 1)))
    return f"a = Mul ({positions}, {d.constant(1e4 ** -np.linspace(0, 1, 16))})  y = {d.pick('Sin', 'Cos')} (a)"


def lookup(d: Draw) -> str:
    rows = int(d.magnitude(200, 20000))
    table, index = d.constant(d.normal(rows, 4)), d.input(d.random.integers(0, rows - 20, 24))
    return f"a = Add ({index}, {d.constant(1)})  i = Cast <to = 7> (a)  y = Gather ({table}, i)"


def resampling(d: Draw) -> str:
    side = int(d.magnitude(8, 1500))
    image = d.input(d.normal(1, 2, 4, side))
    return d.pick(
        f"y = GridSample ({image}, {d.input(d.random.uniform(-1, 1, (1, 8, 8, 2)))})",
        f'y = Resize <mode = "linear"> ({image}, , {d.constant([1, 1, 2, 2])})',
    )


def running_sum(d: Draw) -> str:
    steps = d.input(d.random.uniform(0, 1, (2, int(d.magnitude(100, 60000)))))
    return f"y = CumSum ({steps}, {d.constant(1, 'int64')})"


FAMILIES: tuple[Callable[[Draw], str], ...] = (
    convolutions, batch_norm, perceptron, long_product, attention, norm, plane, exponential, cancellation, scaling,
    angles, lookup, resampling, running_sum,
)  # fmt: skip


def cases(count: int, seed: int) -> Iterator[Case]:
    for number in range(count):
        family, draw = FAMILIES[number % len(FAMILIES)], Draw([seed, number])
        body = family(draw)
        inputs = ", ".join(f"float{list(values.shape)} {name}" for name, values in draw.feeds.items())
        header = '<ir_version: 8, opset_import: ["" : 17]>'
        model = onnx.parser.parse_model(f"{header} g ({inputs}) => (float[] y) {{ {body} }}")
        model.graph.initializer.extend(onnx.numpy_helper.from_array(v, name) for name, v in draw.constants.items())
        yield Case(f"{family.__name__}-{number}", onnx.shape_inference.infer_shapes(model), draw.feeds)
