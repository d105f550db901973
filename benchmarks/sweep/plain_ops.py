"""Makers for the ops that compute on elements, reduce them or move them."""

import numpy as np
from onnx import helper

from benchmarks.sweep.draws import Case, Draw, floats, graph, ints, makes


@makes(
    "Abs Neg Sign Relu Ceil Floor Round Exp Erf Sin Cos Tan Atan Sinh Asinh Tanh Sigmoid Softplus Softsign HardSwish"
)
@makes("Reciprocal Identity Shape Size")
def _unary(d: Draw, op: str) -> Case:
    return graph(op, [d.anything(0)])


@makes("Elu Selu Celu LeakyRelu ThresholdedRelu HardSigmoid")
def _activation(d: Draw, op: str) -> Case:
    return graph(op, [d.tensor(d.shape(0))], alpha=d.one(None, 0.3, 2.0))


@makes("Add Sub Mul Div Mod Pow Max Min Sum Mean Equal Less LessOrEqual Greater GreaterOrEqual And Or Xor")
def _binary(d: Draw, op: str) -> Case:
    shape, dtype = d.shape(0, 5), "bool" if op in ("And", "Or", "Xor") else d.dtype()
    count = d.one(2, 2, 3) if op in ("Max", "Min", "Sum", "Mean") else 2
    first, *rest = (d.tensor(d.narrowed(shape), dtype) for _ in range(count))
    if op in ("Div", "Mod", "Pow"):
        rest = [np.asarray(abs(rest[0]) % 3 + 1, dtype)]
    return graph(op, [first, *map(d.either, rest)], fmod=d.one(0, 1) if op == "Mod" else None)


@makes("Where")
def _where(d: Draw, op: str) -> Case:
    shape, dtype = d.shape(0), d.dtype()
    return graph(
        op, [d.tensor(d.narrowed(shape), "bool"), *(d.either(d.tensor(d.narrowed(shape), dtype)) for _ in "ab")]
    )


@makes("Cast")
def _cast(d: Draw, op: str) -> Case:
    return graph(op, [np.asarray(abs(d.anything(0)))], to=helper.np_dtype_to_tensor_dtype(np.dtype(d.dtype())))


@makes("Clip")
def _clip(d: Draw, op: str) -> Case:
    x = d.anything(0)
    return graph(op, [x, *(d.one(None, d.either(np.asarray(bound, x.dtype))) for bound in (1, 3))])


@makes("PRelu")
def _prelu(d: Draw, op: str) -> Case:
    shape = d.shape(1, 5)
    return graph(op, [d.tensor(shape), d.either(d.tensor(d.narrowed(shape)))])


@makes("ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceLogSumExp ReduceSumSquare")
def _reduce(d: Draw, op: str) -> Case:
    x, opset, keep = d.anything(), d.one(11, 18), d.one(None, 0, 1)
    axes = d.one(None, [], *[d.axes(x.ndim)] * 4)
    if opset == 11:
        return graph(op, [x], opset, axes=axes or None, keepdims=keep)
    return graph(op, [x, None if axes is None else ints(axes)], opset, keepdims=keep)


@makes("ArgMax ArgMin")
def _search(d: Draw, op: str) -> Case:
    x = d.anything()
    return graph(op, [x], axis=d.one(None, d.axis(x.ndim)), keepdims=d.one(None, 0, 1))


@makes("Softmax LogSoftmax LpNormalization Flatten")
def _along_axis(d: Draw, op: str) -> Case:
    x = d.tensor(d.shape(2, 5))
    return graph(op, [x], d.one(11, 13, 17), axis=d.one(None, *[d.axis(x.ndim)] * 3))


@makes("CumSum")
def _cumsum(d: Draw, op: str) -> Case:
    x = d.anything()
    return graph(op, [x, ints(d.axis(x.ndim))], exclusive=d.one(None, 1), reverse=d.one(None, 1))


@makes("TopK")
def _top(d: Draw, op: str) -> Case:
    shape = d.shape()
    x, axis = d.tensor(shape, d.one("float32", "int64"), -(10**6), 10**6), d.axis(len(shape))
    return graph(op, [x, ints([d.randint(1, shape[axis])])], outputs=2, axis=axis, largest=d.one(None, 0))


