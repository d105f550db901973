"""Kernels that are right for most values, and wrong for some that a graph can't rule out."""

from functools import partial

from mobilediag.checks.faults.ranges import range_of
from mobilediag.checks.faults.record import BACKEND, ON_ARM, ONNX_PASS, Fault
from mobilediag.checks.faults.triggers import OnNode
from mobilediag.ir.nodes import input_shape, is_float
from mobilediag.ir.source import Node
from mobilediag.results import Suggestion

_LARGEST_EXPONENT = 87
_fault = partial(Fault, rule="cpu-kernel", severity="warning", ran_on=ON_ARM)

LOG_SUM_EXP = _fault(
    kind="log-sum-exp",
    rule="mistranslated-op",
    message="MNN computes ReduceLogSumExp without taking the maximum out first.",
    trigger=OnNode(
        "ReduceLogSumExp", lambda node: is_float(node.input(0)) and range_of(node.input(0)).high > _LARGEST_EXPONENT
    ),
    effect=f"Wrong values or infinity once an element exceeds {_LARGEST_EXPONENT}.",
    remedy="reduce-with-sum",
    source=ONNX_PASS + "OnnxReduceL2.cpp",
    example="""g (float[4,8] x) => (y) <float gain = {200}> {
        t = Tanh (x) m = Mul (t, gain) y = ReduceLogSumExp <axes = [1], keepdims = 0> (m) }""",
    near_miss={"200": "20"},
)


def _has_wide_scores(node: Node) -> bool:
    scores = range_of(node.input(0))
    return scores.high - scores.low > _LARGEST_EXPONENT


LOSS_UNDERFLOW = _fault(
    kind="loss-underflow",
    rule="mistranslated-op",
    message="MNN's SoftmaxCrossEntropyLoss takes the Log of a Softmax, which is 0 for a score far below the largest.",
    trigger=OnNode("SoftmaxCrossEntropyLoss", _has_wide_scores),
    effect=f"A wrong loss or NaN once two scores are more than {_LARGEST_EXPONENT} apart.",
    remedy="plain-loss",
    source=ONNX_PASS + "OnnxLogSoftmax.cpp",
    example="""g (float[4,8] x) => (y) <float gain = {200}, int64[4] targets = {0,1,2,3}> {
        t = Tanh (x) m = Mul (t, gain) y = SoftmaxCrossEntropyLoss (m, targets) }""",
    near_miss={"200": "2"},
)

ROUND_HALVES = _fault(
    kind="round-halves",
    message="MNN rounds halves away from zero, and ONNX to the even number.",
    trigger=OnNode("Round", lambda node: not range_of(node.input(0)).whole),
    effect="A result that is off by 1 for 0.5, 2.5 and so on.",
    remedy="round-to-even",
    source=BACKEND + "cpu/UnaryUtils.hpp",
    example="g (float[64] x) => (y) <float step = {0.5}> { f = Floor (x) h = Add (f, step) y = Round (h) }",
    near_miss={"0.5": "2"},
)

GRID_HALVES = _fault(
    kind="grid-halves",
    message="Halfway between two pixels MNN's nearest GridSample takes the later one, and ONNX the even one.",
    trigger=OnNode("GridSample", lambda node: node.attrs.get("mode") == "nearest"),
    effect="The neighbouring pixel wherever the grid lies exactly between two, as a regular one may.",
    remedy="gather-pixels",
    source=BACKEND + "cpu/GridSampler.hpp",
    example="""g (float[1,2,2,2] x) => (y) <float[1,1,1,2] grid = {0,0}> {
        y = GridSample <mode = "nearest"> (x, grid) }""",
    near_miss={"nearest": "bilinear"},
)

DETERMINANT_SIGN = _fault(
    kind="determinant-sign",
    message="MNN's Det keeps the sign when it swaps two rows.",
    trigger=OnNode("Det", lambda node: input_shape(node)[-1] > 1),
    effect="The opposite sign where the elimination meets a zero, as in a permutation matrix.",
    remedy=Suggestion("Write out the determinant of a small matrix, or compute it in the app."),
    source=BACKEND + "cpu/CPUDet.cpp",
    example="g (float[3,2,2] x) => (y) <float[2,2] m = {0,1,1,0}> { a = Mul (x, m) y = Det (a) }",
    near_miss={"Det": "Abs"},
)
