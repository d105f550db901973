"""Matrix products, 1 x 1 convolutions and per-channel factors for which a GPU backend takes the wrong sizes."""

from functools import partial
from math import prod

from mobilediag.analysis import Analysis
from mobilediag.backends.packing import PACK, extent
from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.kernels import is_dense, is_run_as_product, padded_ends, windows_of
from mobilediag.checks.faults.known.context import in_plan
from mobilediag.checks.faults.known.details import operands_text
from mobilediag.checks.faults.known.gpu.dataflow import dataflow
from mobilediag.checks.faults.record import BACKEND, GEOMETRY, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel, OnLoop
from mobilediag.ir.nodes import input_shape, is_zero
from mobilediag.ir.plan import Kernel, Loop

_METAL = BACKEND + "metal/"
_fault = partial(Fault, rule="gpu-kernel")


def _multiplies_a_vector(kernel: Kernel) -> Detail:
    left, right = input_shape(kernel.op), input_shape(kernel.op, 1)
    has_vector = {len(left), len(right)} == {1, 2}
    return has_vector and kernel.outputs[0].size > 1 and operands_text(kernel.op)


MATRIX_VECTOR = _fault(
    kind="matrix-vector",
    rule="matmul-operands",
    message="{backend} swaps the rows and columns of the product of a matrix and a vector.",
    trigger=OnKernel("MatMul", _multiplies_a_vector),
    remedy="full-rank",
    backends=("metal", "opencl-image", "vulkan"),
    source=GEOMETRY + "GeometryBatchMatMul.cpp",
    ran_on=("opencl-image", "vulkan"),
    example="g (float[5,10] a, float[10] b) => (y) { y = MatMul (a, b) }",
    near_miss={"[10] b": "[10,1] b"},
)


def _has_bias(loop: Loop) -> Detail:
    if loop.kind != "matmul" or all(bias.size <= 1 for bias in loop.op.inputs[2:]):
        return None
    if loop.op.type in ("LSTM", "RNN"):  # the converter gives zeros to a layer without a bias
        return not is_zero(loop.op.inputs[3]) and "that of the gates"
    return "the converter folds the Add into the MatMul"


BATCHED_BIAS = _fault(
    kind="batched-bias",
    rule="matmul-operands",
    message="{backend} adds the first value of the bias to every column of a batched product whose weights are "
    "shared or computed.",
    trigger=OnLoop(_has_bias),
    remedy=("fold-matmul", "unfused-constant", "unroll-recurrence", "whole-recurrence", "loop-steps"),
    backends=("metal", "vulkan-buffer"),
    source=_METAL + "MetalLoop.mm",
    ran_on=("vulkan-buffer",),
    example="g (float[2,8,4] x, float[4,6] w, float[6] B) => (y) { m = MatMul (x, w) y = Add (m, B) }",
    near_miss={"[2,8,4]": "[16,4]"},
)

END_PADDED_POINTWISE = _fault(
    kind="end-padded-pointwise",
    message="{backend} drops the padding of a 1 x 1 convolution that is padded only at the end.",
    trigger=OnKernel("Convolution", lambda k: len(k.inputs) == 1 and is_run_as_product(k) and any(padded_ends(k))),
    remedy="grow-layer",
    backends=("metal", "opencl-buffer"),
    source=_METAL + "MetalConvolution1x1.mm",
    ran_on=("opencl-buffer",),
    example="g (float[1,8,8,8] x, float[8,8,1,1] W) => (y) { y = Conv <pads = [0,0,1,1]> (x, W) }",
    near_miss={"0,0,1,1": "1,1,1,1"},
)


def _is_end_padded_pointwise(kernel: Kernel) -> bool:
    return all(w.kernel == 1 and not w.pad_before for w in windows_of(kernel)) and any(padded_ends(kernel))


def _pads_with_neighbours(kernel: Kernel, analysis: Analysis) -> Detail:
    """In an image the next item of the batch lies below, and the next pack of channels to the right."""
    (batch, channels, _), (below, beside, *_) = extent(kernel.inputs[0]), padded_ends(kernel)
    if analysis.target.backend == "opencl-image":
        # A computed tensor may get a larger image that was freed, so even past its last pixel there are others.
        reused = dataflow(analysis).computed_by(kernel.inputs[0]) is not None
        return (below and (batch > 1 or reused)) or (beside and (channels > PACK or reused) and is_dense(kernel))
    return (below and batch > 1) or (beside and channels > PACK)


END_PADDED_IMAGE = _fault(
    kind="end-padded-image",
    message="{backend} reads other pixels in place of the padding of a 1 x 1 convolution padded only at the end.",
    trigger=in_plan("Convolution", _pads_with_neighbours, only=_is_end_padded_pointwise),
    remedy="grow-layer",
    backends=("opencl-image", "vulkan"),
    source=BACKEND + "vulkan/image/execution/VulkanConvolutionImpl.cpp",
    ran_on=("opencl-image", "vulkan"),
    example="g (float[1,8,8,8] x, float[8,8,1,1] W) => (y) { y = Conv <pads = [0,0,1,1]> (x, W) }",
    near_miss={"0,0,1,1": "1,1,1,1"},
)


def _has_fifth_axis(kernel: Kernel) -> Detail:
    shape = kernel.inputs[0].shape or ()
    return prod(shape[4:]) > 1 and shape_text(shape)


FIVE_AXIS_SCALE = _fault(
    kind="five-axis-scale",
    message="{backend} overlooks every axis after the fourth when it applies a factor to each channel.",
    trigger=OnKernel(("Scale", "PReLU"), _has_fifth_axis),
    remedy="fewer-axes",
    backends=("metal", "vulkan", "vulkan-buffer"),
    source=_METAL + "MetalScale.mm",
    ran_on=("vulkan", "vulkan-buffer"),
    example="""g (float[1,2,4,4,4] x, float[2] Scale, float[2] Bias, float[2] Mean) => (y) <float[2] var = {1,2}> {
        y = BatchNormalization <epsilon = 1e-5> (x, Scale, Bias, Mean, var) }""",
    near_miss={"4,4,4]": "4,16]"},
)
