"""TopK, Where and the indices of a pool, which several GPU backends write alike."""

from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.checks.faults.known.context import in_plan
from mobilediag.checks.faults.known.details import BYTES
from mobilediag.checks.faults.known.gpu.backends import ANDROID_GPUS
from mobilediag.checks.faults.known.gpu.dataflow import dataflow
from mobilediag.checks.faults.record import BACKEND, CORRUPTS, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel
from mobilediag.ir.plan import Kernel

_fault = partial(Fault, rule="gpu-kernel", backends=ANDROID_GPUS, ran_on=ANDROID_GPUS)

# TopK gives every 128th value of a row to one thread, which keeps its best 8.
_THREADS, _CANDIDATES = 128, 1024


def _lengths(top_k: Kernel) -> tuple[int, int]:
    """Of a row, and of what is kept of it."""
    return (top_k.inputs[0].shape or (1,))[-1], (top_k.outputs[0].shape or (1,))[-1]


def _may_lose_entries(top_k: Kernel) -> Detail:
    # Up to one entry a thread, a row in random order loses one less than once in 5,000.
    row, k = _lengths(top_k)
    return row > _CANDIDATES >= k > _THREADS and f"k = {k:,} of {row:,}"


_top_k = partial(_fault, source=BACKEND + "opencl/execution/cl/topkv2_buf.cl")

LOSSY_TOP_K = _top_k(
    kind="lossy-top-k",
    message="{backend}'s TopK keeps only the best 8 of each 128th part of a row, so a large k can lose entries.",
    trigger=OnKernel("TopKV2", _may_lose_entries),
    effect="On some inputs, entries are missing and smaller ones take their place.",
    severity="warning",
    remedy="top-in-pieces",
    backends=("metal", *ANDROID_GPUS),
    since={"metal": "3.5.0", "opencl-buffer": "3.5.0", **dict.fromkeys(ANDROID_GPUS[1:], "3.6.0")},
    fixed_in={"metal": "3.6.1"},
    example="g (float[1,8400] x) => (y, i) <int64[1] k = {600}> { y, i = TopK (x, k) }",
    near_miss={"8400": "1024"},
)

OVERLONG_TOP_K = _top_k(
    kind="overlong-top-k",
    message="{backend} takes a TopK with k above 1,024, for which it has no room.",
    trigger=OnKernel("TopKV2", lambda top_k: (k := _lengths(top_k)[1]) > _CANDIDATES and f"k = {k:,}"),
    remedy="top-in-pieces",
    since={"opencl-buffer": "3.5.0", **dict.fromkeys(ANDROID_GPUS[1:], "3.6.0")},
    example="g (float[1,2000] x) => (y, i) <int64[1] k = {1100}> { y, i = TopK (x, k) }",
    near_miss={"1100": "100"},
)

BYTE_WHERE = _fault(
    kind="byte-where",
    message="{backend} copies the 8-bit values of a Where as if they were floats.",
    trigger=OnKernel("Select", lambda select: select.outputs[0].dtype in BYTES),
    effect=CORRUPTS,
    remedy=("bytes-as-floats", "mask-triangle"),
    backends=("opencl-buffer", "vulkan-buffer"),
    ran_on=("opencl-buffer", "vulkan-buffer"),
    source=BACKEND + "opencl/execution/cl/select_buf.cl",
    example="g (bool[4,8] c, int8[4,8] a, int8[4,8] b) => (y) { y = Where (c, a, b) }",
    near_miss={"int8": "float"},
)


def _indices_are_read(pool: Kernel, analysis: Analysis) -> Detail:
    return any(each in analysis.graph.outputs or each in dataflow(analysis).readers for each in pool.outputs[1:])


GPU_POOL_INDICES = _fault(
    kind="gpu-pool-indices",
    message="{backend} leaves no usable indices in the second output of a MaxPool.",
    trigger=in_plan("Pooling", _indices_are_read),
    remedy="unfold-pool",
    backends=("metal", *ANDROID_GPUS),
    since=dict.fromkeys(ANDROID_GPUS[:2], "2.8.4"),  # before, OpenCL held integers as the floats that it writes here
    source=BACKEND + "opencl/execution/cl/pooling_buf.cl",
    example="g (float[1,1,4,4] x) => (y, i) { y, i = MaxPool <kernel_shape = [2,2], strides = [2,2]> (x) }",
    near_miss={"y, i": "y"},
)
