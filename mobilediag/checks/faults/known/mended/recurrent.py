"""Recurrent layers that the converter unrolls once, simplifies or refuses."""

from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.checks.faults.known.context import hidden_from_converter, in_model
from mobilediag.checks.faults.record import NO_FILE, ON_ARM, ON_X86, ONNX_PASS, WRONG_OR_FAILS, Fault
from mobilediag.checks.faults.triggers import Detail, OnNode
from mobilediag.ir.nodes import input_shape
from mobilediag.ir.source import Node

_LSTM_ACTIVATIONS = ["Sigmoid", "Tanh", "Tanh"]


def _unrolls_one_step(node: Node, analysis: Analysis) -> Detail:
    """The converter takes an input's open first axis for 1. If that leaves one step, it writes out only that."""
    if not all(weights.constant for weights in node.inputs[1:4] if weights):
        return None
    for axis in analysis.model.free_axes:
        if (axis.size == 1 and not axis.assumed) or all(place for _, place in axis.places):
            continue
        if hidden_from_converter(node.input(0), analysis):
            return None
        others = (analysis if size == axis.size else analysis.with_size(axis, size) for size in (1, max(axis.size, 2)))
        twins = (other.source.nodes.get(node.name) if other and other.source else None for other in others)
        at_one, at_more = (input_shape(twin)[:1] if twin else () for twin in twins)
        if at_one == (1,) and at_more > at_one:
            return f"the number of steps follows {axis.name}"
    return None


def _unrolls_one_lstm_step(node: Node, analysis: Analysis) -> Detail:
    return bool(node.input(6)) and input_shape(node, 1)[:1] == (1,) and _unrolls_one_step(node, analysis)


_unrolled = partial(
    Fault,
    rule="mistranslated-op",
    message="MNN's converter takes the open length of this {op}'s sequence for 1, and writes out a single step.",
    effect=WRONG_OR_FAILS,
    remedy=("spare-step", "each-direction"),
    ran_on=ON_ARM,
)

UNROLLED_LSTM = _unrolled(
    kind="unrolled-lstm",
    trigger=in_model("LSTM", _unrolls_one_lstm_step),
    source=ONNX_PASS + "OnnxLSTMMerge.cpp",
    example="""g (float[steps,1,4] x, float[1,1,3] state, float[1,12,4] W, float[1,12,3] R, float[1,24] B) => (y) {
        y, h, c = LSTM <hidden_size = 3> (x, W, R, B, "", state, state) }""",
    near_miss={"[steps,1,4] x": "[1,steps,4] t", "y, h": "x = Transpose <perm = [1,0,2]> (t) y, h"},
)

UNROLLED_GRU = _unrolled(
    kind="unrolled-gru",
    trigger=in_model("GRU", _unrolls_one_step),
    since="3.2.2",
    source=ONNX_PASS + "OnnxSequenceGRUMerge.cpp",
    example="""g (float[steps,1,4] x, float[1,9,4] W, float[1,9,3] R, float[1,18] B) => (y) {
        y, h = GRU <hidden_size = 3, linear_before_reset = 1> (x, W, R, B) }""",
    near_miss=UNROLLED_LSTM.near_miss,
)


def _has_own_activations(node: Node) -> Detail:
    """Those that later releases follow. No release follows any others."""
    given = list(node.attrs.get("activations", ()))
    followed = set(given) <= {*_LSTM_ACTIVATIONS, "Relu"}
    return followed and given != _LSTM_ACTIVATIONS * (len(given) // 3) and ", ".join(given)


LSTM_ACTIVATIONS = Fault(
    kind="lstm-activations",
    rule="ignored-attribute",
    message="MNN ignores the activations of LSTM.",
    trigger=OnNode("LSTM", _has_own_activations, needs_shapes=False),
    remedy=("unroll-recurrence", "loop-steps"),
    fixed_in="3.2.2",
    source=ONNX_PASS + "OnnxLSTMMerge.cpp",
    commit="db0f559f9",
    ran_on=ON_X86,
    example="""g (float[5,2,4] x, float[1,12,4] W, float[1,12,3] R, float[1,24] B) => (y) {
        y, h, c = LSTM <hidden_size = 3, activations = ["Sigmoid", "Relu", "Relu"]> (x, W, R, B) }""",
    near_miss={"Relu": "Tanh"},
)

GRU_WITHOUT_BIAS = Fault(
    kind="gru-without-bias",
    rule="unsupported-op",
    message="MNN doesn't support a GRU without a bias.",
    trigger=OnNode("GRU", lambda node: not node.input(3), needs_shapes=False),
    effect=NO_FILE,
    remedy="accepted-form",
    fixed_in="3.2.2",
    source=ONNX_PASS + "OnnxSequenceGRUMerge.cpp",
    commit="db0f559f9",
    ran_on=ON_X86,
    example="""g (float[5,1,4] x, float[1,9,4] W, float[1,9,3] R) => (y) {
        y, h = GRU <hidden_size = 3, linear_before_reset = 1> (x, W, R) }""",
    near_miss={"R) =>": "R, float[1,18] B) =>", "W, R)": "W, R, B)"},
)