@makes("Transpose")
def _transpose(d: Draw, op: str) -> Case:
    x = d.anything(1, 5)
    return graph(op, [x], perm=d.one(None, *[d.sample(range(x.ndim), x.ndim)] * 3))


@makes("Tile Expand")
def _repeat(d: Draw, op: str) -> Case:
    shape = d.shape()
    if op == "Tile":
        return graph(op, [d.tensor(shape, d.dtype()), ints([d.one(1, 1, 2, 3) for _ in shape])])
    return graph(op, [d.tensor(d.narrowed(shape), d.dtype()), ints(d.narrowed(shape))])


@makes("Concat")
def _concat(d: Draw, op: str) -> Case:
    shape, dtype = d.shape(), d.dtype()
    axis = d.randrange(len(shape))
    parts = [d.tensor([*shape[:axis], d.one(0, 1, 2, 5), *shape[axis + 1 :]], dtype) for _ in range(d.randint(1, 3))]
    return graph(op, [parts[0], *map(d.either, parts[1:])], axis=axis - d.one(0, len(shape)))


@makes("Split")
def _split(d: Draw, op: str) -> Case:
    x = d.anything()
    axis = d.axis(x.ndim)
    sizes = [first := d.randint(0, x.shape[axis]), x.shape[axis] - first]
    if d.one(True, False):
        return graph(op, [x], 11, 2, axis=axis, split=sizes)
    return graph(op, [x, ints(sizes)], 17, 2, axis=axis)


@makes("Slice")
def _slice(d: Draw, op: str) -> Case:
    x = d.anything()
    axes = d.axes(x.ndim)
    starts, ends = ([d.one(0, 1, -1, -2, 3, far, far) for _ in axes] for far in (0, 2**62))
    steps = [d.one(1, 1, 1, 2, 3, -1, -2) for _ in axes]
    bounds = [(a, b) if step > 0 else (-1 - a, -1 - b) for a, b, step in zip(starts, ends, steps, strict=True)]
    return graph(op, [x, *map(ints, (*zip(*bounds, strict=True), axes, steps))])


@makes("Pad")
def _pad(d: Draw, op: str) -> Case:
    x, mode = d.anything(), d.one(None, "constant", "reflect", "edge")
    pads = [min(d.one(0, 0, 0, 1, 2), size - 1) for size in x.shape * 2]
    return graph(op, [x, ints(pads), d.one(None, d.either(np.asarray(1, x.dtype)))], mode=mode)


@makes("Trilu")
def _trilu(d: Draw, op: str) -> Case:
    return graph(op, [d.anything(2), d.one(None, ints(d.randint(-2, 2)))], upper=d.one(None, 0))


@makes("Gather GatherElements ScatterElements")
def _index(d: Draw, op: str) -> Case:
    x = d.anything()
    axis = d.axis(x.ndim)
    length = x.shape[axis]
    if op == "Gather":
        return graph(op, [x, d.either(d.tensor(d.shape(0, 2), "int64", -length, length))], axis=axis)
    indices = d.tensor(x.shape).argsort(axis)[tuple(slice(d.randint(1, size)) for size in x.shape)].copy()
    updates = d.tensor(indices.shape, x.dtype.name) if op == "ScatterElements" else None
    return graph(op, [x, d.either(indices), updates], axis=axis)


@makes("GatherND ScatterND")
def _index_rows(d: Draw, op: str) -> Case:
    x = d.anything()
    depth, outer = d.randint(1, x.ndim), d.one([1], [2], [1, 2], [2, 1, 1], [])
    rows = np.argwhere(np.ones(x.shape[:depth]))
    indices = np.resize(rows[d.sample(range(len(rows)), len(rows))], [*outer, depth])
    updates = d.tensor([*outer, *x.shape[depth:]], x.dtype.name) if op == "ScatterND" else None
    return graph(op, [x, d.either(indices), updates])


@makes("OneHot")
def _one_hot(d: Draw, op: str) -> Case:
    indices = d.tensor(d.shape(1, 3), d.one("int64", "int64", "float32"), 0, 5)
    values = d.one(floats, ints)([0, 1])
    return graph(op, [abs(indices), d.one(ints, ints, floats)(5), values], axis=d.one(None, d.axis(indices.ndim + 1)))
