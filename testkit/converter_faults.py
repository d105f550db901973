"""Graphs that MNN's converter gets wrong, each beside a form that it gets right."""

import numpy as np

from testkit.hazard_graphs import Dice, Fed, few_nodes

DICE = Dice(0)
OPERANDS = {
    "image": DICE.fed([1, 8, 8, 8]),
    "line": DICE.fed([2, 8, 9]),
    "volume": DICE.fed([1, 8, 3, 3, 3]),
    "square": DICE.fed([8, 8]),
    "column": DICE.fed([3, 8, 1]),
    "bits": DICE.fed([2] * 7),
    "ids": Fed(np.array([[3, 1, 4, 1, 0]])),
    "counts": Fed(np.array([3, 1, 4, 1, 0])),
    "w1": DICE.floats([8, 8, 3]),
    "w2": DICE.floats([8, 8, 1, 1]),
    "w3": DICE.floats([8, 8, 2, 2, 2]),
    "grouped": DICE.floats([8, 2, 3, 3]),
    "matrix": DICE.floats([8, 8]),
    "row": DICE.floats([8]),
    "rows": DICE.floats([8, 1]),
    "channels": DICE.floats([1, 8, 1, 1]),
    "deep": DICE.floats([1, 1, 8]),
    **{name: np.float32(number) for name, number in {"half": 0.5, "one": 1, "three": 3, "step": 0.004}.items()},
    "cubic": np.float32(0.044715),
    "root": np.float32(0.7978846),
    "coarse": np.float32(0.04),
    "zero": np.int8(0),
    "table": DICE.integers([5, 16], -99, 99).astype(np.int8),
    "int2": 2,
    "int3": 3,
    "border": [0, 0, 1, 1, 0, 0, 1, 1],
    "all7": [2] * 7,
    "five": [1, 2, 2, 2, 2, 2, 1],
    "strip": DICE.fed([1, 3, 2, 8]),
    "single": DICE.floats([1, 1, 1, 1]),
}
GELU = """p = Pow (square, three) m = Mul (p, {}) s = Add (square, m) i = Mul (s, root) t = Tanh (i)
o = Add (t, one) h = Mul (o, half) y = Mul (square, h)"""
PAIR = "q = QuantizeLinear ({}, coarse, zero) d = DequantizeLinear (q, coarse, zero) "
CONV3 = "c = Conv <kernel_shape = [2, 2, 2]> (volume, w3) "
FAINT = "m = Mul (image, step) y = InstanceNormalization {} (m, row, row)"
# The rule, its severity, the nodes that MNN gets wrong, and a form that it gets right.
FAULTS = {
    "rows as a bias": ("unsafe-fusion", "error", "y = Gemm (square, matrix, rows)", "y = Gemm (square, matrix, row)"),
    "deep bias": (
        *("unsafe-fusion", "warning", "t = MatMul (square, matrix) y = Add (t, deep)"),
        "t = MatMul (square, matrix) y = Sub (t, deep)",
    ),
    "bias after relu": (
        *("unsafe-fusion", "error", "c = Conv (image, w2) r = Relu (c) y = Add (r, channels)"),
        "c = Conv (image, w2) r = Relu (c) n = Neg (channels) y = Sub (r, n)",
    ),
    "constant first": (
        *("unsafe-fusion", "error", "c = Conv (image, w2) m = Mul (channels, c) y = GlobalAveragePool (m)"),
        "c = Conv (image, w2) m = Mul (c, channels) y = GlobalAveragePool (m)",
    ),
    "scalar first": (
        *("unsafe-fusion", "error", "c = Conv (image, w2) y = Mul (single, c)"),
        "c = Conv (image, w2) y = Mul (c, single)",
    ),
    "gelu": ("unsafe-fusion", "error", GELU.format("half"), GELU.format("cubic")),
    "squeeze": (
        *("unsafe-fusion", "error", "s = Squeeze <axes = [2]> (column) y = Add (s, row)"),
        "s = Squeeze <axes = [-1]> (column) y = Add (s, row)",
    ),
    "line": ("lost-output", "warning", "y = Conv (line, w1)", "c = Conv (line, w1) y = Identity (c)"),
    "volume": ("lost-output", "error", CONV3 + "y = Relu (c)", CONV3 + "r = Relu (c) s = Shape (r) y = Reshape (r, s)"),
    "small groups": (
        *("lost-output", "error", "p = Pad (image, border) y = Conv <group = 4> (p, grouped)"),
        "p = Pad (image, border) c = Conv <group = 4> (p, grouped) y = Neg (c)",
    ),
    "mixed layouts": (
        *("lost-output", "error", "c = Conv (image, w2) m = Mul (channels, c) a = Add (m, image) y = Mul (a, one)"),
        "c = Conv (image, w2) m = Mul (channels, c) y = Add (m, image)",
    ),
    "dropouts": ("lost-output", "error", "d = Dropout (square) y = Dropout (d)", "d = Abs (square) y = Dropout (d)"),
    "swapped axes": ("quantised-op", "error", PAIR.format("image") + "y = Softmax (d)", "y = Softmax (image)"),
    "dequantised output": ("quantised-op", "error", PAIR.format("square") + "y = Neg (d)", "y = Neg (square)"),
    "no clamping": (
        *("quantised-op", "warning", "m = Mul (square, three) " + PAIR.format("m") + "y = MatMul (d, matrix)"),
        "m = Mul (square, three) y = MatMul (m, matrix)",
    ),
    "einsum": (
        *("matmul-operands", "error", 'y = Einsum <equation = "abcd,acbz->acdz"> (image, image)'),
        'y = Einsum <equation = "abcd,abzd->abcz"> (image, image)',
    ),
    "ellipsis": (
        *("matmul-operands", "error", 'y = Einsum <equation = "...ij->...ji"> (image)'),
        'y = Einsum <equation = "...ij->...ji"> (line)',
    ),
    "bare kernel": ("sliding-window", "error", "c = Conv (volume, w3) y = Neg (c)", CONV3 + "y = Neg (c)"),
    "tile": ("rank-limit", "error", "y = Tile (bits, all7)", "y = Tile (bits, five)"),
    "power": ("unsupported-op", "error", "y = Pow (square, int3)", "y = Pow (square, int2)"),
    "first axis": (
        *("ignored-attribute", "error", "y = LayerNormalization <axis = 0> (square, matrix, matrix)"),
        "y = LayerNormalization <axis = -2> (square, matrix, matrix)",
    ),
    "epsilon": ("ignored-attribute", "warning", FAINT.format(""), FAINT.format("<epsilon = 0.00001>")),
    "unique": ("ignored-attribute", "error", "y = Unique <sorted = 0> (counts)", "y = Unique (counts)"),
    "remainder": (
        *("ignored-attribute", "warning", "y = Mod <fmod = 1> (square, matrix)"),
        "a = Abs (square) y = Mod <fmod = 1> (a, three)",
    ),
}


def graph_of(nodes):
    return few_nodes(nodes, 12 if "Squeeze" in nodes else 17, **OPERANDS)
