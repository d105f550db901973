"""LSTM, GRU and RNN in the forms that MNN's converter doesn't follow."""

from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.checks.faults.known.context import WithAnalysis, any_is_read, in_model, is_output
from mobilediag.checks.faults.record import (
    BACKEND,
    IMPORTER,
    MAY_CRASH,
    NO_FILE,
    ON_ARM,
    ON_X86,
    ONNX_PASS,
    WRONG_OR_FAILS,
    Fault,
)
from mobilediag.checks.faults.triggers import ByConverter, Detail, OnNode, OnOp
from mobilediag.ir.graph import Op
from mobilediag.ir.nodes import input_shape, integers, is_constant
from mobilediag.ir.source import Node

_LAYERS = ("LSTM", "GRU", "RNN")
_USUAL_ACTIVATIONS = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}
_LSTM = """g (float[5,5,4] x, float[1,12,4] W, float[1,12,3] R, float[1,24] B{}) => (y) {{
        {} = LSTM <hidden_size = 3{}> (x, W, R, B{}) }}"""
_fault = partial(Fault, rule="ignored-attribute", source=ONNX_PASS + "OnnxLSTMMerge.cpp", ran_on=ON_ARM)

REVERSE_DIRECTION = _fault(
    kind="reverse-direction",
    message="MNN ignores the direction of {op}.",
    trigger=OnNode(_LAYERS, lambda node: node.attrs.get("direction") == "reverse" and "direction is reverse"),
    remedy=("plain-recurrence", "unroll-recurrence", "loop-steps"),
    example=_LSTM.format("", "y, h, c", ', direction = "reverse"', ""),
    near_miss={"reverse": "forward"},
)

BATCH_FIRST = _fault(
    kind="batch-first",
    message="MNN ignores the layout of {op}.",
    trigger=OnNode(_LAYERS, lambda node: bool(node.attrs.get("layout")) and f"layout is {node.attrs['layout']}"),
    remedy="plain-recurrence",
    example=_LSTM.format("", "y, h, c", ", layout = 1", ""),
    near_miss={"layout = 1": "layout = 0"},
    ran_on=ON_X86,
)

SHORT_LSTM = _fault(
    kind="short-lstm",
    message="MNN's converter crashes on an LSTM without its third output.",
    trigger=OnNode("LSTM", lambda node: len(node.proto.output) < 3 and "no Y_c"),
    effect=MAY_CRASH,
    remedy="plain-recurrence",
    since="3.2.2",
    example=_LSTM.format("", "y", "", ""),
    near_miss={"y = ": "y, h, c = "},
)

PEEPHOLES = _fault(
    kind="peepholes",
    rule="unsupported-op",
    message="MNN doesn't support an LSTM with peepholes.",
    trigger=OnNode("LSTM", lambda node: bool(node.input(7)), needs_shapes=False),
    effect=NO_FILE,
    remedy=("unroll-recurrence", "loop-steps"),
    example=_LSTM.format(", float[1,9] P", "y, h, c", "", ', "", "", "", P'),
    near_miss={", float[1,9] P": "", ', "", "", "", P': ""},
)

RESET_ORDER = _fault(
    kind="reset-order",
    message="MNN computes a GRU wrongly unless linear_before_reset is 1.",
    trigger=OnNode("GRU", lambda node: not node.attrs.get("linear_before_reset") and "linear_before_reset is 0"),
    remedy=("unroll-recurrence", "loop-steps"),
    since="3.0.0",
    source=ONNX_PASS + "OnnxSequenceGRUMerge.cpp",
    example="""g (float[5,2,4] x, float[1,9,4] W, float[1,9,3] R, float[1,18] B) => (y) {
        y, h = GRU <hidden_size = 3, linear_before_reset = 0> (x, W, R, B) }""",
    near_miss={"reset = 0": "reset = 1"},
)


def _has_own_cell(node: Node) -> Detail:
    unread = [name for name in ("clip", "input_forget") if node.attrs.get(name)]
    usual = _USUAL_ACTIVATIONS[node.op_type]
    given = list(node.attrs.get("activations", usual))
    # An LSTM takes those of its first direction, from among three.
    followed = given[:3] if node.op_type == "LSTM" and set(given) <= {"Sigmoid", "Tanh", "Relu"} else usual
    return ", ".join(unread if given in (followed, followed * 2) else [*unread, "activations"])


CELL_ATTRIBUTE = _fault(
    kind="cell-attribute",
    message="MNN ignores or refuses an attribute of {op} that changes its cell.",
    trigger=OnNode(_LAYERS, _has_own_cell, needs_shapes=False),
    remedy=("unroll-recurrence", "loop-steps"),
    example=_LSTM.format("", "y, h, c", ", clip = 0.5", ""),
    near_miss={", clip = 0.5": ""},
)


