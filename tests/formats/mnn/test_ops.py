"""Single ops as the TensorFlow, TFLite, Caffe and Torch converters write them, against MNN's own results."""

import numpy as np
import pytest

from mobilediag.formats.mnn.file import read_mnn
from testkit import mnn_oracle as oracle


def counting(*shape):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape) - 3


def masks(**given):
    return "StridedSliceParam", {f"{name}Mask": bits for name, bits in given.items()}


def blob(values):
    return oracle.constant("", values)[3][1]


def convolution(**common):
    return "Convolution2D", {"common": {"kernelX": 3, "kernelY": 2, "outputCount": 5, **common}}


def pool(**given):
    return "Pool", {"kernelX": 3, "kernelY": 2, "strideX": 2, "strideY": 3, **given}


BLOCKS = "SpaceBatch", {"blockShape": blob([2, 2]), "padding": blob([[1, 1], [0, 2]])}
X, REALS = counting(2, 3, 4), counting(2, 3, 4) / 2
SIGNED = [[7, -7, 7, -7, 6], [2, 2, -2, -2, 3]]
ONNX_SLICE = "StridedSliceParam", {"fromType": 1}

# Type, constant inputs, parameters and, if more than one, the number of outputs.
FOLDED = [
    ("Reshape", [X, [4, -1]], ("Reshape", {})),
    ("Reshape", [X], ("Reshape", {"dims": [0, -1, 2]})),
    ("Flatten", [X], ("Flatten", {"axis": 2})),
    ("Flatten", [X], ("Flatten", {"axis": 1, "endAxis": -1})),
    ("Squeeze", [counting(1, 3, 1)], ("SqueezeParam", {})),
    ("Squeeze", [counting(1, 3, 1), [-1]], ("SqueezeParam", {})),
    ("Unsqueeze", [X], ("SqueezeParam", {"squeezeDims": [-1, 1]})),
    ("ExpandDims", [X, -2], ("ExpandDims", {})),
    ("Transpose", [X, [2, 0, 1]], ("Transpose", {})),
    ("Permute", [X], ("Permute", {})),
    ("ConvertTensor", [counting(2, 3, 4, 5)], ("TensorConvertInfo", {"source": "NHWC", "dest": "NCHW"})),
    ("Concat", [X, X[:, :1]], ("Axis", {"axis": -2})),
    ("Pack", [1, 2, 3], ("PackParam", {})),
    ("Pack", [X, X], ("PackParam", {"axis": -1})),
    ("Unpack", [X], ("Axis", {"axis": 1}), 3),
    ("Slice", [X], ("Slice", {"axis": 2, "slicePoints": [1, 3]}), 3),
    ("Slice", [X], ("Slice", {"axis": 2, "slicePoints": [2], "sourceType": "TENSORFLOW"}), 2),
    ("Slice", [X], ("Slice", {"axis": -1, "slicePoints": [-1, 1], "sourceType": "TENSORFLOW"}), 2),
    ("Slice", [X], ("Slice", {"axis": 1, "slicePoints": [1], "sourceType": "TORCH"}), 3),
    ("SliceTf", [X, [1, 0, 1], [1, -1, 2]], ("SliceTf", {})),
    ("StridedSlice", [X, [0, 1], [2, 0], [1, 1]], masks(end=2)),
    ("StridedSlice", [X, [1, 0], [2, 0], [1, -1]], masks(shrinkAxis=1, begin=2, end=2)),
    ("StridedSlice", [X, [0, 1], [0, 4], [1, 2]], masks(ellipsis=1)),
    ("StridedSlice", [X, [0, 0], [0, 1], [1, 1]], masks(newAxis=1)),
    ("StridedSlice", [X, [-1], [-100], [2], [-2]], ONNX_SLICE),
    ("StridedSlice", [X, [-2, 1], [2**31 - 1, -1], [1, -1]], ONNX_SLICE),
    ("GatherV2", [X, [[2, 0], [1, 1]], 1], None),
    ("Gather", [X, 1], None),
    ("GatherND", [X, [[1, 2], [0, 1]]], None),
    ("GatherElements", [X, np.abs(X) % 3, 1], None),
    ("ScatterNd", [[[1], [3]], [5.0, 6.0], [4]], None),
    ("Reverse", [REALS, [1]], None),
    ("Padding", [X, [[0, 1], [2, 0], [0, 0]]], ("PadParam", {})),
    ("Padding", [REALS, [[0, 0], [0, 0], [2, 1]]], ("PadParam", {"mode": "REFLECT"})),
    ("Tile", [X, [2, 1, 2]], None),
    ("BroadcastTo", [counting(3, 1), [2, 1, 4]], None),
    ("Fill", [[2, 3], 1.5], None),
    ("Range", [10, 1, -4], ("Range", {})),
    ("Range", [0.0, 1.0, 0.1], ("Range", {})),
    ("Shape", [X], None),
    ("Size", [X], None),
    ("Rank", [X], None),
    ("ZerosLike", [X], None),
    ("Select", [[1, 0], [3, 4], 9], None),
    ("Where", [np.array([[0, 2], [1, 0]])], ("Extra", {})),
    ("Cast", [REALS], ("CastParam", {"dstT": "DT_INT64"})),
    ("Cast", [X], ("CastParam", {"dstT": "DT_BOOL"})),
    ("CumSum", [REALS, 1], ("CumSum", {"reverse": True})),
    ("Reduction", [X + 4, [0, -1]], ("ReductionParam", {"operation": "PROD", "keepDims": True})),
    ("Reduction", [X], ("ReductionParam", {"operation": "MAXIMUM"})),
    ("ReLU6", [REALS], ("Relu6", {"minValue": -1, "maxValue": 2})),
    *(("UnaryOp", [REALS], ("UnaryOp", {"opType": kind})) for kind in ("ROUND", "FLOOR", "CEIL", "NEG", "SIGN")),
    *(
        ("BinaryOp", operands, ("BinaryOp", {"opType": kind}))
        for kind in ("SUB", "REALDIV", "FLOORDIV", "FLOORMOD", "MOD", "MINIMUM", "LESS_EQUAL", "NOTEQUAL")
        for operands in (SIGNED, np.array(SIGNED, float))
    ),
]

