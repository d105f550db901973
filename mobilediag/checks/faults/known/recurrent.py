"""LSTM, GRU and RNN in the forms that MNN's converter doesn't follow."""

from functools import partial

from mobilediag.checks.faults.record import MAY_CRASH, NO_FILE, ON_X86, ONNX_PASS, Fault
from mobilediag.checks.faults.triggers import OnNode
from mobilediag.results import Suggestion

_LSTM = """g (float[5,5,4] x, float[1,12,4] W, float[1,12,3] R, float[1,24] B{}) => (y) {{
        {} = LSTM <hidden_size = 3{}> (x, W, R, B{}) }}"""
_fault = partial(Fault, rule="ignored-attribute", source=ONNX_PASS + "OnnxLSTMMerge.cpp", ran_on=ON_X86)

REVERSE_DIRECTION = _fault(
    kind="reverse-direction",
    message="MNN ignores the direction of {op}.",
    trigger=OnNode(("LSTM", "RNN"), lambda node: node.attrs.get("direction") == "reverse" and "direction is reverse"),
    remedy=Suggestion("Reverse the sequence before and after a forward layer."),
    example=_LSTM.format("", "y, h, c", ', direction = "reverse"', ""),
    near_miss={"reverse": "forward"},
)

BATCH_FIRST = _fault(
    kind="batch-first",
    message="MNN ignores the layout of {op}.",
    trigger=OnNode(
        ("LSTM", "RNN"), lambda node: bool(node.attrs.get("layout")) and f"layout is {node.attrs['layout']}"
    ),
    remedy=Suggestion("Transpose the sequence to the front, and leave the attribute out."),
    example=_LSTM.format("", "y, h, c", ", layout = 1", ""),
    near_miss={"layout = 1": "layout = 0"},
)

SHORT_LSTM = _fault(
    kind="short-lstm",
    message="MNN's converter crashes on an LSTM without its third output.",
    trigger=OnNode("LSTM", lambda node: len(node.proto.output) < 3 and "no Y_c"),
    effect=MAY_CRASH,
    remedy=Suggestion("Name all three outputs, even if nothing reads them.", "y, h, c = LSTM(...)"),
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
    remedy=Suggestion("Write the cell out in a Loop."),
    example=_LSTM.format(", float[1,9] P", "y, h, c", "", ', "", "", "", P'),
    near_miss={", float[1,9] P": "", ', "", "", "", P': ""},
)

RESET_ORDER = _fault(
    kind="reset-order",
    message="MNN computes a GRU wrongly unless linear_before_reset is 1.",
    trigger=OnNode("GRU", lambda node: not node.attrs.get("linear_before_reset") and "linear_before_reset is 0"),
    remedy=Suggestion("Train the layer in the form that PyTorch uses, which is reset_after=True in Keras."),
    source=ONNX_PASS + "OnnxSequenceGRUMerge.cpp",
    example="""g (float[5,2,4] x, float[1,9,4] W, float[1,9,3] R, float[1,18] B) => (y) {
        y, h = GRU <hidden_size = 3, linear_before_reset = 0> (x, W, R, B) }""",
    near_miss={"reset = 0": "reset = 1"},
)