def _has_short_sequences(node: Node) -> Detail:
    lengths = integers(node, 4)
    return node.input(4) is not None and (lengths is None or set(lengths) != set(input_shape(node)[:1]))


SEQUENCE_LENGTHS = _fault(
    kind="sequence-lengths",
    message="MNN ignores the sequence_lens of {op}, and runs every sequence to the end.",
    trigger=OnNode(_LAYERS, _has_short_sequences),
    effect="Wrong states and results for each sequence that is shorter than the longest.",
    severity="warning",
    remedy=("unroll-recurrence", "loop-steps"),
    example=_LSTM.format(", int32[5] lengths", "y, h, c", "", ", lengths"),
    near_miss={", int32[5] lengths": "", ", lengths": ""},
)


def _loses_state(node: Node, analysis: Analysis) -> Detail:
    """The sequence takes the first state's name, by which only the app asks. An LSTM that becomes a loop is spared."""
    first = next(filter(None, node.proto.output), "")
    if node.proto.output[0] or not any(each.name == first and is_output(each, analysis) for each in node.outputs):
        return None
    return node.op_type != "LSTM" or any(op.origin == node.name for op in analysis.ops_by_type.get("LSTM", ()))


UNNAMED_SEQUENCE = _fault(
    kind="unnamed-sequence",
    rule="lost-output",
    message="MNN's converter gives the whole sequence in place of the last state of a {op} that has no Y.",
    trigger=in_model(_LAYERS, _loses_state),
    effect=WRONG_OR_FAILS,
    remedy=("plain-recurrence", "unroll-recurrence", "loop-steps"),
    source=IMPORTER + "onnxConverter.cpp",
    example='g (float[5,2,4] x, float[1,3,4] W, float[1,3,3] R) => (h) { "", h = RNN <hidden_size = 3> (x, W, R) }',
    near_miss={'""': "y"},
)

COMPUTED_GRU_BIAS = _fault(
    kind="computed-gru-bias",
    rule="unsupported-op",
    message="MNN doesn't support a GRU whose bias is computed.",
    trigger=OnNode("GRU", lambda node: bool(node.input(3)) and not is_constant(node, 3), needs_shapes=False),
    effect=NO_FILE,
    remedy=("unroll-recurrence", "loop-steps"),
    source=ONNX_PASS + "OnnxSequenceGRUMerge.cpp",
    example="""g (float[3,2,4] x, float[1,9,4] W, float[1,9,3] R, float[1,18] b) => (y) {
        y, h = GRU <hidden_size = 3, linear_before_reset = 1> (x, W, R, b) }""",
    near_miss={" b)": " B)"},
)

UNSIZED_GRU_WEIGHTS = _fault(
    kind="unsized-gru-weights",
    rule="unsupported-op",
    message="MNN's converter can't work out the shape of this GRU's computed weights.",
    trigger=ByConverter(),
    effect=NO_FILE,
    remedy=("unroll-recurrence", "loop-steps"),
    source=ONNX_PASS + "OnnxSequenceGRUMerge.cpp",
    ran_on=ON_X86,
    example="""g (float[3,n,4] x, float[1,9,4] W, float[1,9,3] R, float[1,18] B) => (y) {
        m = ReduceMean (x) r = Mul (R, m) y, h = GRU <hidden_size = 3, linear_before_reset = 1> (x, W, r, B) }""",
    near_miss={"3,n,4": "3,2,4"},
)


def _reads_backward_state(gru: Op, analysis: Analysis) -> bool:
    """The kernel copies that state from a buffer that it no longer steps in."""
    return bool(gru.params.get("isBidirectionalRNN")) and any_is_read(gru.outputs[1:], analysis)


BACKWARD_STATE = _fault(
    kind="backward-state",
    rule="cpu-kernel",
    message="MNN's own kernel for a GRU gives the wrong last state for the backward direction.",
    trigger=WithAnalysis(OnOp("RNNSequenceGRU", bool), _reads_backward_state),
    remedy=("each-direction", "unroll-recurrence", "loop-steps"),
    since="3.4.0",
    source=BACKEND + "cpu/CPURNNSequenceGRU.cpp",
    example="""g (float[3,2,4] x, float[2,9,4] w, float[2,9,3] R, float[2,18] B) => (h) {
        y, h = GRU <hidden_size = 3, direction = "bidirectional", linear_before_reset = 1> (x, w, R, B) }""",
    near_miss={"=> (h)": "=> (y)"},
)
