"""Shaders whose result GLSL leaves to the device."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mobilediag.analysis import Analysis
from mobilediag.backends.packing import packs
from mobilediag.checks.faults.known.context import OfCommands, WithAnalysis, in_plan
from mobilediag.checks.faults.known.gpu.backends import VULKAN
from mobilediag.checks.faults.known.gpu.dataflow import Dataflow, dataflow, operation
from mobilediag.checks.faults.record import BACKEND, Fault
from mobilediag.checks.faults.triggers import Blame, Detail, OnKernel, OnLoop
from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import Kernel, Loop
from mobilediag.results import Suggestion

_fault = partial(Fault, rule="gpu-kernel", severity="warning", backends=VULKAN, ran_on=VULKAN)

_NEVER_NEGATIVE = frozenset({"ABS", "SQUARE", "SQRT", "RSQRT", "EXP", "SIGMOID", "Softmax", "SquaredDifference"})
_KEEP_SIGNS = frozenset(
    {"ADD", "MUL", "REALDIV", "RECIPROCAL", "MINIMUM", "SUM", "MEAN", "PROD", "Pooling", "Cast", "Raster"}
)


def _is_never_negative(tensor: Tensor, flow: Dataflow, depth: int = 6) -> bool:
    if (data := flow.constant(tensor)) is not None:
        return bool(data.min() >= 0)
    writer = flow.writer.get(tensor)
    if writer is None or depth == 0:
        return False
    kind, params = operation(writer), writer.params if isinstance(writer, Kernel) else {}
    fused = params.get("common") or {}
    if kind in _NEVER_NEGATIVE or params.get("activationType") or fused.get("relu") or fused.get("relu6"):
        return True
    if kind in ("ReLU", "ReLU6"):
        return bool(params.get("slope", 0) <= 0 <= params.get("minValue", 0))
    operands = (_is_never_negative(each, flow, depth - 1) for each in writer.inputs[:4])
    if kind in ("MAXIMUM", "POW"):
        return any(operands) if kind == "MAXIMUM" else next(operands, False)
    return kind in _KEEP_SIGNS and len(writer.inputs) <= 4 and all(operands)


def _is_float_power(command: Kernel | Loop) -> bool:
    return operation(command) == "POW" and len(command.inputs) == 2 and command.inputs[0].dtype == "float32"


def _may_raise_negatives(power: Kernel | Loop, analysis: Analysis) -> Detail:
    flow = dataflow(analysis)
    exponent = flow.constant(power.inputs[1])
    # To any other power, a negative base is NaN in ONNX too.
    is_whole = exponent is None or np.any(np.floor(exponent) == exponent)
    if not is_whole or _is_never_negative(power.inputs[0], flow):
        return None
    return f"exponent {exponent.item():g}" if exponent is not None and exponent.size == 1 else True


class _OnPowers(OfCommands):
    """A power is a kernel, or a Loop where one operand is broadcast."""

    op_types = ("BinaryOp", Loop.type)
    _forms = (
        in_plan("BinaryOp", _may_raise_negatives, only=_is_float_power),
        WithAnalysis(OnLoop(_is_float_power), _may_raise_negatives),
    )

    def places(self, analysis: Analysis, kind: str, on_cpu: bool) -> Iterator[Blame]:
        for trigger in self._forms:
            yield from trigger.places(analysis, kind, on_cpu)


NEGATIVE_BASE = _fault(
    kind="negative-base",
    message="Pow of a negative base is undefined in Vulkan's shaders, and a software device gave NaN.",
    trigger=_OnPowers(),
    effect="NaN, or the wrong sign, wherever the base is negative.",
    remedy="multiplied-power",
    source=BACKEND + "vulkan/image/execution/glsl/binaryImage.comp",
    example="g (float[4,8] x) => (y) <float three = {3}> { y = Pow (x, three) }",
    near_miss={"y = Pow (x, three)": "s = Mul (x, x) y = Mul (s, x)"},
)


def _is_integer_mod(kernel: Kernel) -> bool:
    return operation(kernel) == "MOD" and kernel.outputs[0].dtype == "int32"


def _may_divide_negatives(mod: Kernel, analysis: Analysis) -> Detail:
    flow = dataflow(analysis)
    dividend, divisor = flow.computed_by(mod.inputs[0]), flow.origin(mod.inputs[-1])
    if dividend and operation(dividend) == "ADD" and divisor in map(flow.origin, dividend.inputs):
        return None  # how the converter wraps negative indices
    return not all(_is_never_negative(operand, flow) for operand in mod.inputs)


NEGATIVE_MOD = _fault(
    kind="negative-mod",
    message="Mod of a negative integer is undefined in Vulkan's shaders, and a software device got it wrong.",
    trigger=in_plan("BinaryOp", _may_divide_negatives, only=_is_integer_mod),
    effect="Wrong values wherever an operand is negative.",
    remedy="divided-remainder",
    backends=("vulkan-buffer",),
    ran_on=("vulkan-buffer",),
    since="2.8.4",
    source=BACKEND + "vulkan/buffer/execution/glsl/binary_int.comp",
    example="g (int32[4,8] x) => (y) <int32 b = {3}> { a = Neg (x) y = Mod (a, b) }",
    near_miss={"Neg": "Abs"},
)

_SMALLEST_SUBGROUP = 8  # threads that run in step, and so can't overtake each other


def _spans_subgroups(softmax: Kernel) -> Detail:
    shape = softmax.inputs[0].shape or (1,)
    axis: int = softmax.params.get("axis", 0) % len(shape)
    channel_axis = len(shape) - 1 if softmax.inputs[0].layout == "NHWC" else min(1, len(shape) - 1)
    threads = packs(shape[axis]) if axis == channel_axis else shape[axis]
    return threads > _SMALLEST_SUBGROUP


RACING_SOFTMAX = _fault(
    kind="racing-softmax",
    message="Vulkan's Softmax lacks a barrier. It goes wrong on a software device, and no phone is known to show it.",
    trigger=OnKernel("Softmax", _spans_subgroups),
    effect="Wrong values if one group of threads runs far ahead of the others.",
    severity="note",  # nearly every model has a Softmax, and the graph is not at fault
    remedy=Suggestion("Check it on a phone with `verify --device`. The buffer build has no such race."),
    backends=("vulkan",),
    ran_on=("vulkan",),
    since="3.0.0",
    source=BACKEND + "vulkan/image/execution/glsl/softmaxImage.comp",
    example="g (float[1,2,4,64] x) => (y) { y = Softmax (x) }",
    near_miss={"64": "8"},
)
