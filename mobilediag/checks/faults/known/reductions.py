"""Reductions, Softmax and normalisations whose axes or defaults MNN misreads."""

from dataclasses import replace
from functools import partial
from math import prod

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import BACKEND, IMPORTER, MAY_CRASH, ON_ARM, ON_X86, ONNX_PASS, WRONG_SHAPE, Fault
from mobilediag.checks.faults.triggers import Detail, OnNode, OnOp
from mobilediag.ir.graph import Op
from mobilediag.ir.nodes import inner_norm_axes, input_shape, integers, output_shape
from mobilediag.ir.source import Node

_COMPOSITE = ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare")
_PLAIN = ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd")
_SMALL_VARIANCE = 1e-3  # below this, ONNX's default epsilon changes the result by more than 0.5%
_ignored = partial(Fault, rule="ignored-attribute", ran_on=ON_ARM)
_composite = partial(_ignored, remedy="reduce-with-sum", source=ONNX_PASS + "OnnxReduceL2.cpp")
_softmax = partial(
    _ignored, remedy="flat-softmax", message="MNN ignores the flattening, before opset 13, of {op}.", opset=11
)
_norm = partial(_ignored, source=ONNX_PASS + "OnnxBatchNormMerge.cpp")


def _should_reduce_nothing(node: Node) -> Detail:
    idle = bool(node.attrs.get("noop_with_empty_axes")) and (
        not node.input(1) or (node.op_type in _COMPOSITE and input_shape(node, 1) == (0,))
    )
    return idle and prod(input_shape(node)) > 1 and "it reduces over every axis"


REDUCE_NOOP = _ignored(
    kind="reduce-noop",
    remedy=("drop-reduction", "reduce-with-sum"),
    message="MNN ignores the noop_with_empty_axes of {op}.",
    trigger=OnNode(_COMPOSITE + _PLAIN, _should_reduce_nothing),
    source=IMPORTER + "ReduceOnnx.cpp",
    example="g (float[4,8] x) => (y) { a = Abs (x) y = ReduceSum <noop_with_empty_axes = 1> (a) }",
    near_miss={"axes = 1": "axes = 0"},
)


def _has_axes_input(node: Node) -> Detail:
    matters = bool(node.input(1)) and prod(output_shape(node)) > 1
    return matters and f"it reduces over every axis, not over {shape_text(integers(node, 1))}"


REDUCE_AXES_INPUT = _composite(
    kind="reduce-axes-input",
    message="MNN ignores the axes input of {op}.",
    trigger=OnNode(_COMPOSITE, _has_axes_input),
    example="g (float[4,8] x) => (y) <int64[1] axes = {1}> { y = ReduceL2 <keepdims = 1> (x, axes) }",
    near_miss={"ReduceL2": "ReduceSum"},
    opset=18,
)


def _drops_axes(is_read: bool, node: Node) -> Detail:
    dropped = "keepdims" not in node.attrs and bool(input_shape(node))
    return dropped and bool(node.outputs[0].consumers) == is_read and "the reduced axes are removed"


REDUCE_KEEPDIMS = _composite(
    kind="reduce-keepdims",
    message="MNN ignores the default keepdims of {op}.",
    trigger=OnNode(_COMPOSITE, partial(_drops_axes, True)),
    example="g (float[8,8] x) => (y) { n = ReduceL2 <axes = [1]> (x) y = Div (x, n) }",
    near_miss={"[1]>": "[1], keepdims = 1>"},
)

REDUCED_OUTPUT = replace(
    REDUCE_KEEPDIMS,
    kind="reduced-output",
    trigger=OnNode(_COMPOSITE, partial(_drops_axes, False)),
    effect=WRONG_SHAPE,
    severity="warning",
    example="g (float[4,8] x) => (y) { y = ReduceL2 <axes = [1]> (x) }",
)

LOG_SOFTMAX_DEFAULT = _ignored(
    kind="log-softmax-default",
    remedy="flat-softmax",
    message="MNN's converter reads past the attributes of a LogSoftmax that has no axis.",
    trigger=OnNode("LogSoftmax", lambda node: "axis" not in node.attrs and "no axis attribute"),
    effect=MAY_CRASH,
    source=ONNX_PASS + "OnnxLogSoftmax.cpp",
    example="g (float[4,8] x) => (y) { y = LogSoftmax (x) }",
    near_miss={"LogSoftmax": "LogSoftmax <axis = -1>"},
)


