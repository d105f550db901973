"""The shapes that MNN gives an op's outputs when it resizes a model."""

from math import ceil, prod

import numpy as np

from mobilediag.formats.mnn.shapes.movement import MOVEMENT_SHAPES
from mobilediag.formats.mnn.shapes.operands import (
    DEPENDS_ON_DATA,
    Operands,
    ShapeRule,
    UnknownShapeError,
    axis_in,
    broadcast,
    inserted,
    require,
    spliced,
)
from mobilediag.formats.mnn.shapes.windows import WINDOW_SHAPES
from mobilediag.ir.sizes import Shape

SIZED_BY_DATA = frozenset({"Where", "NonMaxSuppressionV2", "Unique", "Segment", "SetDiff1D"})
_SAME_SHAPE = """AbsVal BatchNorm Bnll Cast CastLike Copy CumProd CumSum Dequantize Dropout ELU Eltwise EltwiseInt8 Exp
    EyeLike FloatToInt8 Fmhca GroupNorm InstanceNorm Int8ToFloat LRN LayerNorm Log MatrixBandPart MoE Normalize PReLU
    Power QuantizedAdd QuantizedLogistic QuantizedSoftmax ReLU ReLU6 Reverse ReverseSequence Scale ScatterElements Selu
    SeqLen2Spatial Sigmoid Softmax SpatialProduct TanH Threshold UnaryOp ZeroGrad ZerosLike"""


def _broadcast(o: Operands) -> Shape:
    require(len(o) == (3 if o.op.type == "Select" else 2), "it has the wrong number of inputs")
    return broadcast(*map(o.shape, range(len(o))))


def _matmul(o: Operands) -> Shape:
    left, right = o.shape(0), o.shape(1)
    if o.get("transposeA") or o.get("adjX"):
        left = left[:-2] + left[-2:][::-1]
    if o.get("transposeB") or o.get("adjY"):
        right = right[:-2] + right[-2:][::-1]
    require(left[-1] == right[-2:][0], "the inner sizes differ")
    return broadcast(left[:-2], right[:-2]) + left[-2:-1] + right[-2:][1:]


def reduced_axes(o: Operands) -> tuple[int, ...]:
    named = o.get("dim") or len(o) > 1
    return tuple({axis_in(axis, max(o.rank, 1)) for axis in o.list_from("dim", 1)} if named else range(o.rank))


def _reduction(o: Operands) -> Shape:
    axes = reduced_axes(o)
    return tuple(
        1 if axis in axes else size for axis, size in enumerate(o.shape()) if o["keepDims"] or axis not in axes
    )


def _arg_extreme(o: Operands) -> Shape:
    if o.op.inputs[0].layout != "NC4HW4":
        return spliced(o.shape(), o["axis"])
    # Caffe's form keeps the axis, for the best few and perhaps their values.
    with_values = 2 if o["outMaxVal"] else 1
    if o["axis"] == 10000:
        return (o.shape()[0], with_values, o["topK"], 1)[: o.rank]
    innermost = max((axis for axis, size in enumerate(o.shape()) if axis and size > 1), default=1)
    return spliced(o.shape(), o["axis"] or innermost, o["topK"] * with_values)


def reported_shape(o: Operands) -> Shape:
    """The result of a Shape op."""
    shape = o.shape()
    if o.op.inputs[0].layout == "NC4HW4" and o.default_layout == "NHWC":
        shape = tuple((*shape, 1, 1, 1, 1)[axis] for axis in (0, 2, 3, 1))
    return shape[o["start"] if o.get("hasStart") else None : o["end"] if o.get("hasEnd") else None]


def _range(o: Operands) -> Shape:
    start, limit, step = (np.float32(o.value(index).flat[0]) for index in range(3))
    require(step, "the step is zero")
    with np.errstate(all="ignore"):
        return (max(ceil((limit - start) / step), 0),)


