"""Loops whose strides and offsets OpenCL's kernels don't follow."""

from functools import partial
from math import prod

from mobilediag.analysis import Analysis
from mobilediag.checks.faults.known.context import WithAnalysis, any_is_read
from mobilediag.checks.faults.known.gpu.backends import OPENCL
from mobilediag.checks.faults.record import BACKEND, Fault
from mobilediag.checks.faults.triggers import Detail, OnLoop
from mobilediag.ir.plan import Loop

_fault = partial(
    Fault,
    rule="gpu-kernel",
    backends=OPENCL,
    ran_on=OPENCL,
    since="3.4.0",
    source=BACKEND + "opencl/execution/cl/loop.cl",
)


def _sums_backwards(loop: Loop) -> Detail:
    return loop.kind == "cumulative" and bool(loop.op.params.get("reverse")) and not loop.op.params.get("exclusive")


BACKWARD_SUM = _fault(
    kind="backward-sum",
    message="OpenCL leaves the last element out of a CumSum in reverse.",
    trigger=OnLoop(_sums_backwards),
    remedy="plain-sums",
    since="3.1.3",
    example="g (float[3,5,4] x) => (y) <int64 axis = {1}> { y = CumSum <reverse = 1> (x, axis) }",
    near_miss={"y = CumSum <": "s = CumSum <exclusive = 1, ", "axis) }": "axis) y = Add (s, x) }"},
)


def _multiplies_state(loop: Loop) -> bool:
    """A first step from no state reads only the gates."""
    return loop.kind == "recurrent" and loop.op.type in ("LSTM", "RNN") and loop.iterations > 0 and len(loop.inputs) > 1


def _has_batched_state(loop: Loop) -> Detail:
    *_, batch, _ = (1, 1, *(loop.outputs[0].shape or ()))
    return _multiplies_state(loop) and batch > 1 and f"batch of {batch}"


_RNN = """g (float[3,2,4] x, float[1,8,4] W, float[1,8,8] R, float[1,16] B) => (y, last) {
        y, last = RNN <hidden_size = 8> (x, W, R, B) }"""

BATCHED_STATE = _fault(
    kind="batched-state",
    message="OpenCL writes the product of a recurrent layer's state transposed, which mixes up the items of a batch.",
    trigger=OnLoop(_has_batched_state, hidden_by_batch=_multiplies_state),
    remedy=("in-pieces", "unroll-recurrence", "loop-steps"),
    example=_RNN,
    near_miss={"[3,2,4]": "[3,1,4]"},
)


def _steps_backwards(loop: Loop) -> Detail:
    directions = (loop.outputs[0].shape or ())[1:2]
    return loop.kind == "recurrent" and loop.op.type == "RNN" and loop.iterations > 1 and directions == (2,)


BACKWARD_STEPS = _fault(
    kind="backward-steps",
    message="OpenCL writes only the first two steps of the backward direction of an RNN.",
    trigger=OnLoop(_steps_backwards),
    remedy="each-direction",
    example=_RNN.replace("[3,2,", "[3,1,").replace("[1,", "[2,").replace("8>", '8, direction = "bidirectional">'),
    near_miss={"[2,": "[1,", "bidirectional": "forward"},
)


def _is_lstm(loop: Loop) -> bool:
    return loop.kind == "recurrent" and loop.op.type == "LSTM"


def _steps_an_lstm(loop: Loop) -> bool:
    return _is_lstm(loop) and not loop.parallel and loop.iterations > 0


def _gives_last_cell(loop: Loop, analysis: Analysis) -> bool:
    """The Loop lists the cell as an input, and only its outputs are copied back from buffers into images."""
    return any_is_read(loop.op.outputs[2:], analysis)


FIRST_CELL = _fault(
    kind="first-cell",
    message="In image mode, OpenCL gives an LSTM's cell after the first step in place of the last.",
    trigger=WithAnalysis(OnLoop(_steps_an_lstm, hidden_by_batch=_is_lstm), _gives_last_cell),
    remedy=("unroll-recurrence", "loop-steps"),
    backends=("opencl-image",),
    ran_on=("opencl-image",),
    source=BACKEND + "opencl/execution/image/LoopExecution.cpp",
    example="""g (float[3,1,4] x, float[1,32,4] W, float[1,32,8] r, float[1,64] B) => (y, c) {
        y, h, c = LSTM <hidden_size = 8> (x, W, r, B) }""",
    near_miss={"(y, c)": "(y, h)"},
)

INTEGER_SCATTER = _fault(
    kind="integer-scatter",
    message="In buffer mode, OpenCL reads the integers of a scatter with a reduction as floats.",
    trigger=OnLoop(lambda loop: loop.kind == "scatter" and bool(loop.operation) and loop.outputs[0].dtype == "int32"),
    remedy="plain-scatter",
    backends=("opencl-buffer",),
    ran_on=("opencl-buffer",),
    source=BACKEND + "opencl/execution/buffer/LoopBufExecution.cpp",
    example="""g (int32[5,5] x, int64[5,5] i, int32[5,5] u) => (y) {
        y = ScatterElements <reduction = "add"> (x, i, u) }""",
    near_miss={"int32": "float"},
)


def _outgrows_scratch(by_each_update: bool, loop: Loop, analysis: Analysis) -> Detail:
    """An update waits in a scratch buffer at its place in the result. The size counts a value's bytes twice."""
    if loop.op.type not in ("ScatterNd", "ScatterElements") or not loop.operation:
        return None
    room = prod(loop.size) * (2 if analysis.target.stores_half else 4) * (loop.iterations if by_each_update else 1)
    return loop.outputs[0].size > room and f"room for {room:,} of {loop.outputs[0].size:,} values"


_scratch = partial(
    _fault,
    remedy="plain-scatter",
    example="""g (float[100] x, float[3] u) => (y) <int64[3] at = {0,50,99}> {
        y = ScatterElements <reduction = "add"> (x, at, u) }""",
    near_miss={' <reduction = "add">': ""},
)

LOST_UPDATES = _scratch(
    kind="lost-updates",
    message="In buffer mode, OpenCL loses the updates of a scatter with a reduction that lie far into the result.",
    trigger=WithAnalysis(OnLoop(bool), partial(_outgrows_scratch, True)),
    backends=("opencl-buffer",),
    ran_on=("opencl-buffer",),
    source=BACKEND + "opencl/execution/buffer/LoopBufExecution.cpp",
)

SCATTER_OVERRUN = _scratch(
    kind="scatter-overrun",
    message="In image mode, OpenCL writes the updates of a scatter with a reduction past the end of a buffer.",
    trigger=WithAnalysis(OnLoop(bool), partial(_outgrows_scratch, False)),
    effect="Undefined. A software device gave the right values or crashed.",
    severity="warning",
    backends=("opencl-image",),
    ran_on=("opencl-image",),
    source=BACKEND + "opencl/execution/image/LoopExecution.cpp",
)
