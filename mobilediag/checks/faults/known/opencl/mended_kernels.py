"""Norms, lookups and elementwise ops that OpenCL got wrong in earlier releases."""

from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.backends.packing import PACK, extent
from mobilediag.backends.refusals import kind_of
from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.known.context import in_plan
from mobilediag.checks.faults.known.details import normalised_length
from mobilediag.checks.faults.record import BACKEND, CORRUPTS, FAILS, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel, OnLoop
from mobilediag.ir.plan import Kernel, Loop
from mobilediag.results import Suggestion

_OPENCL = BACKEND + "opencl/execution/"
_INTEGERS_IN_A_PAGE = 1024  # drivers hand out whole pages, which hide a smaller overrun
_buffer = partial(Fault, rule="gpu-kernel", backends=("opencl-buffer",))
_image = partial(Fault, rule="gpu-kernel", backends=("opencl-image",))


def _normalises_ragged_rows(kernel: Kernel) -> Detail:
    length = normalised_length(kernel)
    return length > 2 * PACK and length % PACK > 0 and f"{length:,} values in each row"


UNBUILT_LAYER_NORM = _buffer(
    kind="unbuilt-layer-norm",
    message="{backend}'s kernel doesn't compile for a norm over a length that is not a multiple of 4.",
    trigger=OnKernel("LayerNorm", _normalises_ragged_rows),
    effect=FAILS,
    remedy=("scaled-norm", "unfuse-norm"),
    since="2.9.5",
    fixed_in="3.2.0",
    source=_OPENCL + "cl/layernorm_buf.cl",
    commit="09b6cd986",
    example="g (float[2,4,30] x, float[30] S, float[30] B) => (y) { y = LayerNormalization (x, S, B) }",
    near_miss={"30": "32"},
)


def _has_scattered_indices(loop: Loop) -> Detail:
    """Every tensor was stored in packs of channels, and the kernel read the indices one after the other."""
    if loop.op.type not in ("Gather", "GatherV2") or len(loop.op.inputs) < 2:
        return None
    rows, channels, pixels = extent(indices := loop.op.inputs[1])
    in_order = channels == 1 or (pixels == 1 and (rows == 1 or channels % PACK == 0))
    return not in_order and f"indices {shape_text(indices.shape)}"


PACKED_INDICES = _buffer(
    kind="packed-indices",
    message="{backend} reads the indices of this Gather in the wrong order.",
    trigger=OnLoop(_has_scattered_indices),
    remedy="fewer-axes",
    since="2.8.4",
    fixed_in="2.9.1",
    source=_OPENCL + "cl/gather_buf.cl",
    commit="5b19cbbbf",
    example="g (float[20,8] Table, int64[2,5] ids) => (y) { y = Gather (Table, ids) }",
    near_miss={"[2,5]": "[10]"},
)


def _is_own_modulo(kernel: Kernel, analysis: Analysis) -> Detail:
    """The converter's, which wraps an index round, adds the length first and so sees no negative number."""
    node = analysis.node_of(kernel.op) if kind_of(kernel) == "MOD" else None
    return node is not None and node.op_type == "Mod"


TRUNCATED_MODULO = _buffer(
    kind="truncated-modulo",
    message="{backend} gives an integer Mod the sign of the dividend.",
    trigger=in_plan("BinaryOp", _is_own_modulo),
    severity="warning",
    remedy="divided-remainder",
    since="2.9.0",
    fixed_in="2.9.2",
    source=_OPENCL + "buffer/BinaryBufExecution.cpp",
    example="g (int32[8] a) => (y) <int32 b = {3}> { y = Mod (a, b) }",
    near_miss={"Mod": "Add"},
)


def _stages_many_integers(loop: Loop) -> Detail:
    count = max((tensor.size for tensor in (*loop.inputs, *loop.outputs) if tensor.dtype == "int32"), default=0)
    return loop.kind in ("copy", "scatter") and count > _INTEGERS_IN_A_PAGE and f"{count:,} integers"


HALF_SIZED_STAGING = _image(
    kind="half-sized-staging",
    message="{backend} asks for only 2 bytes for each integer when it copies those of this {op} into a buffer.",
    trigger=OnLoop(_stages_many_integers),
    severity="warning",
    effect=CORRUPTS,
    remedy=Suggestion("Use precision High, or OpenCL's buffer mode (MNN_GPU_MEMORY_BUFFER)."),
    precisions=("normal", "low"),
    since="3.1.3",
    fixed_in="3.6.1",
    source=_OPENCL + "image/LoopExecution.cpp",
    commit="423505423",
    example="g (float[20,8] Table, int64[1,4096] ids) => (y) { y = Gather (Table, ids) }",
    near_miss={"4096": "128"},
)

UNBUILT_SELECT = _image(
    kind="unbuilt-select",
    message="{backend}'s kernel for Where doesn't compile in half precision.",
    trigger=OnKernel("Select", bool),
    effect=FAILS,
    remedy=Suggestion("Use precision Normal, or OpenCL's buffer mode (MNN_GPU_MEMORY_BUFFER)."),
    why_no_rewrite="Only a Where can drop a float that may be infinite, as a masked score is.",
    precisions=("low",),
    fixed_in="3.0.0",
    source=_OPENCL + "cl/select.cl",
    commit="5b901d9d8",
    example="g (float[8] a, float[8] b) => (y) { c = Greater (a, b) y = Where (c, a, b) }",
    near_miss={"c = Greater (a, b) y = Where (c, a, b)": "y = Max (a, b)"},
)
