"""Kernels of buffer mode that divide their work wrongly among the threads."""

from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.checks.faults.kernels import around_axis
from mobilediag.checks.faults.known.context import in_plan
from mobilediag.checks.faults.known.details import normalised_length
from mobilediag.checks.faults.known.gpu.backends import IN_HALF
from mobilediag.checks.faults.known.gpu.dataflow import dataflow
from mobilediag.checks.faults.record import BACKEND, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel
from mobilediag.ir.plan import Kernel

_KERNELS = BACKEND + "opencl/execution/cl/"
_SEARCHES = ("ArgMax", "ArgMin")
_fault = partial(
    Fault,
    rule="gpu-kernel",
    backends=("opencl-buffer",),
    ran_on=("opencl-buffer",),
    source=_KERNELS + "argmax_buf.cl",
)


def _searched(search: Kernel) -> tuple[int, int, int]:
    """The lengths before the axis, along it and after it."""
    return around_axis(search, search.params.get("axis", 0))


def _skips_columns(search: Kernel) -> Detail:
    inner = _searched(search)[2]
    return inner > 4 and inner % 4 == 0 and f"{inner:,} values after the axis"


PARTIAL_ARGMAX = _fault(
    kind="partial-argmax",
    message="In buffer mode, OpenCL computes a quarter of this {op}, as the axes after it hold a multiple of 4 values.",
    trigger=OnKernel(_SEARCHES, _skips_columns),
    remedy="fewer-axes",
    since="2.9.5",
    example="g (float[1,5,4,4] x) => (y) { y = ArgMax <axis = 1> (x) }",
    near_miss={"y = ArgMax <axis = 1> (x)": "t = Transpose <perm = [0,2,3,1]> (x) y = ArgMax <axis = 3> (t)"},
)


def _searches_whole_numbers(search: Kernel, analysis: Analysis) -> Detail:
    """Floats seldom tie, unless they are cast from integers."""
    source = search.inputs[0]
    cast = dataflow(analysis).computed_by(source)
    return _searched(search)[1] >= 4 and (cast.inputs[0] if cast and cast.type == "Cast" else source).dtype != "float32"


TIED_ARGMAX = _fault(
    kind="tied-argmax",
    message="In buffer mode, OpenCL's {op} doesn't take the first of equal values.",
    trigger=in_plan(_SEARCHES, _searches_whole_numbers),
    effect="The index of another, equal value wherever the extreme occurs more than once.",
    severity="warning",
    remedy="count-rivals",
    since="2.8.4",
    example="g (int32[8,40] x, float[40] Ramp) => (y) { f = Cast <to = 1> (x) y = ArgMax <axis = 1> (f) }",
    near_miss={"f = Cast <to = 1> (x)": "c = Cast <to = 1> (x) f = Add (c, Ramp)"},
)

HALF_ARGMAX = _fault(
    kind="half-argmax",
    message="In buffer mode, OpenCL's {op} reads each integer as two half-precision floats.",
    trigger=OnKernel(_SEARCHES, lambda search: search.inputs[0].dtype == "int32" and _searched(search)[1] > 1),
    remedy="count-rivals",
    precisions=IN_HALF,
    since="2.8.4",
    ran_on=(),
    example="g (int32[8,3] x) => (y) { y = ArgMax <axis = 1> (x) }",
    near_miss={"y = ArgMax <axis = 1> (x)": "f = Cast <to = 1> (x) y = ArgMax <axis = 1> (f)"},
)


def _tail_is_on_later_thread(norm: Kernel) -> Detail:
    """A power of two of threads, at most 256, take four values each in turn. The next in turn takes the rest."""
    length = normalised_length(norm)
    packs, rest = divmod(length, 4)
    threads = min(1 << max(packs.bit_length() - 1, 0), 256)
    return norm.inputs[0].layout != "NC4HW4" and rest > 0 and packs % threads > 0 and f"rows of {length:,}"


RAGGED_NORM = _fault(
    kind="ragged-norm",
    message="In buffer mode, a software device miscompiled OpenCL's normalisation of rows that are no multiple of 4.",
    trigger=OnKernel("LayerNorm", _tail_is_on_later_thread),
    effect="Wrong values with PoCL's default vectoriser. The source is sound, and no phone is known to show it.",
    severity="warning",
    remedy=("scaled-norm", "unfuse-norm"),
    since="3.2.0",
    source=_KERNELS + "layernorm_buf.cl",
    example="""g (float[2,4,7,7] x, float[4] S, float[4] B) => (y) {
        y = InstanceNormalization <epsilon = 1e-5> (x, S, B) }""",
    near_miss={"7,7": "8,8"},
)


def _takes_tuned_tiles(product: Kernel) -> Detail:
    left, right = (operand.shape or () for operand in product.inputs[:2])
    if len(left) != 2 or len(right) != 2 or not product.params.get("transposeA") or product.params.get("transposeB"):
        return None
    (depth, rows), columns = left, right[1]
    return rows % 128 == columns % 128 == depth % 32 == 0 and f"{rows:,} x {depth:,} x {columns:,}"


MISLAUNCHED_TILES = _fault(
    kind="mislaunched-tiles",
    message="In buffer mode, OpenCL compiles a product with transA for one size of tile, and launches it for another.",
    trigger=OnKernel("MatMul", _takes_tuned_tiles),
    effect="The launch fails, MNN only logs that, and the output is never written.",
    remedy="transpose-first",
    since="2.9.5",
    source=BACKEND + "opencl/execution/buffer/MatmulBufExecution.cpp",
    example="g (float[64,128] a, float[64,128] b) => (y) { y = Gemm <transA = 1> (a, b) }",
    near_miss={"y = Gemm <transA = 1> (a, b)": "t = Transpose (a) y = MatMul (t, b)"},
)
