"""Sizes that older releases read or work out wrongly."""

from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.backends.packing import PACK
from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.known.context import folded_by_converter, hidden_from_converter, in_model
from mobilediag.checks.faults.known.details import sizes_text
from mobilediag.checks.faults.record import (
    BACKEND,
    FAILS,
    IMPORTER,
    LATE_PASS,
    NO_SESSION,
    ON_ARM,
    ON_X86,
    ONNX_PASS,
    SHAPES,
    WRONG,
    WRONG_OR_FAILS,
    Fault,
)
from mobilediag.checks.faults.triggers import Detail, InFile, OnKernel, OnNode
from mobilediag.ir.nodes import AnyNode, input_shape, integers, is_constant, output_shape
from mobilediag.ir.plan import Kernel
from mobilediag.ir.source import Node
from mobilediag.results import Suggestion

_PACKING = ("Conv", "ConvTranspose", "MaxPool", "AveragePool", "Resize", "BatchNormalization")
_KEEPING_LAYOUT = ("Relu", "LeakyRelu", "Clip", "Sigmoid", "Tanh", "Abs", "Neg", "Exp", "Sqrt")
_fault = partial(Fault, rule="wrong-shape", effect=WRONG_OR_FAILS, ran_on=ON_X86)


def _reads_from_front(reader: Node) -> bool:
    indices = integers(reader, 1) if reader.op_type == "Gather" else None
    return indices is not None and all(index >= 0 for index in indices)


def _takes_part_of_shape(node: Node) -> Detail:
    source, start, end = node.input(0), node.attrs.get("start", 0), node.attrs.get("end")
    if source and source.shape is not None:
        axes = range(len(source.shape))
        if axes[start:end] == axes:
            return None
    elif not start and end is None:
        return None
    readers = node.outputs[0].consumers
    if not start and readers and all(map(_reads_from_front, readers)):
        return None
    return f"axes {start}:{'' if end is None else end}"


SHAPE_RANGE = _fault(
    kind="shape-range",
    rule="ignored-attribute",
    message="MNN ignores the start and the end of Shape, and gives every axis.",
    trigger=OnNode("Shape", _takes_part_of_shape, needs_shapes=False),
    remedy="slice-shape",
    fixed_in="3.5.0",
    source=IMPORTER + "ShapeOnnx.cpp",
    commit="01accaf64",
    example="""g (float[2,3,4,5] x) => (y) <float one = {1}, int64[1] start = {2}, int64[1] end = {4}> {
        s = Shape <start = 2> (x) y = Expand (one, s) }""",
    near_miss={"s = Shape <start = 2> (x)": "whole = Shape (x) s = Slice (whole, start, end)"},
)


def _masks_packed_tensor(node: Node) -> Detail:
    """The converter's own Shape op lists a packed tensor's channels last."""
    shape, producer = input_shape(node), node
    while (source := producer.input(0)) and source.producer:
        producer = source.producer
        if producer.op_type not in _KEEPING_LAYOUT:
            break
    misread = len(shape) == 4 and producer.op_type in _PACKING and len(set(shape[1:])) > 1
    return misread and f"the mask is {shape_text((shape[3], shape[1]))}, not {shape_text(shape[2:])}"


PACKED_TRILU = _fault(
    kind="packed-trilu",
    message="MNN sizes the mask of this Trilu by the wrong axes, since its input is packed.",
    trigger=OnNode("Trilu", _masks_packed_tensor),
    remedy="mask-triangle",
    fixed_in="3.5.0",
    source=LATE_PASS + "AddTensorFormatConverter.cpp",
    commit="0b207b180",
    example="g (float[1,4,6,7] x, float[8,4,3,3] W) => (y) { c = Conv (x, W) y = Trilu (c) }",
    near_miss={"y = Trilu (c)": "t = Trilu (x) y = Conv (t, W)", "c = Conv (x, W) ": ""},
)