# Type, input shapes (a tuple) or constants (a list), their layout, parameters, and the number of outputs.
IMAGE = (2, 8, 9, 11)
TYPED = [
    ("Convolution", [IMAGE], "NHWC", convolution(padMode="SAME", strideX=2, strideY=3)),
    ("Convolution", [IMAGE], "NC4HW4", convolution(padMode="VALID", dilateX=2, strideY=2)),
    ("Convolution", [IMAGE], "NC4HW4", convolution(padX=2, padY=1)),
    ("Convolution", [IMAGE[:3]], "NC4HW4", convolution(kernelX=1, pads=[1, 0, 2, 0])),
    ("Convolution", [IMAGE, (6, 8, 2, 4)], "NC4HW4", convolution(outputCount=0)),
    ("Deconvolution", [IMAGE], "NC4HW4", convolution(strideX=2, pads=[1, 0, 0, 1], outPads=[0, 1])),
    ("Deconvolution", [IMAGE], "NHWC", convolution(padMode="SAME", strideX=2)),
    ("Deconvolution", [IMAGE, [2, 20, 24, 5]], "NC4HW4", convolution(hasOutputShape=True)),
    ("Im2Col", [IMAGE], "NCHW", convolution()),
    ("Pooling", [IMAGE], "NC4HW4", pool(padX=1)),
    ("Pooling", [IMAGE], "NC4HW4", pool(ceilModel=False, pads=[1, 0, 1, 1])),
    ("Pooling", [IMAGE], "NC4HW4", pool(kernelX=40, padType="VALID")),
    ("Pooling", [IMAGE], "NHWC", pool(padType="SAME")),
    ("Pooling", [IMAGE], "NC4HW4", pool(isGlobal=True)),
    ("Interp", [IMAGE], "NC4HW4", ("Interp", {"widthScale": 1.5, "heightScale": 0.7})),
    ("Interp", [IMAGE, [5, 7]], "NHWC", ("Interp", {})),
    ("Interp", [IMAGE, [1.0, 1.0, 2.5, 0.5]], "NC4HW4", ("Interp", {})),
    ("Resize", [IMAGE], "NC4HW4", ("Resize", {"xScale": 2, "yScale": 3})),
    ("Reshape", [IMAGE, [2, 99, 1, -1]], "NC4HW4", ("Reshape", {"dimType": "NHWC"})),
    ("Crop", [IMAGE, (1, 1, 4, 5)], "NC4HW4", ("Crop", {"offset": [1]})),
    ("DepthToSpace", [(1, 3, 5, 8)], "NHWC", ("DepthSpaceParam", {"blockSize": 2})),
    ("SpaceToDepth", [(1, 4, 6, 3)], "NHWC", ("DepthSpaceParam", {"blockSize": 2})),
    ("SpaceToBatchND", [(1, 4, 6, 3)], "NHWC", BLOCKS),
    ("BatchToSpaceND", [(4, 3, 4, 6)], "NC4HW4", BLOCKS),
    ("CropAndResize", [IMAGE, (3, 4), [0, 0, 1], [5, 6]], "NHWC", ("CropAndResize", {})),
    ("ROIPooling", [IMAGE, (7, 5)], "NC4HW4", ("RoiParameters", {"pooledWidth": 2, "pooledHeight": 3})),
    ("BatchMatMul", [(3, 1, 4, 5), (2, 6, 4)], "NHWC", ("BatchMatMulParam", {"adjX": True, "adjY": True})),
    ("MatMul", [(5,), (2, 5, 3)], "NCHW", ("MatMul", {})),
    ("InnerProduct", [(2, 8)], "NC4HW4", ("InnerProduct", {"outputCount": 3})),
    ("ArgMax", [IMAGE], "NHWC", ("ArgMax", {"axis": -1})),
    ("ArgMax", [IMAGE], "NC4HW4", ("ArgMax", {"axis": 1, "topK": 2, "outMaxVal": 1})),
    ("TopKV2", [IMAGE, [3]], "NHWC", None, 2),
    ("OneHot", [[1, 2, 0], [4], [1.0], [0.0]], "NHWC", ("OneHotParam", {"axis": 0})),
    ("LSTM", [(1, 5, 1, 7)], "NC4HW4", ("LSTM", {"outputCount": 4})),
    ("RNNSequenceGRU", [(5, 2, 7)], "NHWC", ("RNNParam", {"numUnits": 4, "keepAllOutputs": True}), 2),
    ("PriorBox", [IMAGE, IMAGE], "NC4HW4", ("PriorBox", {"minSizes": [8], "aspectRatios": [2, 1], "flip": True})),
    ("DetectionOutput", [IMAGE] * 3, "NC4HW4", ("DetectionOutput", {"keepTopK": 20})),
    ("Shape", [IMAGE], "NC4HW4", None),
]


