"""Integers and small constants, which OpenCL's kernels treat as floats or round."""

from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.checks.faults.known.context import in_plan
from mobilediag.checks.faults.known.gpu.backends import IN_HALF, OPENCL
from mobilediag.checks.faults.known.gpu.dataflow import dataflow, operation
from mobilediag.checks.faults.record import BACKEND, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel
from mobilediag.ir.plan import Kernel
from mobilediag.results import Suggestion

_FOLDER = BACKEND + "opencl/execution/"
_fault = partial(Fault, rule="gpu-kernel", backends=OPENCL, ran_on=OPENCL)

INTEGER_WHERE = _fault(
    kind="integer-where",
    message="OpenCL copies the integers or bools of a Where as if they were half-precision floats.",
    trigger=OnKernel("Select", lambda select: select.outputs[0].dtype == "int32" and select.outputs[0].size > 0),
    remedy=("arithmetic-where", "mask-triangle"),
    precisions=IN_HALF,
    since="2.8.4",
    source=_FOLDER + "cl/select_buf.cl",
    commit="c14f2b3d6",
    ran_on=(),
    example="g (bool[1,64] c, int32[1,64] a, int32[1,64] b) => (y) { y = Where (c, a, b) }",
    near_miss={"y = Where (c, a, b)": "k = Cast <to = 6> (c) d = Sub (a, b) m = Mul (k, d) y = Add (b, m)"},
)


def _finds_integer_extreme(reduction: Kernel) -> Detail:
    return operation(reduction) in ("MAXIMUM", "MINIMUM") and reduction.inputs[0].dtype == "int32"


INTEGER_EXTREME = _fault(
    kind="integer-extreme",
    message="OpenCL starts a maximum or minimum of integers at the largest float cast to int, which is undefined.",
    trigger=OnKernel("Reduction", _finds_integer_extreme),
    effect="Wrong values where the driver's compiler doesn't saturate that cast, as on a software device.",
    severity="warning",
    remedy="by-halves",
    since="2.8.4",
    source=_FOLDER + "buffer/ReductionBufExecution.cpp",
    commit="c14f2b3d6",
    example="g (int32[4,64] x) => (y) { y = ReduceMax <axes = [1]> (x) }",
    near_miss={"y = ReduceMax <axes = [1]> (x)": "f = Cast <to = 1> (x) y = ReduceMax <axes = [1]> (f)"},
)

FLOORED_REMAINDER = _fault(
    kind="floored-remainder",
    message="OpenCL gives the remainder of integers with fmod = 1 the sign of the divisor, not that of the dividend.",
    trigger=OnKernel("BinaryOp", lambda mod: operation(mod) == "FLOORMOD" and mod.inputs[0].dtype == "int32"),
    effect="Wrong values where the operands' signs differ.",
    severity="warning",
    remedy="divided-remainder",
    source=_FOLDER + "buffer/BinaryBufExecution.cpp",
    example="g (int32[4,8] x) => (y) <int32 b = {3}> { a = Neg (x) y = Mod <fmod = 1> (a, b) }",
    near_miss={"y = Mod <fmod = 1> (a, b)": "q = Div (a, b) m = Mul (q, b) y = Sub (a, m)"},
)


def _loses_bound(clip: Kernel, analysis: Analysis) -> Detail:
    """OpenCL's division and logarithm have floors of their own, so only a power or a reciprocal shows it."""
    bound = clip.params.get("minValue", 0)
    if not 0 < bound < 5e-7:
        return None
    readers = dataflow(analysis).readers.get(clip.outputs[0], ())
    return any(operation(reader) in ("RECIPROCAL", "POW") for reader in readers) and f"minimum {bound:g}"


ROUNDED_BOUND = _fault(
    kind="rounded-bound",
    message="OpenCL rounds the bounds of a Clip to six decimals, so this one no longer keeps a divisor from zero.",
    trigger=in_plan("ReLU6", _loses_bound),
    effect="Infinity wherever the bound applies.",
    severity="warning",
    remedy=Suggestion("Raise the minimum to 1e-6, or to 1e-4 in half precision."),
    since={"opencl-buffer": "2.8.4"},
    source=_FOLDER + "buffer/ReluBufExecution.cpp",
    example="g (float[4,8] x) => (y) <float least = {1e-7}> { c = Clip (x, least) y = Reciprocal (c) }",
    near_miss={"1e-7": "1e-4"},
)
