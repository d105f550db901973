"""Nodes that MNN's converter merges or reorders although that changes the result, and outputs that it loses."""

from dataclasses import replace
from functools import partial
from itertools import takewhile
from math import prod

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import (
    FAILS,
    LATE_PASS,
    MERGE_PASS,
    NO_OUTPUT,
    ON_ARM,
    ONNX_PASS,
    SHAPES,
    WRONG_OR_FAILS,
    WRONG_SHAPE,
    Fault,
)
from mobilediag.checks.faults.triggers import ByConverter, Detail, OnNode
from mobilediag.ir.nodes import input_shape, is_constant
from mobilediag.ir.source import Node

_AXES_AS_INPUT = 13  # from this opset on, the converter sees no axes on a Squeeze
_UNMOVED_AXES = (-1, 3)  # the converter moves nothing across a Squeeze of one of these
_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze", "Flatten")
# Those that are an activation of MNN's as soon as they are read, before any other op is translated.
_PLAIN_ACTIVATIONS = (
    "Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh", "Erf", "Exp", "Floor", "Gelu",
    "HardSwish", "LeakyRelu", "Log", "Neg", "Reciprocal", "Relu", "Round", "Sigmoid", "Sign", "Sin", "Sinh", "Sqrt",
    "Tan", "Tanh",
)  # fmt: skip
_noted = partial(Fault, trigger=ByConverter(), ran_on=ON_ARM)
_fusion = partial(_noted, rule="unsafe-fusion", remedy="unfused-constant", source=MERGE_PASS + "ConvBiasAdd.cpp")
_lost = partial(_noted, rule="lost-output")

BIAS_AXIS = _fusion(
    kind="bias-axis",
    message="MNN's converter takes this constant for a bias because of its size, and adds it along another axis.",
    example="g (float[8,8] x, float[8,8] W, float[8,1] B) => (y) { y = Gemm (x, W, B) }",
    near_miss={"[8,1] B": "[8] B"},
)

BIAS_RANK = _fusion(
    kind="bias-rank",
    message="MNN's converter takes this constant for a bias, so the result lacks the leading axes that it adds.",
    effect="The right values in another shape, which later ops may misread.",
    severity="warning",
    source=MERGE_PASS + "ConvertMatMulToConv2D.cpp",
    example="g (float[8,8] x, float[8,8] W, float[1,1,8] B) => (y) { t = MatMul (x, W) y = Add (t, B) }",
    near_miss={"Add": "Sub"},
)

BIAS_AFTER_ACTIVATION = _fusion(
    kind="bias-after-activation",
    message="MNN's converter folds this constant into the convolution's bias, ahead of the activation between them.",
    example="""g (float[1,8,4,4] x, float[8,8,1,1] W, float[1,8,1,1] B) => (y) {
        c = Conv (x, W) r = Relu (c) y = Add (r, B) }""",
    near_miss={"Add": "Sub"},
)

UNPACKED_INPUT = _fusion(
    kind="unpacked-input",
    message="MNN's converter leaves out the change of layout that this node needs after `constant op tensor`.",
    remedy="constant-last",
    source=LATE_PASS + "AddTensorFormatConverter.cpp",
    example="""g (float[1,8,4,4] x, float[8,8,1,1] W, float[1,8,1,1] S) => (y) {
        c = Conv (x, W) m = Mul (S, c) y = GlobalAveragePool (m) }""",
    near_miss={"(S, c)": "(c, S)"},
)

LEADING_SCALAR = _fusion(
    kind="leading-scalar",
    message="MNN gives this result the layout of the single value that comes first, and leaves its data packed.",
    source=SHAPES + "ShapeBinaryOp.cpp",
    example="g (float[1,8,4,4] x, float[8,8,1,1] W, float[1,1,1,1] S) => (y) { c = Conv (x, W) y = Mul (S, c) }",
    near_miss={"(S, c)": "(c, S)"},
)

