"""Arithmetic that the GPU backends get wrong only for some values."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mobilediag.analysis import Analysis
from mobilediag.backends import backend_traits
from mobilediag.backends.packing import PACK, extent, is_packed
from mobilediag.checks.faults.known.context import in_plan
from mobilediag.checks.faults.known.gpu.backends import ANDROID_GPUS, IN_HALF, OPENCL
from mobilediag.checks.faults.known.gpu.dataflow import Dataflow, dataflow, operation
from mobilediag.checks.faults.ranges import range_of
from mobilediag.checks.faults.record import BACKEND, GEOMETRY, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel
from mobilediag.ir.graph import Tensor
from mobilediag.ir.ops import MNN_COMPARISONS
from mobilediag.ir.plan import Command, Kernel, Loop, Raster
from mobilediag.results import Suggestion

_fault = partial(Fault, rule="gpu-kernel", backends=ANDROID_GPUS, ran_on=ANDROID_GPUS)
_LOG_FLOOR = 1e-7


def _floors(command: Command | None, flow: Dataflow) -> Iterator[float]:
    """The constants with which a command may keep its result away from zero."""
    if isinstance(command, Kernel) and command.type == "ReLU6":
        yield command.params.get("minValue", 0)
    elif command and operation(command) in ("ADD", "MAXIMUM") and command.type != "Reduction":
        yield from (float(data.min()) for data in map(flow.constant, command.inputs) if data is not None)


def _logs_small_values(log: Kernel, analysis: Analysis) -> Detail:
    flow = dataflow(analysis)
    source = flow.computed_by(log.inputs[0])
    if operation(source) == "Softmax":
        return "of probabilities"
    if isinstance(source, Loop) and source.kind == "cumulative":
        return operation(flow.computed_by(source.inputs[-1])) == "EXP" and "of a running sum of exponentials"
    floors = (floor for floor in _floors(source, flow) if 0 < np.float32(floor) < np.float32(_LOG_FLOOR))
    return next((f"of values down to {floor:g}" for floor in floors), None)


LOG_FLOOR = _fault(
    kind="log-floor",
    message="{backend} computes no logarithm below that of 1e-7, which is -16.1.",
    trigger=in_plan("UnaryOp", _logs_small_values, only=lambda kernel: operation(kernel) == "LOG"),
    effect="Wrong values wherever the operand is below 1e-7, with no error from MNN.",
    severity="warning",
    remedy=("split-log", "plain-loss"),
    source=BACKEND + "opencl/execution/buffer/UnaryBufExecution.cpp",
    example="g (float[4,8] x) => (y) <float least = {1e-10}> { m = Max (x, least) y = Log (m) }",
    near_miss={"1e-10": "1e-4"},
)


def _reduces_infinities(reduction: Kernel, analysis: Analysis) -> Detail:
    identity = {"MAXIMUM": -np.inf, "MINIMUM": np.inf}.get(operation(reduction))
    flow = dataflow(analysis)
    mask = flow.computed_by(reduction.inputs[0]) if identity else None
    if mask is None or mask.type != "Select":
        return None
    fills = (data for data in map(flow.constant, mask.inputs[1:]) if data is not None)
    return any(np.all(data == identity) for data in fills) and f"masked with {identity}"


FINITE_EXTREME = _fault(
    kind="finite-extreme",
    message="{backend} starts a {op} at the largest finite float, so it never gives infinity.",
    trigger=in_plan("Reduction", _reduces_infinities),
    effect="Where every value is masked, the result is 3.4e38 or its negative, and not infinity.",
    severity="warning",
    remedy=Suggestion("Mask with a large finite number, and test for that."),
    backends=(*OPENCL, "vulkan"),
    ran_on=(*OPENCL, "vulkan"),
    precisions=("high",),  # in half precision the starting value is infinite
    since={"vulkan": "3.0.0"},
    source=BACKEND + "opencl/execution/buffer/ReductionBufExecution.cpp",
    example="""g (float[64,2] x, bool[64,2] keep) => (y) <float fill = {inf}> {
        m = Where (keep, x, fill) y = ReduceMin <axes = [1]> (m) }""",
    near_miss={"inf": "1e4"},
)

_KEEP_ZERO = frozenset({"ABS", "NEG", "SQUARE", "SQRT", "TANH", "ReLU", "PReLU", "Pooling", "SILU", "GELU"})
_WRITE_ZERO = frozenset({"Convolution", "ConvolutionDepthwise", "Deconvolution", "Scale", "Raster"})
_KEEP_INFINITY = frozenset({"ABS", "NEG", "SQUARE", "SQRT", "ADD", "SUB", "MUL", "ConvolutionDepthwise", "Scale"})
_MAX_STEPS = 8


def _has_zero_padding(tensor: Tensor, flow: Dataflow) -> bool:
    """Whether the spare channels of the last pack hold zeros."""
    for _ in range(_MAX_STEPS):
        writer = flow.writer.get(tensor)
        if writer is None or operation(writer) not in _KEEP_ZERO:
            return not tensor.constant and (writer is None or operation(writer) in _WRITE_ZERO)
        tensor = writer.inputs[0]
    return False


def _divisor(analysis: Analysis, kernel: Kernel) -> Tensor | None:
    """The operand for which a zero gives infinity or NaN. Only Vulkan's buffer build has an unguarded division."""
    kind, backend = operation(kernel), analysis.target.backend
    if kind == "RECIPROCAL" or (kind == "RSQRT" and backend not in OPENCL):
        return kernel.inputs[0]
    if kind == "REALDIV" and backend == "vulkan-buffer":
        return kernel.inputs[-1]
    exponent = dataflow(analysis).constant(kernel.inputs[-1]) if kind == "POW" and backend in OPENCL else None
    return kernel.inputs[0] if exponent is not None and exponent.size == 1 and exponent.item() < 0 else None


