"""Seeded small graphs on both sides of each wrong-result rule's condition, and MNN's real verdict on them."""

import random
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mobilediag.runtime.compare import compare_all
from mobilediag.runtime.errors import ConvertError, MnnRunError, OnnxRunError
from testkit.support import parse

TOLERANCE = 5e-3
FAR = 2**63 - 1


class Fed(NamedTuple):
    """A graph input, where a bare array is a constant."""

    array: np.ndarray


class Case(NamedTuple):
    path: str
    converted: str | None
    correct: bool


class Dice(random.Random):
    def shape(self, lowest_rank, highest_rank, longest=5):
        return [self.randint(1, longest) for _ in range(self.randint(lowest_rank, highest_rank))]

    def broadcastable(self, shape):
        return [size if self.random() < 0.6 else 1 for size in shape][
            self.choice([0, 0, self.randint(0, len(shape))]) :
        ]

    def axis(self, shape):
        return self.randint(-len(shape), len(shape) - 1)

    def floats(self, shape):
        return np.random.default_rng(self.getrandbits(32)).standard_normal(shape).astype(np.float32)

    def integers(self, shape, lowest, end):
        return np.random.default_rng(self.getrandbits(32)).integers(lowest, end, shape)

    def fed(self, shape):
        return Fed(self.floats(shape))


def _described(feeds):
    return [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feeds.items()
    ]


def one_node(op_type, *operands, opset=17, results=1, **attributes):
    names = ["" if each is None else f"in{index}" for index, each in enumerate(operands)]
    given = {name: each for name, each in zip(names, operands, strict=True) if name}
    feeds = {name: each.array for name, each in given.items() if isinstance(each, Fed)}
    constants = [numpy_helper.from_array(np.asarray(each), name) for name, each in given.items() if name not in feeds]
    outputs = [onnx.ValueInfoProto(name=f"out{index}") for index in range(results)]
    node = helper.make_node(op_type, names, [each.name for each in outputs], **attributes)
    graph = helper.make_graph([node], "case", _described(feeds), outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)
    return onnx.shape_inference.infer_shapes(model), feeds


def few_nodes(nodes, opset=17, **operands):
    """Nodes in ONNX's text syntax that give `y`, from the operands that they name."""
    model = parse(f"case () => (y) {{ {nodes} }}", opset)
    read = {name for node in model.graph.node for name in node.input}
    feeds = {name: each.array for name, each in operands.items() if name in read and isinstance(each, Fed)}
    model.graph.input.extend(_described(feeds))
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(each), name) for name, each in operands.items() if name in read - set(feeds)
    )
    return onnx.shape_inference.infer_shapes(model), feeds