FALSE_GELU = _fusion(
    kind="false-gelu",
    message="MNN's converter replaces these nodes with GELU, which they only resemble.",
    remedy="separate-input",
    source=MERGE_PASS + "FuseGeLu.cpp",
    example="""g (float[8,8] x) => (y)
        <float three = {3}, float cubic = {0.9}, float root = {0.7978846}, float one = {1}, float half = {0.5}> {
        p = Pow (x, three) m = Mul (p, cubic) s = Add (x, m) i = Mul (s, root) t = Tanh (i)
        o = Add (t, one) h = Mul (o, half) y = Mul (x, h) }""",
    near_miss={"0.9": "0.044715"},
)


def _moved_ahead_of_squeeze(node: Node, onto_another_axis: bool) -> Detail:
    for index, value in enumerate(node.inputs):
        squeeze = value.producer if value and not value.constant else None
        if not (value and squeeze and squeeze.op_type == "Squeeze" and is_constant(node, 1 - index)):
            continue
        axes, before, added = squeeze.attrs.get("axes", ()), input_shape(squeeze), input_shape(node, 1 - index)
        if squeeze.opset >= _AXES_AS_INPUT or len(axes) != 1 or axes[0] in _UNMOVED_AXES or len(added) > 1:
            continue
        if (axes[0] == len(before) - 1 and prod(added) > 1) == onto_another_axis:
            return f"{shape_text(added)} is added to {shape_text(before)}, not {shape_text(value.shape or ())}"
    return None


SQUEEZED_ADD = _fusion(
    kind="squeezed-add",
    message="MNN's converter moves this Add ahead of the Squeeze that feeds it, onto another axis.",
    trigger=OnNode("Add", lambda node: _moved_ahead_of_squeeze(node, True)),
    effect=WRONG_OR_FAILS,
    source=MERGE_PASS + "Conv1dSqueezeMove.cpp",
    example="g (float[3,8,1] x, float[8] B) => (y) { s = Squeeze <axes = [2]> (x) y = Add (s, B) }",
    near_miss={"[2]": "[-1]"},
    opset=12,
)

UNSQUEEZED_OUTPUT = replace(
    SQUEEZED_ADD,
    kind="unsqueezed-output",
    message="MNN's converter moves this Add ahead of the Squeeze, so the output keeps the squeezed axis.",
    trigger=OnNode("Add", lambda node: not node.outputs[0].consumers and _moved_ahead_of_squeeze(node, False)),
    effect=WRONG_SHAPE,
    severity="warning",
    example="g (float[3,1,8] x, float[8] B) => (y) { s = Squeeze <axes = [1]> (x) y = Add (s, B) }",
    near_miss={"Add": "Sub"},
)


def _has_only_uncounted_rivals(activation: Node) -> Detail:
    """The converter stops counting a node's inputs at the first that is left out."""
    source = activation.input(0)
    if not (source and source.producer and source.producer.op_type in _RESHAPES):
        return None
    rivals = [reader for reader in source.consumers if reader is not activation]
    if not rivals or any(source in takewhile(bool, reader.inputs) for reader in rivals):
        return None
    return any(source in reader.inputs for reader in rivals) and f"{rivals[0].name} gets this node's values"


UNCOUNTED_READER = _fusion(
    kind="uncounted-reader",
    message="MNN's converter moves this {op} ahead of a reshape whose result another node reads too.",
    trigger=OnNode(_PLAIN_ACTIVATIONS, _has_only_uncounted_rivals, needs_shapes=False),
    remedy="separate-input",
    source=LATE_PASS + "MoveUnaryOpBeforeReshape.cpp",
    example="""g (float[8,8] x, float[1] limit) => (y) <int64[1] axis = {0}> {
        high = Squeeze (limit, axis) n = Neg (high) c = Clip (x, "", high) y = Add (c, n) }""",
    near_miss={'c = Clip (x, "", high)': "c = Min (x, high)"},
)