def _keeps_infinity(command: Command, analysis: Analysis) -> bool:
    if isinstance(command, Raster):  # the spare channels travel with whole packs
        return is_packed(command, backend_traits(analysis.target).packing)
    return isinstance(command, Kernel) and operation(command) in _KEEP_INFINITY


def _may_divide_spare_channels(kernel: Kernel) -> bool:
    divides = operation(kernel) in ("RECIPROCAL", "RSQRT", "REALDIV", "POW")
    return divides and extent(kernel.outputs[0]).channel % PACK != 0


def _pollutes_padding(kernel: Kernel, analysis: Analysis) -> Detail:
    divisor, result = _divisor(analysis, kernel), kernel.outputs[0]
    channels, flow = extent(result).channel, dataflow(analysis)
    in_packs = result.layout == "NC4HW4" or (len(result.shape or ()) == 2 and "buffer" not in analysis.target.backend)
    if divisor is None or divisor.size == 1 or not (in_packs and _has_zero_padding(divisor, flow)):
        return None
    polluted = [result]
    for _ in range(_MAX_STEPS):
        readers = [(tensor, reader) for tensor in polluted for reader in flow.readers.get(tensor, ())]
        for tensor, reader in readers:
            sums_channels = reader.type in ("Convolution", "Deconvolution", "MatMul") and reader.inputs[0] is tensor
            if sums_channels and not analysis.cost_of(reader).refusal:
                return f"{channels} channels, which {reader.op.origin} sums"
        polluted = list(dict.fromkeys(each.outputs[0] for _, each in readers if _keeps_infinity(each, analysis)))
    return None


INFINITE_PADDING = _fault(
    kind="infinite-padding",
    message="{backend} divides by the zeros that pad the channels to a multiple of 4 too, and a product sums them.",
    trigger=in_plan(("UnaryOp", "BinaryOp"), _pollutes_padding, only=_may_divide_spare_channels),
    effect="Every value of that product is NaN.",
    remedy="fewer-axes",
    source=BACKEND + "opencl/execution/cl/conv_2d_buf.cl",
    example="""g (float[1,4,5,5] x, float[3,4,1,1] A, float[4,3,1,1] B) => (y) {
        a = Conv (x, A) r = Reciprocal (a) y = Conv (r, B) }""",
    near_miss={"[3,4,1,1]": "[4,4,1,1]", "[4,3,1,1]": "[4,4,1,1]"},
)


def _compares_a_copy(kernel: Kernel) -> Detail:
    """The copy that stretches an operand is given the type of the result."""
    given = kernel.op.inputs
    if operation(kernel) not in MNN_COMPARISONS or kernel.op.type != "BinaryOp" or given[0].dtype != "float32":
        return None
    return any(operand not in given for operand in kernel.inputs)


def _compares_fractions(kernel: Kernel, analysis: Analysis) -> Detail:
    node = analysis.node_of(kernel.op)
    return not (node and all(range_of(operand).whole for operand in node.inputs))


_comparison = partial(
    _fault,
    message="{backend} stretches an operand of this {op} into a tensor of integers.",
    remedy="compare-difference",
    source=GEOMETRY + "GeometryBinary.cpp",
    example="""g (float[1,4,5,5] x, float[4,4,1,1] W, float[1,4,1,1] B) => (y) <float zero = {0}> {
        c = Conv (x, W) y = Greater (c, B) }""",
    near_miss={"y = Greater (c, B)": "d = Sub (c, B) y = Greater (d, zero)"},
)

TRUNCATED_COMPARISON = _comparison(
    kind="truncated-comparison",
    trigger=in_plan("BinaryOp", _compares_fractions, only=_compares_a_copy),
    backends=("opencl-buffer",),
    since="2.8.4",
    ran_on=("opencl-buffer",),
)

HALF_COMPARISON = _comparison(
    kind="half-comparison",
    trigger=OnKernel("BinaryOp", _compares_a_copy),
    backends=("opencl-image", "vulkan-buffer"),
    precisions=IN_HALF,
    since={"opencl-image": "2.8.4", "vulkan-buffer": "3.4.0"},
    ran_on=("vulkan-buffer",),
)