CONSTANT_TRILU = _fault(
    kind="constant-trilu",
    message="MNN's converter reads a stray rank for the mask as it folds a Trilu of a constant.",
    trigger=in_model("Trilu", lambda node, analysis: folded_by_converter(node.input(0), analysis)),
    effect=NO_SESSION,
    remedy="mask-triangle",
    fixed_in="3.0.2",
    source=ONNX_PASS + "OnnxPrelu.cpp",
    commit="fa4bcba08",
    example="g (float[4,4] x, float[4,4] Mask) => (y) { t = Trilu (Mask) y = Add (x, t) }",
    near_miss={"t = Trilu (Mask) y = Add (x, t)": "y = Add (x, Mask)"},
)


def _resizes_leading_axes(node: AnyNode) -> Detail:
    return input_shape(node)[:2] != output_shape(node)[:2] and sizes_text(node)


RESIZED_CHANNELS = _fault(
    kind="resized-channels",
    message="MNN leaves the first two axes of a Resize as they are.",
    trigger=OnNode("Resize", _resizes_leading_axes),
    remedy="resize-by-axis",
    fixed_in="3.0.0",
    source=SHAPES + "ShapeInterp.cpp",
    commit="5b901d9d8",
    example='g (float[1,4,6,6] x) => (y) <float[4] s = {1,2,1,1}> { y = Resize <mode = "nearest"> (x, "", s) }',
    near_miss={"{1,2,1,1}": "{1,1,2,1}"},
)


def _has_unreadable_scales(node: Node, analysis: Analysis) -> bool:
    scales = node.input(1)
    return scales is not None and (not scales.constant or hidden_from_converter(scales, analysis))


COMPUTED_UPSAMPLE = _fault(
    kind="computed-upsample",
    rule="mistranslated-op",
    message="MNN's converter writes an Upsample without its mode if it can't work out the scales.",
    trigger=in_model("Upsample", _has_unreadable_scales),
    remedy=Suggestion(
        "Convert the model to opset 11, which has Resize, as `mobilediag fix` does.",
        pytorch="torch.onnx.export(..., opset_version=17)",
    ),
    cured_whole=True,
    source=ONNX_PASS + "OnnxUpsample.cpp",
    ran_on=ON_ARM,
    example="""g (float[1,4,h,w] x) => (y) <float[4] sizes = {1,4,6,6}, float[4] doubled = {1,1,2,2}> {
        s = Shape (x) f = Cast <to = 1> (s) scales = Div (sizes, f) y = Upsample <mode = "nearest"> (x, scales) }""",
    near_miss={"(x, scales)": "(x, doubled)"},
    opset=9,
)

COMPUTED_LENGTHS = _fault(
    kind="computed-lengths",
    message="MNN reads the lengths of this ReverseSequence before they are computed.",
    trigger=InFile("ReverseSequence", lambda node: not is_constant(node, 1)),
    effect=FAILS,
    remedy="gather-rows",
    fixed_in="2.9.5",
    source=SHAPES + "SizeComputer.cpp",
    commit="ae6253fb4",
    example="""g (float[5,3,2] x, int64[3] last) => (y) <int64 one = {1}> {
        lengths = Add (last, one) y = ReverseSequence (x, lengths) }""",
    near_miss={" last": " Last", "(last": "(Last"},
)


def _samples_several_packs(kernel: Kernel) -> Detail:
    source, result = kernel.inputs[0].shape or (), kernel.outputs[0].shape or ()
    deep = len(source) == len(result) == 5 and max(source[2], result[2]) > 1
    return deep and source[1] > PACK and f"{source[1]} channels"


SAMPLED_VOLUME = _fault(
    kind="sampled-volume",
    rule="cpu-kernel",
    message="MNN's CPU backend leaves the depth out of its step from one group of channels of a volume to the next.",
    trigger=OnKernel("GridSample", _samples_several_packs),
    effect=WRONG,
    remedy="sample-planes",
    backends=("cpu",),
    fixed_in="2.9.6",
    source=BACKEND + "cpu/CPUGridSample.cpp",
    commit="860fceb3a",
    example="g (float[1,8,3,5,5] x, float[1,2,3,3,3] grid) => (y) { y = GridSample (x, grid) }",
    near_miss={"[1,8,": "[1,4,"},
    opset=20,
)
