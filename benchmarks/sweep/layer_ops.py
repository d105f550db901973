"""Makers for the ops that are a layer of a network."""

import numpy as np

from benchmarks.sweep.draws import Case, Constant, Draw, floats, graph, ints, makes


@makes("MatMul")
def _matmul(d: Draw, op: str) -> Case:
    batch, (rows, depth, columns) = d.shape(0, 2), d.shape(3, 3)
    dtype = d.one(*["float32"] * 6, "int64", "float16")
    left = d.one([depth], *[[*d.narrowed(batch), rows, depth]] * 4)
    right = d.one([depth], *[[*d.narrowed(batch), depth, columns]] * 4)
    return graph(op, [d.tensor(left, dtype), d.either(d.tensor(right, dtype))])


@makes("Gemm")
def _gemm(d: Draw, op: str) -> Case:
    (rows, depth, columns), flip_a, flip_b = d.shape(3, 3), d.one(0, 0, 1), d.one(0, 1)
    a, b = (
        d.tensor([depth, rows] if flip_a else [rows, depth]),
        d.tensor([columns, depth] if flip_b else [depth, columns]),
    )
    bias = d.one(None, d.either(d.tensor(d.narrowed([rows, columns]))))
    return graph(
        op, [a, d.either(b), bias], transA=flip_a, transB=flip_b, alpha=d.one(None, 0.5), beta=d.one(None, 2.0)
    )