RENAMED_OUTPUT = _lost(
    kind="renamed-output",
    message="MNN's converter loses the name of an output while it rewrites this node.",
    effect=NO_OUTPUT,
    remedy="separate-output",
    source=MERGE_PASS + "Convolution3DTurn2D.cpp",
    example="""g (float[1,2,3,3,3] x, float[2,2,2,2,2] W) => (y) {
        c = Conv <kernel_shape = [2,2,2]> (x, W) y = Relu (c) }""",
    near_miss={"y = Relu (c)": "r = Relu (c) s = Shape (r) y = Reshape (r, s)"},
)

OUTPUT_BEFORE_RELU = _lost(
    kind="output-before-relu",
    message="MNN's converter fuses this Relu into the arithmetic before it, whose own result is an output.",
    effect=NO_OUTPUT,
    remedy="separate-input",
    source=LATE_PASS + "MergeReluToBinary.cpp",
    example="g (float[4,8] a, float[4,8] b) => (s, y) { s = Add (a, b) y = Relu (s) }",
    near_miss={"(s, y)": "(y)"},
)

KEPT_DROPOUT = _lost(
    kind="kept-dropout",
    message="MNN's converter can't remove a Dropout from an input or output to an output, and has no op for it.",
    effect=FAILS,
    remedy="lasting-copy",
    source=LATE_PASS + "RemoveDropout.cpp",
    example="g (float[8,8] x) => (y) { d = Dropout (x) y = Dropout (d) }",
    near_miss={"d = Dropout": "d = Abs"},
)

EXTRA_AXIS = _lost(
    kind="extra-axis",
    message="The output that this 1-D convolution gives keeps a fourth axis of length 1 in MNN.",
    effect=WRONG_SHAPE,
    severity="warning",
    remedy="separate-output",
    source=ONNX_PASS + "OnnxConvolutionMerge.cpp",
    example="g (float[2,8,9] x, float[8,8,3] W) => (y) { y = Conv (x, W) }",
    near_miss={"y = Conv (x, W)": "c = Conv (x, W) y = Identity (c)"},
)

TRANSPOSED_PRELU = _noted(
    kind="transposed-prelu",
    rule="unsafe-fusion",
    message="Under --optimizeLevel 2, MNN's converter wraps this PRelu in transposes that give it another shape.",
    effect=WRONG_OR_FAILS,
    remedy="plain-prelu",
    converter=("--optimizeLevel", "2"),
    since="3.4.0",
    source=ONNX_PASS + "OnnxPrelu.cpp",
    ran_on=("x86-64",),
    example="g (float[1,8,6,6] x, float[8,1,1] W) => (y) { y = PRelu (x, W) }",
    near_miss={"[8,1,1] W": "[1,8,1,1] W"},
)

FUSED_HEAD_COUNT = _noted(
    kind="fused-head-count",
    rule="unsafe-fusion",
    message="Under --transformerFuse, MNN's converter takes this attention's -1 for its number of heads.",
    effect=WRONG_OR_FAILS,
    remedy="separate-input",
    converter=("--transformerFuse",),
    since="3.2.0",
    source=MERGE_PASS + "FuseFmhaV2.cpp",
    ran_on=("x86-64",),
    example="""g (float[1,4,8] x, float[8,8] Q, float[8,8] K, float[8,8] V) => (y)
        <int64[1] heads = {-1}, int64[1] width = {4}, int64[1] one = {1}, int64[3] flat = {0, 0, 8}> {
        all = Shape (x)  length = Gather (all, one)  split = Concat <axis = 0> (one, length, heads, width)
        q = MatMul (x, Q)  qs = Reshape (q, split)  a = Transpose <perm = [0, 2, 1, 3]> (qs)
        k = MatMul (x, K)  ks = Reshape (k, split)  b = Transpose <perm = [0, 2, 3, 1]> (ks)
        v = MatMul (x, V)  vs = Reshape (v, split)  c = Transpose <perm = [0, 2, 1, 3]> (vs)
        scores = MatMul (a, b)  p = Softmax (scores)  o = MatMul (p, c)
        t = Transpose <perm = [0, 2, 1, 3]> (o)  y = Reshape (t, flat) }""",
    near_miss={"{-1}": "{2}"},
)
