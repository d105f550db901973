"""Inputs and outputs that the converter overwrites, renames or drops as it tidies the graph."""

from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.checks.faults.known.context import in_model, is_in_body, is_input, is_output
from mobilediag.checks.faults.known.details import CONVOLUTIONS, is_relu6
from mobilediag.checks.faults.record import LATE_PASS, NO_OUTPUT, ON_ARM, ON_X86, Fault
from mobilediag.checks.faults.triggers import ByConverter, Detail
from mobilediag.ir.nodes import input_shape
from mobilediag.ir.source import Node, Value

_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}
_COPIES = ("Identity", *_NEUTRAL)
_VANISHING = ("Dropout", "Concat", "Split")  # the last two only with one input and one output
# Those of which the converter keeps only one, if two have the same inputs.
_MERGED = ("Add", "Sub", "Mul", "Div", "Abs", "Neg", "Exp", "Log", "Sqrt", "Relu", "Sigmoid", "Tanh")
_lost = partial(Fault, rule="lost-output", effect=NO_OUTPUT, ran_on=ON_X86)

OVERWRITTEN_OUTPUT = Fault(
    kind="overwritten-output",
    rule="unsafe-fusion",
    message="MNN's converter moves this {op} ahead of the reshape that gives an output, and so changes that output.",
    trigger=ByConverter(),
    remedy="separate-input",
    source=LATE_PASS + "MoveUnaryOpBeforeReshape.cpp",
    ran_on=ON_ARM,
    example="""g (float[1,8] x, float[8,4] W, float[4] B) => (logits, y) {
        logits = Gemm (x, W, B) y = Sigmoid (logits) }""",
    near_miss={
        "logits = Gemm (x, W, B) y = Sigmoid (logits)": "t = Gemm (x, W, B) logits = Max (t, t) y = Sigmoid (t)"
    },
)


def _is_copy(node: Node) -> bool:
    """An Identity, or arithmetic with a scalar that the converter turns into one."""
    if node.op_type not in _NEUTRAL:
        return node.op_type == "Identity"
    scalar = node.input(1)
    data = scalar.data if scalar and scalar.shape == () else None
    return data is not None and bool(data == _NEUTRAL[node.op_type])


def _vanishes(node: Node) -> bool:
    joined = node.inputs if node.op_type == "Concat" else node.outputs if node.op_type == "Split" else [None]
    return node.op_type in _VANISHING and len(joined) == 1


def _renames_input(node: Node, analysis: Analysis) -> Detail:
    source, result = node.input(0), node.outputs[0]
    renames = source and is_input(source, analysis) and not is_output(result, analysis) and _is_copy(node)
    return f"{source.name} becomes {result.name}" if source and renames and not is_in_body(node, analysis) else None


RENAMED_INPUT = Fault(
    kind="renamed-input",
    rule="lost-output",
    message="MNN's converter removes this copy of an input, and gives the input the copy's name.",
    trigger=in_model(_COPIES, _renames_input),
    effect="The values are right, but an app that asks for the input by its name finds none.",
    severity="warning",
    remedy="lasting-copy",
    fixed_in="3.2.3",
    source=LATE_PASS + "RemoveCopy.cpp",
    commit="318a3de86",
    ran_on=ON_X86,
    example="g (float[4,8] x) => (y) { t = Identity (x) y = Abs (t) }",
    near_miss={"Identity": "Neg"},
)


def _joins_two_names(node: Node, analysis: Analysis) -> Detail:
    source, result = node.input(0), node.outputs[0]
    if source is None or source.constant:
        return None
    if is_input(source, analysis):
        joins = is_output(result, analysis) and (_is_copy(node) or (_vanishes(node) and node.op_type != "Dropout"))
    elif is_output(source, analysis):
        joins = _is_copy(node)
    else:
        copies = (each for each in _earlier_readers(node, source) if is_output(each.outputs[0], analysis))
        joins = is_output(result, analysis) and _is_copy(node) and any(map(_is_copy, copies))
    return joins and not is_in_body(node, analysis) and f"from {source.name} to {result.name}"


def _earlier_readers(node: Node, source: Value) -> list[Node]:
    return source.consumers[: source.consumers.index(node)] if node in source.consumers else []


COPIED_OUTPUT = _lost(
    kind="copied-output",
    message="MNN's converter removes this copy, although the tensor has a name of its own on each side.",
    trigger=in_model((*_COPIES, *_VANISHING), _joins_two_names),
    remedy="lasting-copy",
    fixed_in="3.2.3",
    source=LATE_PASS + "RemoveCopy.cpp",
    commit="318a3de86",
    example="g (float[4,8] x) => (t, y) { t = Abs (x) y = Identity (t) }",
    near_miss={"Identity (t)": "Max (t, t)"},
)

VANISHED_OUTPUT = _lost(
    kind="vanished-output",
    message="MNN's converter removes this {op}, and the output's name with it.",
    trigger=in_model(_VANISHING, lambda node, analysis: _vanishes(node) and is_output(node.outputs[0], analysis)),
    remedy="lasting-copy",
    effect="The file holds the output under the name of the tensor before it.",
    fixed_in="3.0.3",
    source=LATE_PASS + "RemoveTestNoUseOps.hpp",
    commit="27da5e7d4",
    example="g (float[4,8] x) => (y) { t = Abs (x) y = Dropout (t) }",
    near_miss={"Dropout (t)": "Max (t, t)"},
)


def _repeats_output(node: Node, analysis: Analysis) -> Detail:
    source = node.input(0)
    if source is None or not is_output(node.outputs[0], analysis):
        return None
    twins = (each for each in _earlier_readers(node, source) if each.op_type == node.op_type)
    outputs = (twin.outputs[0] for twin in twins if twin.inputs == node.inputs)
    return next((f"the same as {output.name}" for output in outputs if is_output(output, analysis)), None)


TWIN_OUTPUTS = _lost(
    kind="twin-outputs",
    message="MNN's converter keeps only one of two outputs that are computed alike.",
    trigger=in_model(_MERGED, _repeats_output),
    remedy="separate-output",
    fixed_in="3.0.1",
    source=LATE_PASS + "FuseDupOp.cpp",
    commit="809bff1b3",
    example="g (float[4,8] x) => (t, y) { t = Abs (x) y = Abs (x) }",
    near_miss={"y = Abs (x)": "y = Max (t, t)"},
)


def _absorbs_output(node: Node, analysis: Analysis) -> Detail:
    source = node.input(0)
    if not (source and len(source.consumers) == 1 and len(input_shape(node)) == 4 and is_output(source, analysis)):
        return None
    if node.op_type == "Clip" and not is_relu6(node):
        return None
    producer = source.producer
    if producer and producer.op_type == "BatchNormalization" and (convolved := producer.input(0)):
        producer = convolved.producer if len(convolved.consumers) == 1 else None
    return producer is not None and producer.op_type in CONVOLUTIONS and f"{source.name} is an output"


ABSORBED_OUTPUT = _lost(
    kind="absorbed-output",
    message="MNN's converter folds this {op} into a convolution whose own result is an output.",
    trigger=in_model(("Relu", "Clip", "BatchNormalization"), _absorbs_output),
    remedy="separate-input",
    fixed_in="2.9.2",
    source=LATE_PASS + "MergeToConvolution.hpp",
    commit="65ec0ea40",
    example="g (float[1,4,6,6] x, float[4,4,3,3] W) => (c, y) { c = Conv (x, W) y = Relu (c) }",
    near_miss={"c = Conv (x, W) y = Relu (c)": "t = Conv (x, W) c = Max (t, t) y = Relu (t)"},
)