def _flattened(node: Node) -> Detail:
    """What the old opsets ask for: all the axes from `axis` on count as one."""
    shape, first = input_shape(node), node.attrs.get("axis", 1)
    if node.opset >= 13 or not -len(shape) <= first < len(shape):
        return None
    return f"each {prod(shape[first:]):,} values from axis {first} on should be normalised together"


def _normalises_one_axis(node: Node) -> Detail:
    if (node.op_type == "Softmax" and "axis" in node.attrs) or not (detail := _flattened(node)):
        return None
    shape = input_shape(node)
    return prod(shape[node.attrs.get("axis", 1) :]) != shape[node.attrs.get("axis", -1)] and detail


SOFTMAX_ONE_AXIS = _softmax(
    kind="softmax-one-axis",
    trigger=OnNode(("Softmax", "LogSoftmax"), _normalises_one_axis),
    source=ONNX_PASS + "OnnxSoftmax.cpp",
    example="g (float[2,3,4] x) => (y) { y = Softmax (x) }",
    near_miss={"Softmax": "Softmax <axis = 1>"},
)

SOFTMAX_NEGATIVE_AXIS = _softmax(
    kind="softmax-negative-axis",
    trigger=OnNode("Softmax", lambda node: node.attrs.get("axis", 1) < -1 and _flattened(node)),
    fixed_in="2.9.1",
    source=ONNX_PASS + "OnnxSoftmax.cpp",
    example="g (float[2,3,4] x) => (y) { y = Softmax <axis = -2> (x) }",
    near_miss={"-2": "1"},
    ran_on=ON_X86,
)


NORM_FIRST_AXIS = _norm(
    kind="norm-first-axis",
    message="MNN ignores the axis of LayerNormalization.",
    trigger=OnNode("LayerNormalization", lambda node: node.attrs.get("axis") == 0 and len(node.outputs) == 1),
    remedy="negative-axis",
    since="3.0.4",
    example="g (float[8,8] x, float[8,8] S, float[8,8] B) => (y) { y = LayerNormalization <axis = 0> (x, S, B) }",
    near_miss={"axis = 0": "axis = -2"},
)


def _needs_default_epsilon(node: Node) -> Detail:
    stored = node.input(4)  # a BatchNormalization's variances; an InstanceNormalization's depend on the data
    if "epsilon" in node.attrs or (stored and (stored.data is None or not (stored.data < _SMALL_VARIANCE).any())):
        return None
    return "1e-10 is used for 1e-5, which shows where the variance is small"


DEFAULT_EPSILON = _norm(
    kind="default-epsilon",
    remedy="explicit-epsilon",
    message="MNN ignores the default epsilon of {op}.",
    trigger=OnNode(("BatchNormalization", "InstanceNormalization"), _needs_default_epsilon),
    severity="warning",
    example="""g (float[1,4,8,8] x, float[4] S, float[4] B) => (y) <float faint = {0.004}> {
        m = Mul (x, faint) y = InstanceNormalization (m, S, B) }""",
    near_miss={"Normalization": "Normalization <epsilon = 0.00001>"},
)


def _normalises_inner_axes(op: Op) -> Detail:
    axes, shape = inner_norm_axes(op), input_shape(op)
    return bool(axes) and max(shape[axes[0] :]) > 1 and f"axes {shape_text(axes)} of {shape_text(shape)}"


LAYER_NORM_AXIS = Fault(
    kind="layer-norm-axis",
    rule="layer-norm-axis",
    message="MNN fuses this normalisation into a LayerNorm, and then applies it to the last axes instead of its own.",
    trigger=OnOp("LayerNorm", _normalises_inner_axes),
    remedy="unfuse-norm",
    fixed_in="2.9.0",
    source=BACKEND + "cpu/CPULayerNorm.cpp",
    ran_on=ON_X86,
    example="""g (float[1,8,6,6] x) => (y) <float epsilon = {0.00001}, float two = {2}> {
        mean = ReduceMean <axes = [1]> (x) centred = Sub (x, mean) squares = Pow (centred, two)
        variance = ReduceMean <axes = [1]> (squares) safe = Add (variance, epsilon) deviation = Sqrt (safe)
        y = Div (centred, deviation) }""",
    near_miss={"[1]>": "[3]>"},
)