def single_op(engine, kind, operands, parameters, count):
    outputs = [f"y{index}" for index in range(count[0] if count else 1)]
    op = kind, [operand[2][0] for operand in operands], outputs, parameters
    return read_mnn(oracle.from_json(engine, oracle.net(*operands, op)))


@pytest.mark.parametrize("case", FOLDED, ids=lambda case: case[0])
def test_constants_fold_to_what_mnn_computes(engine, case):
    kind, values, parameters, *count = case
    operands = [oracle.constant(f"c{index}", value) for index, value in enumerate(values)]
    model = single_op(engine, kind, operands, parameters, count)
    assert oracle.disagreements(engine, model) == []
    results = engine.run_mnn(model.path, {}).outputs
    for output in model.graph.outputs:
        expected = results[output.name]
        (folded,) = model.chunks(output)
        assert output.shape == expected.shape
        np.testing.assert_allclose(folded, expected.ravel(), rtol=1e-6)


@pytest.mark.parametrize("case", TYPED, ids=lambda case: case[0])
def test_shape_type_and_layout_are_mnns(engine, case):
    kind, inputs, layout, parameters, *count = case
    operands = [
        oracle.placeholder(f"x{index}", given, layout)
        if isinstance(given, tuple)
        else oracle.constant(f"c{index}", given)
        for index, given in enumerate(inputs)
    ]
    model = single_op(engine, kind, operands, parameters, count)
    theirs = oracle.tensors(engine, model.path)
    assert [(y.shape, y.dtype, y.layout) for y in model.graph.outputs] == [theirs[y.name] for y in model.graph.outputs]