@makes("Conv ConvTranspose")
def _convolution(d: Draw, op: str) -> Case:
    axes = d.one(1, 2, 2, 3)
    shape, kernel = d.image(axes), [d.one(1, 2, 3) for _ in range(axes)]
    group = d.one(1, 1, shape[1], 2 - shape[1] % 2)
    each = d.one(1, 2, 5)
    weights = [group * each, shape[1] // group] if op == "Conv" else [shape[1], each]
    operands = [d.tensor(size) for size in ([*weights, *kernel], [group * each])][: d.one(1, 2)]
    strides = d.each(axes, 1, 2, 3)
    extra = [d.randrange(stride) for stride in strides] if strides and op == "ConvTranspose" else None
    return graph(
        op, [d.tensor(shape), *(operands if d.random() < 0.3 else map(Constant, operands))], group=group,
        kernel_shape=kernel, strides=strides, dilations=d.each(axes, 1, 1, 2), pads=d.each(2 * axes, 0, 1),
        output_padding=extra,
    )  # fmt: skip


@makes("MaxPool AveragePool LpPool")
def _pool(d: Draw, op: str) -> Case:
    axes = d.one(1, 2, 2, 3)
    padding = d.one({"auto_pad": d.one("SAME_UPPER", "VALID")}, *[{"pads": [d.one(0, 1) for _ in range(axes)] * 2}] * 3)
    return graph(
        op, [d.tensor(d.image(axes))], 19, kernel_shape=[d.one(2, 3, 5) for _ in range(axes)],
        strides=[d.one(1, 2, 3) for _ in range(axes)], ceil_mode=d.one(0, 0, 1),
        count_include_pad=d.one(0, 1) if op == "AveragePool" else None, **padding,
    )  # fmt: skip


@makes("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def _global_pool(d: Draw, op: str) -> Case:
    return graph(op, [d.tensor(d.image(d.randint(1, 3)))])


@makes("BatchNormalization InstanceNormalization")
def _channel_norm(d: Draw, op: str) -> Case:
    shape = d.image(d.randint(op == "InstanceNormalization", 3))
    stored = [abs(d.tensor(shape[1:2])) + 1 for _ in range(4 if op == "BatchNormalization" else 2)]
    return graph(op, [d.tensor(shape), *(stored if d.random() < 0.2 else map(Constant, stored))], epsilon=1e-5)


@makes("LayerNormalization")
def _layer_norm(d: Draw, op: str) -> Case:
    shape = d.shape()
    axis = d.axis(len(shape))
    affine = [d.either(d.tensor(d.one(shape[axis:], shape[axis:], shape[-1:]))) for _ in range(d.one(1, 2))]
    return graph(op, [d.tensor(shape), *affine], axis=axis)


@makes("LRN")
def _lrn(d: Draw, op: str) -> Case:
    return graph(op, [d.tensor(d.image(2))], size=d.one(1, 3, 5), alpha=0.5, bias=d.one(None, 2.0))


@makes("Resize")
def _resize(d: Draw, op: str) -> Case:
    shape, mode = d.image(d.one(1, 2, 2, 2, 3)), d.one(None, "nearest", "nearest", "linear", "linear", "cubic")
    scales = [1, 1, *(d.one(0.5, 0.6, 1, 1.5, 1.7, 2, 3) for _ in shape[2:])]
    sizes = [*shape[:2], *(d.one(1, 3, 4, 9, 12, 16) for _ in shape[2:])]
    if mode != "cubic" and d.random() < 0.1:
        return graph(op, [d.tensor(shape), floats(scales)], 10, mode=mode)
    return graph(
        op, [d.tensor(shape), None, *d.one([floats(scales)], [None, ints(sizes)])], mode=mode,
        coordinate_transformation_mode=d.one(None, "pytorch_half_pixel", "align_corners", "asymmetric"),
        nearest_mode=d.one(None, "floor"), cubic_coeff_a=d.one(None, None, -0.5),
    )  # fmt: skip


@makes("GridSample")
def _grid_sample(d: Draw, op: str) -> Case:
    shape = d.image(d.one(2, 2, 3))
    grid = d.tensor([shape[0], *d.image(len(shape) - 2)[2:], len(shape) - 2]) / 3
    mode, padding = d.one(None, "linear", "nearest"), d.one(None, "border")
    return graph(op, [d.tensor(shape), grid], 20, mode=mode, padding_mode=padding, align_corners=d.one(0, 1))


@makes("DepthToSpace SpaceToDepth")
def _blocks(d: Draw, op: str) -> Case:
    block, (batch, channels, rows, columns) = d.one(2, 3), d.image(2)
    if op == "SpaceToDepth":
        return graph(op, [d.tensor([batch, channels, rows * block, columns * block])], blocksize=block)
    return graph(op, [d.tensor([batch, channels * block**2, rows, columns])], blocksize=block, mode=d.one(None, "CRD"))


@makes("RoiAlign")
def _roi_align(d: Draw, op: str) -> Case:
    shape, boxes = d.image(2), np.asarray([[0.5, 1, 4, 4.5], [1, 0, 3, 2]], "float32")
    operands = [d.tensor(shape), boxes, d.tensor([2], "int64", 0, shape[0])]
    return graph(op, operands, d.one(10, 16), output_height=2, output_width=3, sampling_ratio=d.one(0, 2))


@makes("LSTM GRU RNN")
def _recurrent(d: Draw, op: str) -> Case:
    steps, batch, width, hidden, ways = d.one(1, 4), d.one(1, 3), 5, 6, d.one(1, 2)
    gates = hidden * {"LSTM": 4, "GRU": 3, "RNN": 1}[op]
    states = [d.tensor([ways, batch, hidden]) for _ in range(1 + (op == "LSTM"))]
    weights = [d.weights(ways, gates, width), d.weights(ways, gates, hidden), d.one(None, d.weights(ways, 2 * gates))]
    lengths = d.tensor([batch], "int32", 1, steps + 1) if d.random() < 0.2 else None
    return graph(
        op, [d.tensor([steps, batch, width]), *weights, lengths, *d.one([], states)], outputs=1 + len(states),
        hidden_size=hidden, direction="bidirectional" if ways == 2 else None,
        linear_before_reset=1 if op == "GRU" else None, clip=d.one(None, None, None, 0.5),
    )  # fmt: skip


@makes("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def _loss(d: Draw, op: str) -> Case:
    batch, *rest = d.shape(1, 3)
    operands = [d.tensor([batch, 4, *rest]), d.tensor([batch, *rest], "int64", 0, 4), d.one(None, floats([1, 2, 3, 4]))]
    return graph(op, operands, reduction=d.one(None, "none", "sum"), ignore_index=d.one(None, 1, -100))
