"""Seeded random ONNX graphs of movement ops, broadcasts, reductions, products and convolutions.

`random_model(seed)` is always valid and runs in onnxruntime. Each step below adds a node or a short idiom to a
tensor, and returns None where that tensor doesn't suit it.
"""

import random
from math import prod
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

MAX_RANK = 7
MAX_ELEMENTS = 200_000
SIDES = (1, 1, 2, 2, 3, 4, 4, 5, 6, 7, 8, 12, 16, 20)


class Var(NamedTuple):
    name: str
    shape: tuple

    @property
    def rank(self):
        return len(self.shape)


class TooLargeError(Exception):
    pass


class Builder:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.values = np.random.default_rng(seed)
        self.nodes, self.inputs, self.constants, self.tensors = [], [], [], []

    def chance(self, probability):
        return self.rng.random() < probability

    def shape(self, rank):
        shape = [self.rng.choice(SIDES) for _ in range(rank)]
        while prod(shape) > MAX_ELEMENTS // 10:
            axis = self.rng.randrange(rank)
            shape[axis] = max(1, shape[axis] // 2)
        return shape

    def axes(self, rank, most=None):
        return sorted(self.rng.sample(range(rank), self.rng.randint(1, min(rank, most or rank))))

    def spelled(self, axis, rank):
        return axis - rank if self.chance(0.25) else axis

    def input(self, shape):
        name = f"x{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return Var(name, tuple(shape))

    def constant(self, values, dtype=np.int64):
        array = np.asarray(values, dtype)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return Var(self.constants[-1].name, array.shape)

    def weight(self, shape):
        return self.constant(self.values.uniform(-1, 1, shape), np.float32)

    def operand(self, shape, constant=0.3):
        """A tensor of that shape: an earlier result, a weight or a new input."""
        earlier = [tensor for tensor in self.tensors if tensor.shape == tuple(shape)]
        if earlier and self.chance(0.5):
            return self.rng.choice(earlier)
        return self.weight(shape) if self.chance(constant) else self.input(shape)

    def add_many(self, op_type, inputs, shapes, **attributes):
        if any(len(shape) > MAX_RANK or prod(shape) > MAX_ELEMENTS for shape in shapes):
            raise TooLargeError
        number = len(self.nodes)
        outputs = [Var(f"t{number}" + f"_{i}" * (i > 0), tuple(shape)) for i, shape in enumerate(shapes)]
        names = [[var.name if var else "" for var in side] for side in (inputs, outputs)]
        self.nodes.append(helper.make_node(op_type, *names, name=f"{op_type}_{number}", **attributes))
        return outputs

    def add(self, op_type, inputs, shape, **attributes):
        return self.add_many(op_type, inputs, [shape], **attributes)[0]


def replaced(shape, axis, *sizes):
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def divisors(size):
    return [d for d in range(1, size + 1) if size % d == 0]


def tile(b, x):
    repeats = [b.rng.choice((1, 1, 1, 2, 2, 3, 5, 8)) for _ in x.shape]
    return b.add("Tile", [x, b.constant(repeats)], [s * r for s, r in zip(x.shape, repeats, strict=True)])


def unsqueeze(b, x):
    axis = b.rng.randint(0, x.rank)
    shape = (*x.shape[:axis], 1, *x.shape[axis:])
    return b.add("Unsqueeze", [x, b.constant([b.spelled(axis, x.rank + 1)])], shape)


def squeeze(b, x):
    if 1 not in x.shape or x.rank < 2:
        return None
    axis = b.rng.choice([axis for axis, size in enumerate(x.shape) if size == 1])
    return b.add("Squeeze", [x, b.constant([b.spelled(axis, x.rank)])], replaced(x.shape, axis))


def expand(b, x):
    for _ in range(b.rng.randint(1 not in x.shape, 2)):
        x = unsqueeze(b, x)
    shape = [b.rng.choice((1, 2, 3, 4, 8)) if size == 1 else size for size in x.shape]
    shape = [b.rng.randint(1, 4)] * b.chance(0.2) + shape
    return b.add("Expand", [x, b.constant(shape)], shape)


def transpose(b, x):
    if x.rank < 2:
        return None
    perm = b.rng.sample(range(x.rank), x.rank)
    return b.add("Transpose", [x], [x.shape[axis] for axis in perm], perm=perm)


def reshape(b, x):
    shape = x.shape
    for _ in range(b.rng.randint(1, 2)):
        axis = b.rng.randrange(len(shape))
        if axis and b.chance(0.5):
            shape = (*shape[: axis - 1], shape[axis - 1] * shape[axis], *shape[axis + 1 :])
        else:
            part = b.rng.choice(divisors(shape[axis]))
            shape = replaced(shape, axis, part, shape[axis] // part)
    written = replaced(shape, b.rng.randrange(len(shape)), -1) if b.chance(0.3) else shape
    return b.add("Reshape", [x, b.constant(written)], shape)


def flatten(b, x):
    axis = b.rng.randint(1, x.rank)
    return b.add("Flatten", [x], (prod(x.shape[:axis]), prod(x.shape[axis:])), axis=axis)


def slice_(b, x):
    axes, shape, bounds = b.axes(x.rank, 4), list(x.shape), []
    for axis in axes:
        start = b.rng.randrange((x.shape[axis] + 1) // 2)
        end = 2**31 - 1 if b.chance(0.3) else b.rng.randint(start + 1, x.shape[axis])
        bounds.append((-1, -(2**31), -1) if b.chance(0.06) else (start, end, b.rng.choice((1, 1, 1, 2, 3))))
        shape[axis] = len(range(x.shape[axis])[slice(*bounds[-1])])
    starts, ends, steps = zip(*bounds, strict=True)
    return b.add("Slice", [x, *map(b.constant, (starts, ends, axes, steps))], shape)


def split(b, x):
    axis = b.rng.randrange(x.rank)
    if x.shape[axis] < 2:
        return None
    cuts = sorted(b.rng.sample(range(1, x.shape[axis]), min(x.shape[axis] - 1, b.rng.randint(1, 2))))
    sizes = np.diff([0, *cuts, x.shape[axis]]).tolist()
    parts = b.add_many("Split", [x, b.constant(sizes)], [replaced(x.shape, axis, s) for s in sizes], axis=axis)
    b.rng.shuffle(parts)
    b.tensors += parts[1:]
    return parts[0]


def pad(b, x):
    mode = b.rng.choice(("constant", "constant", "reflect", "edge"))
    axes = b.axes(x.rank, 3)
    most = [(min(2, size - 1) if mode == "reflect" else 2) * (axis in axes) for axis, size in enumerate(x.shape)]
    pads = [b.rng.randint(0, limit) for limit in most * 2]
    shape = [size + pads[axis] + pads[axis + x.rank] for axis, size in enumerate(x.shape)]
    value = [b.constant(0.5, np.float32)] if mode == "constant" and b.chance(0.3) else []
    return b.add("Pad", [x, b.constant(pads), *value], shape, mode=mode)


def concat(b, x):
    axis = b.rng.randrange(x.rank)
    sizes = [b.rng.choice((x.shape[axis], 1, 3, 4)) for _ in range(b.rng.randint(1, 3))]
    parts = [x, *(b.operand(replaced(x.shape, axis, size)) for size in sizes)]
    b.rng.shuffle(parts)
    return b.add("Concat", parts, replaced(x.shape, axis, x.shape[axis] + sum(sizes)), axis=b.spelled(axis, x.rank))


def gather(b, x):
    axis = b.rng.randrange(x.rank)
    shape = b.rng.choice([(1,), (2,), (3,), (7,), (2, 3)] + [()] * 2 * (x.rank > 1))
    indices = b.constant(b.values.integers(0, x.shape[axis], shape))
    return b.add("Gather", [x, indices], replaced(x.shape, axis, *shape), axis=axis)


def depth_to_space(b, x):
    if x.rank != 4 or x.shape[1] % 4:
        return None
    n, c, h, w = x.shape
    return b.add("DepthToSpace", [x], (n, c // 4, h * 2, w * 2), blocksize=2, mode=b.rng.choice(("DCR", "CRD")))


def space_to_depth(b, x):
    if x.rank != 4 or x.shape[2] % 2 or x.shape[3] % 2:
        return None
    n, c, h, w = x.shape
    return b.add("SpaceToDepth", [x], (n, c * 4, h // 2, w // 2), blocksize=2)


def partner_shape(b, shape, grow=0.25):
    """A shape that broadcasts with the given one."""
    grows = b.chance(grow)
    sizes = [b.rng.choice((1, 2, 3, 5)) if grows and s == 1 else b.rng.choice((s, s, 1)) for s in shape]
    return sizes[b.rng.randint(0, len(sizes)) :] if b.chance(0.3) else sizes


def binary(b, x):
    operands = [x, b.operand(partner_shape(b, x.shape))]
    b.rng.shuffle(operands)
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    return b.add(b.rng.choice(("Add", "Add", "Mul", "Mul", "Sub", "Max")), operands, shape)


def where(b, x):
    test = b.operand(partner_shape(b, x.shape), constant=0)
    operands = [x, b.operand(partner_shape(b, x.shape))]
    b.rng.shuffle(operands)
    try:
        shape = np.broadcast_shapes(test.shape, *(operand.shape for operand in operands))
    except ValueError:
        return None
    return b.add("Where", [b.add("Greater", [test, b.constant(0.25, np.float32)], test.shape), *operands], shape)


def unary(b, x):
    return b.add(b.rng.choice(("Relu", "Relu", "Sigmoid", "Tanh", "Abs", "Neg")), [x], x.shape)


def softmax(b, x):
    return b.add("Softmax", [x], x.shape, axis=b.spelled(b.rng.randrange(x.rank), x.rank))


def reduce(b, x):
    axes = b.axes(x.rank, 3)
    keep = len(axes) == x.rank or b.chance(0.5)
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keep or axis not in axes]
    if b.chance(0.4):
        return b.add("ReduceSum", [x, b.constant(axes)], shape, keepdims=int(keep))
    return b.add(b.rng.choice(("ReduceMean", "ReduceMax")), [x], shape, axes=axes, keepdims=int(keep))


def matmul(b, x):
    if x.rank < 2:
        return None
    batch = partner_shape(b, x.shape[:-2]) if b.chance(0.6) else []
    right = b.operand((*batch, x.shape[-1], b.rng.choice(SIDES)), constant=0.2 if batch else 0.7)
    shape = (*np.broadcast_shapes(x.shape[:-2], tuple(batch)), x.shape[-2], right.shape[-1])
    return b.add("MatMul", [x, right], shape)


def einsum(b, x):
    if not 2 <= x.rank <= 5:
        return None
    left = "abcde"[: x.rank]
    sizes = dict(zip(left, x.shape, strict=True), z=b.rng.choice(SIDES))
    summed = b.rng.choice(left[1:])
    batch = left.replace(summed, "")[: b.rng.randrange(x.rank - 1)]
    right = batch + b.rng.choice((summed + "z", "z" + summed))
    result = left.replace(summed, "") + "z"
    other = b.operand([sizes[letter] for letter in right], constant=0.2)
    return b.add("Einsum", [x, other], [sizes[letter] for letter in result], equation=f"{left},{right}->{result}")


def window(b, sides):
    """The attributes of a sliding window, and the sizes that it leaves."""
    kernel = [min(side, b.rng.choice((1, 2, 3, 3))) for side in sides]
    strides = [b.rng.choice((1, 1, 2))] * len(sides)
    pads = [k // 2 for k in kernel] if b.chance(0.5) else [0] * len(sides)
    left = [(side + 2 * p - k) // s + 1 for side, k, s, p in zip(sides, kernel, strides, pads, strict=True)]
    return {"kernel_shape": kernel, "strides": strides, "pads": pads * 2}, left


def convolution(b, x):
    if x.rank not in (3, 4, 5) or x.shape[1] > 64:
        return None
    n, channels, *sides = x.shape
    group = b.rng.choice((channels, b.rng.choice(divisors(channels)))) if b.chance(0.4) else 1
    filters = group * b.rng.choice((1, 1, 2) if group > 1 else (2, 3, 4, 8, 16))
    attributes, left = window(b, sides)
    weights = [b.weight((filters, channels // group, *attributes["kernel_shape"])), b.weight((filters,))]
    return b.add("Conv", [x, *weights[: b.rng.randint(1, 2)]], (n, filters, *left), group=group, **attributes)


def conv_transpose(b, x):
    if x.rank != 4 or x.shape[1] > 64:
        return None
    (n, channels, h, w), filters = x.shape, b.rng.choice((2, 3, 4, 8))
    weight = b.weight((channels, filters, 2, 2))
    return b.add("ConvTranspose", [x, weight], (n, filters, h * 2, w * 2), kernel_shape=[2, 2], strides=[2, 2])


def pool(b, x):
    if x.rank not in (4, 5):
        return None
    if b.chance(0.2):
        return b.add("GlobalAveragePool", [x], (*x.shape[:2], *[1] * (x.rank - 2)))
    attributes, left = window(b, x.shape[2:])
    return b.add(b.rng.choice(("MaxPool", "AveragePool")), [x], (*x.shape[:2], *left), **attributes)


def resize(b, x):
    if x.rank != 4:
        return None
    (n, c, h, w), scales = x.shape, b.constant([1, 1, 2, 2], np.float32)
    return b.add("Resize", [x, None, scales], (n, c, h * 2, w * 2), mode=b.rng.choice(("nearest", "linear")))


MOVEMENT = [tile, expand, transpose, slice_, pad, concat, reshape] * 2
MOVEMENT += [unsqueeze, squeeze, flatten, split, gather, depth_to_space, space_to_depth]
ARITHMETIC = [binary] * 4 + [where, unary, unary, softmax, reduce, reduce, matmul, matmul, einsum]
SPATIAL = [convolution] * 6 + [pool, pool, conv_transpose, resize]
# Per family: the steps to draw from, and the ranks of the first input.
FAMILIES = {
    "movement": (MOVEMENT, (2, 3, 4, 4, 5, 5, 6, 6)),
    "broadcast": (MOVEMENT + ARITHMETIC * 3, (2, 3, 4, 4, 5, 5, 6)),
    "convolution": (MOVEMENT + ARITHMETIC + SPATIAL * 4, (3, 4, 4, 4, 4, 5)),
}


def family_of(seed):
    return list(FAMILIES)[seed % len(FAMILIES)]


def random_model(seed, steps=None, most_steps=8):
    """A chain or a DAG of up to `most_steps` of the given steps, by default those of the seed's family."""
    b = Builder(seed)
    family_steps, ranks = FAMILIES[family_of(seed)]
    b.tensors.append(b.input(b.shape(b.rng.choice(ranks))))
    branching, remaining = b.rng.choice((0, 0.3)), b.rng.randint(1, most_steps)
    for _ in range(200):
        before = len(b.nodes)
        x = b.rng.choice(b.tensors) if b.chance(branching) else b.tensors[-1]
        try:
            result = b.rng.choice(steps or family_steps)(b, x)
        except TooLargeError:
            result = None
        if result is None:
            del b.nodes[before:]
            continue
        b.tensors.append(result)
        remaining -= 1
        if not remaining:
            break
    if not b.nodes:
        b.tensors.append(unary(b, b.tensors[0]))
    read = {name for node in b.nodes for name in node.input}
    ends = [helper.make_tensor_value_info(t.name, TensorProto.FLOAT, t.shape) for t in b.tensors if t.name not in read]
    inputs, constants = ([item for item in items if item.name in read] for items in (b.inputs, b.constants))
    graph = helper.make_graph(b.nodes, f"random_{seed}", inputs, ends, constants)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
