"""The element type and layout of an op's outputs. Neither depends on sizes, so both are known past unknown shapes."""

from typing import cast, get_args

from mobilediag.ir.graph import Layout, Op, Tensor
from mobilediag.ir.ops import MNN_COMPARISONS, OpClass, mnn_ops, op_class

_HELD_AS = {
    **dict.fromkeys(("DT_INT32", "DT_INT64", "DT_BOOL", "DT_QINT32"), "int32"),
    **dict.fromkeys(("DT_INT8", "DT_QINT8"), "int8"),
    **dict.fromkeys(("DT_UINT8", "DT_QUINT8"), "uint8"),
    **dict.fromkeys(("DT_INT16", "DT_QINT16"), "int16"),
    **dict.fromkeys(("DT_UINT16", "DT_QUINT16"), "uint16"),
}
_INDEX_OUTPUTS = (*mnn_ops(OpClass.SHAPE), "Where", "NonMaxSuppressionV2", "UnravelIndex", "TensorArraySize")
_FLOAT_OUTPUTS = ("Int8ToFloat", "Dequantize", "LinSpace", "Histogram", "PriorBox", "DetectionPostProcess")
_FIXED_TYPES = {
    **dict.fromkeys(_INDEX_OUTPUTS, "int32"),
    **dict.fromkeys(_FLOAT_OUTPUTS, "float32"),
    **dict.fromkeys(("FloatToInt8", "DynamicQuant"), "int8"),
}
_LATER_OUTPUTS = {"TopKV2": "int32", "Pooling": "int32", "Unique": "int32", "DynamicQuant": "float32"}
_TYPE_PARAMETER = {"Cast": "dstT", "RandomUniform": "type", "RandomNormal": "type", "TensorArray": "T"}
# Where an output doesn't take after the first input.
_LIKE_INPUT = {"Select": 1, "Fill": 1, "ScatterNd": 1, "TensorArraySplit": 1, "TensorArrayWrite": 2}
_TYPE_LIKE_INPUT = _LIKE_INPUT | {"CastLike": 1, "OneHot": 2, "TensorArrayInsert": 2, "TensorArrayScatter": 2}
_FIXED_LAYOUTS: dict[str, Layout] = {
    "PriorBox": "NC4HW4", "DetectionOutput": "NC4HW4", "Moments": "NC4HW4", "CosineSimilarity": "NCHW", "RoPE": "NHWC",
}  # fmt: skip


def held_as(data_type: str) -> str:
    """The type in which MNN holds a tensor that the file declares as `DT_...`."""
    return _HELD_AS.get(data_type, "float32")


def layout_named(name: object) -> Layout:
    return cast(Layout, name) if name in get_args(Layout) else "NCHW"


def _template_input(op: Op, exceptions: dict[str, int]) -> Tensor:
    """The input that the outputs take after. The ops on a sequence get it last."""
    index = exceptions.get(op.type, -1 if op_class(op) is OpClass.SEQUENCE else 0)
    return op.inputs[min(index, len(op.inputs) - 1)] if op.inputs else Tensor("", None)


def output_type(op: Op, index: int) -> str:
    if index and op.type in _LATER_OUTPUTS:
        return _LATER_OUTPUTS[op.type]
    if op.type in _FIXED_TYPES:
        return _FIXED_TYPES[op.type]
    if op.type in _TYPE_PARAMETER:
        return held_as(op.params.get(_TYPE_PARAMETER[op.type], ""))
    if op.type == "BinaryOp" and op.params.get("opType") in MNN_COMPARISONS:
        return "int32"
    like = _template_input(op, _TYPE_LIKE_INPUT)
    if op.type in ("ArgMax", "ArgMin"):
        return "float32" if like.layout == "NC4HW4" else "int32"
    quantised_to = op.params.get("symmetricQuan", {}).get("outputDataType", "DT_INT8")
    return like.dtype if quantised_to == "DT_INT8" else held_as(quantised_to)


def output_layout(op: Op, default_layout: str) -> Layout:
    if op.type == "ConvertTensor":
        return layout_named(op.params.get("dest"))
    if op.type in ("Shape", "Size", "Rank", "TensorArray"):
        return layout_named(default_layout)
    if op.type == "BinaryOp" and op.inputs:
        return max(op.inputs, key=lambda tensor: len(tensor.shape or ())).layout
    if op.params.get("output_c4"):
        return "NC4HW4"
    return _FIXED_LAYOUTS.get(op.type) or _template_input(op, _LIKE_INPUT).layout
