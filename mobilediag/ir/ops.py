"""What each op does to the elements it is given, for the ops that compute nothing new.

ONNX and MNN use some names for different ops: MNN's Slice is ONNX's Split, and its Where is ONNX's NonZero. So a set
of names holds one format's, and code that meets both kinds of graph asks `op_class`.
"""

from enum import Enum

from mobilediag.ir.graph import Op
from mobilediag.ir.source import Node


class OpClass(Enum):
    """Each with its ops in ONNX, then in MNN."""

    RESHAPE = "Identity Reshape Flatten Squeeze Unsqueeze", "Identity Reshape Flatten Squeeze Unsqueeze ExpandDims"
    CAST = "Cast CastLike", "Cast CastLike"
    LAYOUT = "", "ConvertTensor"
    TRANSPOSE = "Transpose", "Transpose Permute"
    BLOCK_SHUFFLE = "DepthToSpace SpaceToDepth", "DepthToSpace SpaceToDepth"
    REPEAT = "Tile Expand", "Tile BroadcastTo"
    SLICE = "Slice", "StridedSlice SliceTf"
    SPLIT = "Split", "Slice Unpack"
    GATHER = "Gather", "Gather GatherV2"  # whole slices along one axis
    GATHER_ELEMENTS = "GatherElements GatherND", "GatherElements GatherND"
    PAD = "Pad", "Padding"
    CONCAT = "Concat", "Concat Pack"
    SELECT = "Where", "Select"
    SEQUENCE = (
        "SequenceEmpty SequenceConstruct SequenceLength SequenceAt SequenceInsert SequenceErase SplitToSequence"
        " ConcatFromSequence",
        "TensorArray TensorArraySize TensorArrayRead TensorArrayWrite TensorArrayGather TensorArrayScatter"
        " TensorArraySplit TensorArrayConcat TensorArrayInsert TensorArrayErase",
    )
    SHAPE = "Shape Size", "Shape Size Rank"  # reads no elements at all

    def __init__(self, onnx: str, mnn: str) -> None:
        self.onnx, self.mnn = onnx.split(), mnn.split()


# The kinds of MNN's BinaryOp that give int32, whatever they are given.
MNN_COMPARISONS = frozenset({"EQUAL", "NOTEQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"})
_IN_ONNX = {name: each for each in OpClass for name in each.onnx}
_IN_MNN = {name: each for each in OpClass for name in each.mnn}


def onnx_ops(*classes: OpClass) -> frozenset[str]:
    return frozenset(name for each in classes for name in each.onnx)


def mnn_ops(*classes: OpClass) -> frozenset[str]:
    return frozenset(name for each in classes for name in each.mnn)


def op_class(op: Node | Op) -> OpClass | None:
    """None for an op that computes, and for a custom one."""
    if isinstance(op, Op):
        return _IN_MNN.get(op.type)
    return None if op.domain else _IN_ONNX.get(op.op_type)


# Ops whose parameters hold weights that the converter's --fp16 and --weightQuantBits pack.
WEIGHTED = frozenset({"Convolution", "ConvolutionDepthwise", "Deconvolution", "DeconvolutionDepthwise"})
QUANTISED_WEIGHTS, HALF_WEIGHTS = 1, 3  # the `type` in their `quanParameter`