def _recurrent(o: Operands) -> Shape | list[Shape]:
    if o.op.type == "LSTM" and len(o.op.outputs) == 1:  # Caffe's form
        return (*o.shape()[:2], 1, o["outputCount"])
    steps, batch = o.shape()[:2]
    if o.op.type == "RNNSequenceGRU":
        state = (2 if o["isBidirectionalRNN"] else 1, batch, o["numUnits"])
        return [(steps, *state), state] if o["keepAllOutputs"] else state
    state = (o.shape(1)[0], batch, o["outputCount"])
    return [(steps, *state), state, state]


def _attention(o: Operands) -> Shape:
    batch, tokens, heads, width = o.shape()
    return (batch * tokens, heads * width, 1, 1) if o.get("output_c4") else (batch, tokens, heads * width)


def _rotary(o: Operands) -> list[Shape]:
    return [(1, o.shape()[0], o[heads], o["head_dim"]) for heads in ("num_head", "kv_num_head")]


def _stft(o: Operands) -> Shape:
    (batch, samples), frame = o.shape()[:2], o.shape(2)[0]
    return batch, (samples - frame) // o.ints(1)[0] + 1, frame // 2 + 1 if o["abs"] else frame, 2


def _non_zero(o: Operands) -> Shape:
    if not o.op.params:  # old files have none, and get room for every element
        return prod(o.shape()), o.rank
    return (int(np.count_nonzero(o.value(0) > 0)), o.rank) if o.op.inputs[0].constant else _depends_on_data(o)


def _depends_on_data(_: Operands) -> Shape:
    raise UnknownShapeError(DEPENDS_ON_DATA)


SHAPE_RULES: dict[str, ShapeRule] = {
    **MOVEMENT_SHAPES,
    **WINDOW_SHAPES,
    **dict.fromkeys(_SAME_SHAPE.split(), lambda o: o.shape()),
    "Identity": lambda o: [o.shape(index) for index in range(len(o))],
    **dict.fromkeys(("BinaryOp", "Select"), _broadcast),
    **dict.fromkeys(("MatMul", "BatchMatMul"), _matmul),
    "InnerProduct": lambda o: (o.shape()[0], o["outputCount"], 1, 1)[: o.rank],
    **dict.fromkeys(("Reduction", "Moments"), _reduction),
    **dict.fromkeys(("ArgMax", "ArgMin"), _arg_extreme),
    "TopKV2": lambda o: spliced(o.shape(), o.ints(2)[0] if len(o) > 2 else -1, o.ints(1)[0]),
    "CosineSimilarity": lambda o: spliced(o.shape(), o.ints(2)[0]),
    "Det": lambda o: o.shape()[:-2],
    "Svd": lambda o: [o.shape()[1:], o.shape(), o.shape()[1:] * 2],
    "Histogram": lambda o: (o["outMaxVal"],),
    "Stft": _stft,
    "DynamicQuant": lambda o: [o.shape(), (1,), (1,)],
    "Shape": lambda o: (len(reported_shape(o)),),
    **dict.fromkeys(("Size", "Rank"), lambda _: ()),
    **dict.fromkeys(("Fill", "RandomUniform", "RandomNormal"), lambda o: tuple(o.ints(0))),
    "Range": _range,
    "LinSpace": lambda o: (o.ints(2)[0],),
    "OneHot": lambda o: inserted(o.shape(), o["axis"], o.ints(1)[0]),
    "UnravelIndex": lambda o: (o.shape(1)[0], prod(o.shape())) if o.rank else (o.shape(1)[0],),
    **dict.fromkeys(("LSTM", "RNN", "RNNSequenceGRU"), _recurrent),
    "LSTMBlockCell": lambda o: o.shape(1),
    "Attention": _attention,
    "RoPE": _rotary,
    "FmhaV2": lambda o: spliced(o.shape(), 2, o.shape()[2] // 3),
    "SplitGeLU": lambda o: spliced(o.shape(), 2, o.shape()[2] // 2),
    **dict.fromkeys(SIZED_BY_DATA, _depends_on_data),
    "Where": _non_zero,
}
