"""Ops in training mode, which MNN runs as in inference, statistics that are inputs, and losses."""

from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.checks.faults.known.context import in_model, is_output
from mobilediag.checks.faults.record import LATE_PASS, NO_FILE, NO_OUTPUT, ON_ARM, ONNX_PASS, Fault
from mobilediag.checks.faults.triggers import Detail, OnNode
from mobilediag.ir.nodes import integers, is_zero
from mobilediag.ir.source import Node
from mobilediag.results import Suggestion

_fault = partial(Fault, rule="ignored-attribute", message="MNN ignores the training_mode of {op}.", ran_on=ON_ARM)

BATCH_STATISTICS = _fault(
    kind="batch-statistics",
    trigger=OnNode(
        "BatchNormalization",
        lambda node: bool(node.attrs.get("training_mode")) and "the stored mean and variance stand in for the batch's",
        needs_shapes=False,
    ),
    remedy="batch-moments",
    source=ONNX_PASS + "OnnxBatchNormMerge.cpp",
    example="""g (float[2,2,3] x, float[2] S, float[2] B) => (y) <float[2] mean = {1,2}, float[2] variance = {3,4}> {
        y, m, v = BatchNormalization <epsilon = 0.001, training_mode = 1> (x, S, B, mean, variance) }""",
    near_miss={"y, m, v": "y", ", training_mode = 1": ""},
)

COMPUTED_STATISTICS = Fault(
    kind="computed-statistics",
    rule="unsupported-op",
    message="MNN's converter crashes on a BatchNormalization whose scale, bias, mean or variance is no constant.",
    trigger=OnNode(
        "BatchNormalization",
        lambda node: not all(value.constant for value in node.inputs[1:] if value),
        needs_shapes=False,
    ),
    effect=NO_FILE,
    remedy="batch-moments",
    source=ONNX_PASS + "OnnxBatchNormMerge.cpp",
    ran_on=ON_ARM,
    example="""g (float[2,2,3] x, float[2] s, float[2] B, float[2] M) => (y) <float[2] variance = {3,4}> {
        y = BatchNormalization <epsilon = 0.001> (x, s, B, M, variance) }""",
    near_miss={"[2] s": "[2] S", "x, s": "x, S"},
)


def _drops_values(node: Node) -> bool:
    ratio, training = node.input(1), node.input(2)
    return training is not None and not is_zero(training) and not (ratio and is_zero(ratio))


ACTIVE_DROPOUT = _fault(
    kind="active-dropout",
    trigger=OnNode("Dropout", _drops_values, needs_shapes=False),
    effect="Nothing is dropped or rescaled.",
    remedy=Suggestion("Export after model.eval(), and pass training=self.training to functional calls."),
    why_no_rewrite="The mask is random, so no other graph gives the same result.",
    source=LATE_PASS + "RemoveDropout.cpp",
    example="""g (float[8,8] x) => (y) <float ratio = {0.5}, bool training = {1}> {
        d = Dropout (x, ratio, training) y = Neg (d) }""",
    near_miss={"{1}": "{0}"},
)


def _gives_mask(node: Node, analysis: Analysis) -> bool:
    is_read = any(mask.consumers or is_output(mask, analysis) for mask in node.outputs[1:])
    return is_read and not _drops_values(node)


DROPOUT_MASK = _fault(
    kind="dropout-mask",
    rule="lost-output",
    message="MNN's converter removes a Dropout, and gives the readers of its mask the input in its place.",
    trigger=in_model("Dropout", _gives_mask),
    effect="A mask that is false wherever the input is 0, or no such output.",
    remedy="constant-mask",
    source=LATE_PASS + "RemoveDropout.cpp",
    example="g (float[8,8] x) => (y) { a = Abs (x) f = Floor (a) d, m = Dropout (f) y = Where (m, d, x) }",
    near_miss={"Where (m, d, x)": "Add (d, x)"},
)


def _averages_ignored_targets(node: Node) -> Detail:
    ignored, targets = node.attrs.get("ignore_index"), integers(node, 1)
    plain_mean = node.attrs.get("reduction", "mean") == "mean" and not node.input(2)
    return plain_mean and ignored is not None and (targets is None or ignored in targets) and f"targets of {ignored}"


_loss = partial(_fault, source=ONNX_PASS + "OnnxLogSoftmax.cpp")

IGNORED_TARGETS = _loss(
    kind="ignored-targets",
    message="MNN's {op} counts the ignored targets too when it takes the mean.",
    trigger=OnNode(("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"), _averages_ignored_targets),
    severity="warning",
    remedy="plain-loss",
    example="""g (float[3,4] x) => (y) <int64[3] targets = {0,1,2}> {
        s = Tanh (x) y = SoftmaxCrossEntropyLoss <ignore_index = 1> (s, targets) }""",
    near_miss={"index = 1": "index = 3"},
)

LOG_PROBABILITIES = _loss(
    kind="log-probabilities",
    rule="lost-output",
    message="MNN's converter has no second output for SoftmaxCrossEntropyLoss.",
    trigger=OnNode("SoftmaxCrossEntropyLoss", lambda node: len(node.outputs) > 1, needs_shapes=False),
    effect=NO_OUTPUT,
    remedy="plain-loss",
    example="""g (float[3,4] x) => (y, p) <int64[3] targets = {0,1,2}> {
        s = Tanh (x) y, p = SoftmaxCrossEntropyLoss (s, targets) }""",
    near_miss={"y, p": "y"},
)
