"""Loops that a Module steps through on the CPU while their body runs on the GPU."""

from collections.abc import Callable
from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.checks.faults.known.context import WithAnalysis, any_is_read
from mobilediag.checks.faults.known.gpu.backends import ANDROID_GPUS
from mobilediag.checks.faults.record import Fault
from mobilediag.checks.faults.triggers import Detail, OnOp, Trigger
from mobilediag.ir.graph import Op, Tensor
from mobilediag.results import Suggestion

_UNCOUNTED = {"at = Unsqueeze (i, axis) f = Cast <to = 1> (at)": "f = Sin (state)"}
_AS_LOOP = "the converter writes it as a loop, unless given --useOriginRNNImpl"
_fault = partial(
    Fault,
    rule="gpu-kernel",
    remedy=("unroll-recurrence", "whole-recurrence", "loop-steps", "all-bags", "unroll-loop", "carry-steps"),
    # On Metal that option alone would leave an LSTM with a wrong bias.
    workarounds={"GRU": Suggestion("Convert with --useOriginRNNImpl, and give that to --converter.", owner="app")},
    backends=("metal", *ANDROID_GPUS),
    example="""g (float[2,4] start) => (last, every)
        <int64 steps = {3}, bool go = {1}, int64[1] axis = {0}> {
        last, every = Loop (steps, go, start) <body = step (int64 i, bool c, float[2,4] state)
        => (bool d, float[2,4] next, float[2,4] row) {
        d = Identity (c) at = Unsqueeze (i, axis) f = Cast <to = 1> (at) next = Add (state, f) row = Neg (next) }> }""",
)


def _is_recurrent(loop: Op, analysis: Analysis) -> bool:
    node = analysis.node_of(loop)
    return node is not None and node.op_type in ("LSTM", "GRU")


def _stacked(loop: Op, analysis: Analysis) -> list[Tensor]:
    """The outputs with a row for each step. A loop's first two inputs are its count and its condition."""
    if _is_recurrent(loop, analysis):
        return loop.outputs[:1]
    return loop.outputs[len((analysis.node_of(loop) or loop).inputs) - 2 :]


def _on_counted_loops(test: Callable[[Op, Analysis], Detail]) -> Trigger:
    """TensorFlow's loops have a second body for their condition, and neither a counter nor stacked outputs."""

    def repeating(loop: Op, analysis: Analysis) -> Detail:
        if len(loop.bodies) != 1 or any((each.shape or ())[:1] == (1,) for each in _stacked(loop, analysis)):
            return None
        if _is_recurrent(loop, analysis):
            return test(loop, analysis) and _AS_LOOP
        return test(loop, analysis)

    loops = OnOp("While", bool, needs_shapes=False, hidden_by_batch=bool)  # an assumed length of 1 hides both
    return WithAnalysis(loops, repeating, by_target=True)


def _stacks_steps(loop: Op, analysis: Analysis) -> bool:
    """The copies back to the CPU are cached by a description that all the steps' results share."""
    return any_is_read(_stacked(loop, analysis), analysis)


REPEATED_STEP = _fault(
    kind="repeated-step",
    message="On {backend}, a Module gives the result of the first step for every step of this {op}.",
    trigger=_on_counted_loops(_stacks_steps),
    since="2.9.0",
    source="source/core/Pipeline.cpp",
    ran_on=ANDROID_GPUS,
    near_miss={"(last, every)": "(last)", **_UNCOUNTED},
)


def _counts_on_gpu(loop: Op, analysis: Analysis) -> bool:
    """An input is copied again only if it is another tensor, and the loop counts in a single one."""
    # Vulkan's image build leaves most work on integers to the CPU, such as that of a recurrent layer.
    reads_on_cpu = analysis.target.backend == "vulkan"
    if _is_recurrent(loop, analysis):
        return not reads_on_cpu
    (body,) = loop.bodies
    counter = set(body.inputs[:1])
    if reads_on_cpu:
        return any(counter.intersection(each.inputs) and not cost.refusal for each, cost in analysis.costs.items())
    return any(counter.intersection(op.inputs) for op in body.walk())


STALE_COUNTER = _fault(
    kind="stale-counter",
    message="A Module copies the step number of this {op} to {backend} only once, so it stays at 0.",
    trigger=_on_counted_loops(_counts_on_gpu),
    source="express/module/StaticModule.cpp",
    ran_on=ANDROID_GPUS,
    example=REPEATED_STEP.example.replace("(last, every)", "(last)"),
    near_miss=_UNCOUNTED,
)