def flip(d):
    # A long last axis, so that a write past the end leaves the allocator's padding and can be seen.
    shape = [*d.shape(0, 5, 3), d.randint(40, 200)]
    axes = d.sample(range(len(shape)), d.randint(1, min(2, len(shape))))
    ends = [d.choice([-FAR, -FAR, -shape[axis] - 1, 0, shape[axis] // 2]) for axis in axes]
    return one_node("Slice", d.fed(shape), [-1] * len(axes), ends, axes, [d.choice([-1, -1, -2]) for _ in axes])


def forward_slice(d):
    shape = d.shape(1, 6)
    axes = d.sample(range(len(shape)), d.randint(1, min(3, len(shape))))
    starts = [d.choice([0, d.randint(-shape[axis] - 3, shape[axis] - 1)]) for axis in axes]
    ends = [d.choice([FAR, d.randint(-shape[axis], shape[axis] + 2)]) for axis in axes]
    steps = [d.choice([1, 1, 2, 3]) for _ in axes]
    return one_node("Slice", d.fed(shape), starts, ends, axes if d.random() < 0.8 else None, steps)


def where(d):
    shape = d.shape(1, 5, 6)
    condition = Fed(np.array(d.integers(d.choice([shape, d.broadcastable(shape)]), 0, 2), bool))
    condition.array.flat[-1] = False  # or the last operand may never be read
    return one_node("Where", condition, d.fed(d.choice([shape, d.broadcastable(shape)])), d.fed(d.broadcastable(shape)))


def mirror_pad(d):
    shape, mode, share = d.shape(1, 6), d.choice(["edge", "reflect"]), d.choice([0.3, 0.6, 1])
    most = [(min(3, size - 1) if mode == "reflect" else 3) * (d.random() < share) for size in shape]
    return one_node("Pad", d.fed(shape), [d.randint(0, amount) for amount in most * 2], mode=mode)


def constant_pad(d):
    lowest, highest = d.choice([(0, 2), (0, 2), (-1, 2), (-1, 0)])
    shape = [size + 2 for size in d.shape(2, 5, 3)]
    changed = [d.random() < 0.6 for _ in shape]
    value = np.float32(d.choice([0, 1.5]))
    return one_node("Pad", d.fed(shape), [d.randint(lowest, highest) * each for each in changed * 2], value)


def _window(d, rank):
    kernel = [d.randint(1, 4) for _ in range(rank)]
    dilations = [d.choice([1, 1, 1, 1, 2]) for _ in kernel]
    return {"kernel_shape": kernel, "strides": [d.randint(1, 3) for _ in kernel], "dilations": dilations}


def _convolution(d, transposed):
    window = _window(d, d.choice([2, 2, 2, 3]))
    group, inputs, outputs = d.choice([1, 1, 1, 2]), d.randint(1, 3), d.randint(1, 3)
    image = d.fed([d.randint(1, 2), inputs * group, *(d.randint(7, 10) for _ in window["strides"])])
    weights = d.floats(
        [*([inputs * group, outputs] if transposed else [outputs * group, inputs]), *window["kernel_shape"]]
    )
    return [image, weights, *[d.floats([outputs * group])] * d.randint(0, 1)], window | {"group": group}


def _padding(d, kernel):
    mode = d.choice(["", "", "SAME_UPPER", "SAME_LOWER", "VALID"])
    return {"auto_pad": mode} if mode else {"pads": [d.randint(0, min(2, size - 1)) for size in kernel * 2]}


def output_shape(d):
    operands, attributes = _convolution(d, transposed=True)
    columns = (operands[0].array.shape[2:], *(attributes[key] for key in ("strides", "kernel_shape", "dilations")))
    full = [(n - 1) * stride + (k - 1) * dilation + 1 for n, stride, k, dilation in zip(*columns, strict=True)]
    # ONNX's shape inference rejects a result smaller than the input.
    asked = [max(size - d.choice([0, 0, 0, 1, 2, 2, 3]), n) for size, n in zip(full, columns[0], strict=True)]
    auto_pad = d.choice([None, None, None, "SAME_UPPER"])
    return one_node("ConvTranspose", *operands[:2], **attributes, output_shape=asked, auto_pad=auto_pad)


def convolution(d):
    op_type = d.choice(["Conv", "ConvTranspose"])
    operands, attributes = _convolution(d, transposed=op_type != "Conv")
    return one_node(op_type, *operands, **attributes, **_padding(d, attributes["kernel_shape"]))


def pool(d):
    window = _window(d, d.choice([1, 2, 2, 2, 3]))
    image = d.fed([d.randint(1, 2), d.randint(1, 5), *(d.randint(7, 10) for _ in window["strides"])])
    window |= _padding(d, window["kernel_shape"]) | {"ceil_mode": d.choice([0, 0, 1])}
    window |= {"strides": None} if d.random() < 0.1 else {}
    if d.random() < 0.5:
        return one_node("MaxPool", image, **window)
    return one_node("AveragePool", image, **window | {"dilations": None}, count_include_pad=d.randint(0, 1))


def indexing(d):
    shape, op_type = [size + 1 for size in d.shape(2, 4, 3)], d.choice(["Gather", "GatherElements", "GatherND"])
    lowest = -shape[0] * d.randint(0, 1)
    indices = d.integers(shape if op_type == "GatherElements" else [6, 1], lowest, shape[0])
    return one_node(op_type, d.fed(shape), indices)


def product(d):
    rows, depth, columns = d.shape(3, 3)
    if d.random() < 0.2:
        turned = d.randint(0, 1)
        return one_node(
            "Gemm", d.fed([depth, rows] if turned else [rows, depth]), d.floats([depth, columns]), transA=turned
        )
    batch = [d.randint(2, 3) for _ in range(d.randint(0, 3))]
    right = d.fed([*d.broadcastable(batch), depth, columns])
    return one_node("MatMul", d.fed([*d.broadcastable(batch), rows, depth]), d.choice([right, right.array]))


def einsum(d):
    sizes = {letter: d.choice([1, 2, 3, 3, 3]) for letter in "abcde"}
    left, right = (d.sample("abcde", d.choice([2, 3, 3, 4, 4])) for _ in range(2))
    if d.random() < 0.6:
        right = [left[0], *(letter for letter in right if letter != left[0])][: len(left)]
    shared = [letter for letter in left if letter in right]
    summed = shared[-1:] + d.sample(left + right, d.random() < 0.15)
    result = [letter for letter in dict.fromkeys(left + right) if letter not in summed]
    if d.random() < 0.3:
        d.shuffle(result)
    shapes = [[sizes[letter] if d.random() < 0.95 else 1 for letter in term] for term in (left, right)]
    equation = f"{''.join(left)},{''.join(right)}->{''.join(result)}"
    if d.random() < 0.15 and shared and shared[0] in result:
        equation = equation.replace(shared[0], "...")
    return one_node("Einsum", *map(d.fed, shapes), equation=equation)


def bias(d):
    side, layer = d.randint(2, 5), d.choice(["Conv <kernel_shape = [1, 1]>", "MatMul"])
    weights = d.floats([side, side, 1, 1] if "Conv" in layer else [side, side])
    between = d.choice(["Identity (t)", "Identity (t)", "Relu (t)", "Reshape (t, same)", "Sigmoid (t)"])
    nodes = f"t = {layer} (x, w) u = {between} y = {d.choice(['Add (u, c)', 'Add (u, c)', 'Add (c, u)', 'Sub (u, c)'])}"
    constant = d.floats([side, *[1] * d.randint(0, 2)])
    return few_nodes(nodes, x=d.fed([2, side, side, side]), w=weights, c=constant, same=[0, 0, 0, 0])


def ending(d):
    rank, groups = d.choice([2, 2, 3]), d.choice([1, 4])
    last = d.choice(["Relu (t)", "Sigmoid (t)", "Add (t, c)", "Mul (t, c)", "BatchNormalization (t, v, v, v, v)"])
    after = d.choice(["", "", "", "Identity", "Dropout", "Neg"])
    nodes = f"t = Conv <kernel_shape = {[1] * rank}, group = {groups}> (x, w) "
    nodes += f"u = {last} y = {after} (u)" if after else f"y = {last}"
    weights, channels = d.floats([8, 8 // groups, *[1] * rank]), d.floats([8, *[1] * rank])
    return few_nodes(nodes, x=d.fed([1, 8, *[3] * rank]), w=weights, c=channels, v=abs(d.floats([8])))


def stored_weights(d):
    dtype, filters = d.choice([np.int8, np.int8, np.uint8]), d.randint(2, 5)
    layer, image, shape, axis = d.choice(
        [
            ("Conv <kernel_shape = [1, 1]>", [1, 6, 3, 3], [filters, 6, 1, 1], 0),
            ("MatMul", [4, 6], [6, filters], 1),
            ("Gemm <transB = 1>", [4, 6], [filters, 6], 0),
        ]
    )
    scales = 0.1 + abs(d.floats(d.choice([[], [filters]])))
    nodes = f"v = DequantizeLinear <axis = {axis}> (w, s, z) y = {layer} (x, v)"
    weights = d.integers(shape, 0, 100).astype(dtype)
    return few_nodes(nodes, x=d.fed(image), w=weights, s=np.float32(scales), z=np.zeros(scales.shape, dtype))


def dynamic_product(d):
    depth = d.choice([16, 40, 100, 384])
    nodes = """q, qs, qz = DynamicQuantizeLinear (x) i = MatMulInteger (q, w, qz, z) f = Cast <to = 1> (i)
        m = Mul (qs, s) y = Mul (f, m)"""
    # No more rows than one tile holds: past that x86-64 is wrong, and no phone is.
    rows, weights = d.randint(1, 2048 // depth), d.integers([depth, 8], -60, 60).astype(np.int8)
    return few_nodes(nodes, x=d.fed([1, rows, depth]), w=weights, s=np.float32(0.03), z=np.int8(0))


def merged_copy(d):
    sides = d.choice([[4, 4, 4], [d.choice([2, 4, 4]) for _ in range(3)], [3, 2, 6]])
    steps = ["MaxPool <kernel_shape = [1, 1], strides = [1, 1]>"]
    steps.append(f"Transpose <perm = {d.choice([[0, 2, 3, 1], [0, 3, 1, 2], [0, 1, 3, 2]])}>")
    d.shuffle(steps)
    first = d.choice([steps[0], steps[0], "SpaceToDepth <blocksize = 2>"])
    return few_nodes(f"t = {first} (x) y = {steps[1]} (t)", x=d.fed([d.choice([1, 1, 2]), *sides]))


def attribute(d):
    shape = [size + 1 for size in d.shape(2, 4, 4)]
    x, axis, image = d.fed(shape), d.axis(shape), d.fed([1, 2, d.randint(3, 9), d.randint(3, 9)])
    reduction, keeps = d.choice(["ReduceL2", "ReduceSumSquare", "ReduceMax"]), d.choice([None, 0, 1])
    rounding = d.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
    scales, parts = np.float32([1, 1, *[d.choice([0.5, 1.5, 2, 3])] * 2]), d.randint(2, 3)
    mode, padding = d.choice(["linear", "nearest", "cubic"]), d.choice(["zeros", "border", "reflection"])
    makers = [
        lambda: one_node(reduction, x, [axis], keepdims=keeps, opset=18),
        lambda: one_node(reduction, x, axes=[axis], keepdims=keeps),
        lambda: one_node(d.choice(["Softmax", "LogSoftmax"]), x, axis=axis, opset=d.choice([11, 13])),
        lambda: one_node("ScatterND", x, [[1]], d.fed([1, *shape[1:]]), reduction=d.choice([None, "add", "mul"])),
        lambda: one_node("Resize", image, None, scales, mode=mode, nearest_mode=rounding),
        lambda: one_node("GridSample", image, d.fed([1, 6, 6, 2]), mode=mode, padding_mode=padding, opset=20),
        lambda: one_node("Split", x, axis=axis, num_outputs=parts, results=parts, opset=18),
        lambda: one_node("PRelu", x, d.floats(d.broadcastable(shape))),
        lambda: one_node("Mod", d.fed([64]), d.fed([64]), fmod=1),
    ]
    return d.choice(makers)()


MAKERS = {
    "reverse-slice": (flip,),
    "slice-bounds": (forward_slice,),
    "where-broadcast": (where,),
    "mirror-pad": (mirror_pad,),
    "constant-pad": (constant_pad,),
    "conv-transpose-output-shape": (output_shape,),
    "sliding-window": (convolution, pool),
    "negative-index": (indexing,),
    "matmul-operands": (product, einsum),
    "ignored-attribute": (attribute,),
    "unsafe-fusion": (bias,),
    "lost-output": (ending,),
    "quantised-op": (stored_weights, dynamic_product),
    "merged-copy": (merged_copy,),
}


def judged_by_mnn(engine, model, feeds):
    """Whether MNN gives what onnxruntime gives. None where onnxruntime refuses the graph or its result is empty."""
    path, converted = engine.scratch(".onnx"), None
    onnx.save(model, path)
    try:
        expected = engine.run_onnx(path, feeds, optimise=False).outputs
        if not all(array.size for array in expected.values()):
            return None
        converted = engine.convert(path)
        actual = engine.run_mnn(converted, feeds).outputs
    except OnnxRunError:
        return None
    except (ConvertError, MnnRunError):
        return Case(path, converted, False)
    return Case(path, converted, all(each.passed for each in compare_all(expected, actual, TOLERANCE)))


def seeded_feeds(model):
    rng = np.random.default_rng(0)
    shapes = {info.name: [dim.dim_value for dim in info.type.tensor_type.shape.dim] for info in model.graph.input}
    return {name: rng.standard_normal(shape).astype(np.float32) for name, shape in shapes.items()}


def sweep(engine, rule, count, seed):
    dice = Dice(f"{rule} {seed}")
    while count:
        if case := judged_by_mnn(engine, *dice.choice(MAKERS[rule])(dice)):
            count -= 1
            yield case
