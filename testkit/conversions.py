"""Seeded small models with many kinds of output, a spoiled twin of each, and how far apart the two really are."""

from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SIDE = 16


@dataclass
class Case:
    """A model under construction. `parts` says how the builder put each output together."""

    random: np.random.Generator
    nodes: list = field(default_factory=list)
    constants: dict = field(default_factory=dict)
    weights: list = field(default_factory=list)
    parts: dict = field(default_factory=dict)  # output name to a list of index expressions
    kind: str = ""
    feed: str = ""

    def constant(self, value, dtype=np.float32):
        self.constants[name := f"c{len(self.constants)}"] = np.asarray(value, dtype)
        return name

    def ints(self, *values):
        return self.constant(values, np.int64)

    def weight(self, *shape, gain=1.0):
        self.weights.append(self.constant(self.random.standard_normal(shape) * gain))
        return self.weights[-1]

    def op(self, op_type, *inputs, results=1, **attributes):
        names = [f"t{len(self.nodes)}_{index}" for index in range(results)]
        inputs = [name if isinstance(name, str) else self.constant(name) for name in inputs]
        self.nodes.append(helper.make_node(op_type, inputs, names, f"n{len(self.nodes)}", **attributes))
        return names[0] if results == 1 else names

    def conv(self, x, before, after, size=1, gain=1.0):
        kernel = self.weight(after, before, size, size, gain=gain / np.sqrt(before * size * size))
        return self.op("Conv", x, kernel, self.weight(after, gain=0.1), kernel_shape=[size] * 2, pads=[size // 2] * 4)

    def activation(self, x):
        kind = self.random.choice(["Relu", "Tanh", "HardSwish", "silu", "gelu"])
        if kind == "gelu":
            gate = self.op("Add", self.op("Erf", self.op("Div", x, np.sqrt(2))), 1)
            return self.op("Mul", self.op("Mul", x, gate), 0.5)
        return self.op("Mul", x, self.op("Sigmoid", x)) if kind == "silu" else self.op(str(kind), x)

    def image(self, random):
        """What an app would feed."""
        coarse = random.random((1, 3, 4, 4)).repeat(SIDE // 4, 2).repeat(SIDE // 4, 3)
        pixels = (0.7 * coarse + 0.3 * random.random(coarse.shape)) * random.uniform(0.4, 1, (3, 1, 1))
        if self.feed == "uint8":
            return (pixels * 255).astype(np.uint8)
        return {"normal": (pixels - 0.4) / 0.2, "unit": pixels}.get(self.feed, pixels * 255).astype(np.float32)

    def model(self, constants=None):
        element = TensorProto.UINT8 if self.feed == "uint8" else TensorProto.FLOAT
        graph = helper.make_graph(
            self.nodes,
            "case",
            [helper.make_tensor_value_info("x", element, [1, 3, SIDE, SIDE])],
            [onnx.ValueInfoProto(name=name) for name in self.parts],
            [numpy_helper.from_array(array, name) for name, array in (constants or self.constants).items()],
        )
        return onnx.shape_inference.infer_shapes(
            helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        )

    def spoiled(self):
        """With two colours swapped, two channels of a layer swapped, or one weight, row or tensor changed."""
        random, how = self.random, self.random.choice(["colours", "channels", "value", "row", "tensor"])
        name = self.weights[0] if how == "colours" else str(random.choice(self.weights))
        array = self.constants[name].copy()
        if how == "colours":
            array = array[:, ::-1]
        elif how == "channels" and len(array) > 1:
            pair = random.choice(len(array), 2, replace=False)
            array[pair] = array[pair[::-1]]
        elif how == "value":
            array.flat[random.integers(array.size)] += random.choice([-4, 4]) * np.abs(array).max()
        else:
            array[random.integers(len(array)) if how == "row" else ...] *= random.choice([-1, 0, 0.7, 1.5])
        return self.model(self.constants | {name: array}), str(how)

    def distance(self, right, wrong):
        """The largest error in a part as a share of that part's largest value, with the parts as they were built."""
        worst = 0.0
        for name, parts in self.parts.items():
            if right[name].shape != wrong[name].shape:
                return np.inf
            for part in parts:
                a, b = right[name][part].astype(float), wrong[name][part].astype(float)
                same = (a == b) | (np.isnan(a) & np.isnan(b))
                if not same.all():
                    scale = np.abs(a[np.isfinite(a) & (a != -1e9)]).max(initial=1e-100)
                    worst = max(
                        worst, np.nan_to_num(np.abs(a[~same] - b[~same]), nan=1e100, posinf=1e100).max() / scale
                    )
        return worst


def _stem(case):
    case.feed = str(case.random.choice(["normal", "unit", "255", "uint8", "folded"]))
    x = case.op("Cast", "x", to=TensorProto.FLOAT) if case.feed == "uint8" else "x"
    if case.feed in ("255", "uint8"):
        x = case.op("Div", x, 255)
    if case.feed in ("255", "uint8", "unit"):
        x = case.op("Sub", x, np.reshape([0.485, 0.456, 0.406], (1, 3, 1, 1)))
    x = case.activation(case.conv(x, 3, 16, 3, gain=2 / 255 if case.feed == "folded" else 2))
    for _ in range(case.random.integers(3)):
        x = case.activation(case.conv(x, 16, 16, int(case.random.choice([1, 3])), gain=1.5))
    return x


def _logits(case, x, count=40, gain=4.0):
    return case.op("Flatten", case.op("GlobalAveragePool", case.conv(x, 16, count, gain=gain)))


def _joined(case, x, second):
    """Pixel boxes and another part, along any axis, or flat."""
    boxes = case.op("Mul", case.op("Sigmoid", case.conv(x, 16, 4)), 640)
    y = case.op("Reshape", case.op("Concat", boxes, second, axis=1), case.ints(1, 12, SIDE * SIDE))
    layout = case.random.choice(["rows", "columns", "first", "flat"])
    if layout == "flat":
        return {case.op("Flatten", y): [np.s_[:, : 4 * SIDE * SIDE], np.s_[:, 4 * SIDE * SIDE :]]}
    order = {"rows": [0, 1, 2], "columns": [0, 2, 1], "first": [1, 0, 2]}[layout]
    before = (slice(None),) * order.index(1)
    return {case.op("Transpose", y, perm=order): [(*before, row) for row in range(12)]}


def _one_detection(case, x):
    box, score = case.op("Mul", _logits(case, x, 4), 300), case.op("Sigmoid", _logits(case, x, 1))
    return {case.op("Concat", box, score, axis=1): [np.s_[:, :4], np.s_[:, 4:]]}


def _with_noise_channel(case, x):
    y = case.conv(x, 16, 4)
    noise = case.op("ReduceMean", case.op("Sub", y, case.op("ReduceMean", y, axes=[1])), axes=[1])
    return {case.op("Concat", y, noise, axis=1): [np.s_[:, :4]]}


def _tokens(case, x):
    rows = case.op("Transpose", case.op("Reshape", x, case.ints(1, 16, -1)), perm=[0, 2, 1])
    for _ in range(2):
        wide = case.activation(case.op("MatMul", rows, case.weight(16, 32, gain=0.5)))
        rows = case.op("Add", rows, case.op("MatMul", wide, case.weight(32, 16, gain=0.3)))
        rows = case.op("LayerNormalization", rows, case.weight(16), case.weight(16, gain=0.1))
    return rows


def _pixels(case, x):
    return case.op("Mul", case.op("Sigmoid", case.conv(x, 16, 3, 3)), 255)


def _top_k(case, x):
    return dict.fromkeys(case.op("TopK", case.op("Softmax", _logits(case, x)), case.ints(5), results=2), (...,))


def _non_finite(case, x):
    y, fill = case.conv(x, 16, 4), case.random.choice([np.nan, -np.inf, -1e9])
    if np.isnan(fill):  # as a convolution's bias, MNN would make a number of it
        y = case.op("Abs", y)
    return case.op("Add", y, np.reshape([0, np.inf, 0, fill], (1, 4, 1, 1)))


def _beside(case, x, other):
    return {case.conv(x, 16, 4): [...], other: [...]}


HEADS = {
    "logits": _logits,
    "softmax": lambda c, x: c.op("Softmax", _logits(c, x, 200, gain=30)),
    "log-softmax": lambda c, x: c.op("LogSoftmax", c.conv(x, 16, 8, gain=4), axis=1),
    "detector": lambda c, x: _joined(c, x, c.op("Sigmoid", c.conv(x, 16, 8))),
    "faint scores": lambda c, x: _joined(c, x, c.op("Sigmoid", c.op("Sub", c.conv(x, 16, 8), 9))),
    "zero part": lambda c, x: _joined(c, x, c.op("Relu", c.op("Sub", c.conv(x, 16, 8), 50))),
    "one detection": _one_detection,
    "noise channel": _with_noise_channel,
    "tiny": lambda c, x: c.op("Mul", c.conv(x, 16, 4), 10.0 ** -c.random.integers(5, 20)),
    "huge": lambda c, x: c.op("Mul", c.conv(x, 16, 4), 10.0 ** c.random.integers(5, 20)),
    "features": lambda c, x: {c.activation(c.conv(x, 16, 8, 3)): [np.s_[:, index] for index in range(8)]},
    "tokens": _tokens,
    "uint8 image": lambda c, x: c.op("Cast", _pixels(c, x), to=TensorProto.UINT8),
    "rounded": lambda c, x: c.op("Round", c.op("Div", _pixels(c, x), 16)),
    "int32": lambda c, x: c.op("Cast", c.op("Mul", c.conv(x, 16, 2), 5000), to=TensorProto.INT32),
    "bool mask": lambda c, x: c.op("Greater", c.conv(x, 16, 4), 0),
    "class map": lambda c, x: c.op("ArgMax", c.conv(x, 16, 8), axis=1, keepdims=0),
    "tied class map": lambda c, x: c.op("ArgMax", c.op("Sigmoid", c.conv(x, 16, 8, gain=30)), axis=1),
    "class": lambda c, x: c.op("ArgMax", _logits(c, x), axis=1),
    "top-k": _top_k,
    "inf and NaN": _non_finite,
    "constant": lambda c, x: _beside(c, x, c.op("Add", c.op("Mul", x, 0), 1)),
    "empty": lambda c, x: _beside(c, x, c.op("Slice", x, c.ints(0), c.ints(0), c.ints(1))),
}


def conversion(seed):
    case = Case(np.random.default_rng(seed), kind=list(HEADS)[seed % len(HEADS)])
    outputs = HEADS[case.kind](case, _stem(case))
    case.parts = {outputs: [...]} if isinstance(outputs, str) else outputs
    return case
