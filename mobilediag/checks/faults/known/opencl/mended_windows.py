"""Convolutions and pools that OpenCL got wrong in earlier releases."""

from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.backends.packing import PACK, extent, packs
from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.kernels import is_run_as_product, window_axes
from mobilediag.checks.faults.known.context import in_plan
from mobilediag.checks.faults.record import BACKEND, STRAY, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel
from mobilediag.ir.plan import Kernel
from mobilediag.results import Suggestion

_OPENCL = BACKEND + "opencl/execution/"
_buffer = partial(Fault, rule="gpu-kernel", backends=("opencl-buffer",))
_image = partial(Fault, rule="gpu-kernel", backends=("opencl-image",))


def _is_off_centre(kernel: Kernel) -> Detail:
    """The pad stood in for what the kernel reaches beyond it, and only centred padding makes the two equal."""
    for window, length, result in window_axes(kernel):
        pad = window.leading_pad(result, length)  # the convolution that this one transposes runs the other way
        if 2 * pad != window.kernel - 1:
            return f"a kernel of {window.kernel} with a pad of {pad}"
    return None


SHIFTED_DEPTHWISE_TRANSPOSE = _image(
    kind="shifted-depthwise-transpose",
    message="{backend} shifts the result of a depthwise transposed convolution, unless its padding centres the kernel.",
    trigger=OnKernel("DeconvolutionDepthwise", _is_off_centre),
    remedy="spread-input",
    fixed_in="3.4.0",
    source=_OPENCL + "image/DepthwiseDeconvExecution.cpp",
    commit="a6360ded4",
    example="""g (float[1,8,8,8] x, float[8,1,4,4] W) => (y) {
        y = ConvTranspose <group = 8, strides = [2,2], pads = [1,1,1,1]> (x, W) }""",
    near_miss={"4,4]": "3,3]"},
)


def _has_few_results(kernel: Kernel) -> Detail:
    channels, results = extent(kernel.inputs[0]).channel, kernel.outputs[0].size
    is_small = channels >= 128 and results <= 64 and len(kernel.inputs) == 1
    return is_small and is_run_as_product(kernel) and f"{channels:,} channels to {results} results"


SMALL_POINTWISE = _buffer(
    kind="small-pointwise",
    message="{backend} reads past the input of a 1 x 1 convolution or a linear layer with at most 64 results.",
    trigger=OnKernel("Convolution", _has_few_results),
    effect=STRAY,
    remedy="grow-layer",
    since="2.9.5",
    fixed_in="3.0.0",
    source=_OPENCL + "cl/conv_2d_buf.cl",
    commit="5b901d9d8",
    example="g (float[1,256,1,1] x, float[10,256,1,1] W) => (y) { y = Conv (x, W) }",
    near_miss={"[10,": "[68,"},
)


def _needs_more_than_bias(kernel: Kernel) -> Detail:
    (rows, inputs, pixels), outputs = extent(kernel.inputs[0]), extent(kernel.outputs[0]).channel
    is_large = pixels == 1 and rows > 256 and inputs > 128 and outputs > 256 and rows * inputs * outputs > 512**3
    if not (is_large and len(kernel.inputs) == 1 and is_run_as_product(kernel)):
        return None
    common = kernel.params.get("common", {})
    if common.get("relu") or common.get("relu6"):
        return "its activation is dropped"
    return packs(outputs) % PACK > 0 and f"rows of {outputs:,} are stored as if rounded up to a multiple of 16"


LARGE_LINEAR = _buffer(
    kind="large-linear",
    message="{backend} finishes a large linear layer with a kernel that knows no activation and no ragged rows.",
    trigger=OnKernel("Convolution", _needs_more_than_bias),
    remedy=("grow-layer", "in-pieces"),
    since="2.9.1",
    fixed_in="2.9.3",
    source=_OPENCL + "cl/gemm_buf.cl",
    commit="c6f25cafc",
    example="g (float[2048,256] x, float[256,260] W) => (y) { y = MatMul (x, W) }",
    near_miss={"2048": "256"},
)


def _is_padded_and_resizable(kernel: Kernel, analysis: Analysis) -> Detail:
    pads = kernel.params.get("pads") or ()
    padded = kernel.params.get("padY") or kernel.params.get("padX")
    return bool(analysis.model.free_axes and pads and padded) and f"pads {shape_text(pads)}"


RESIZED_POOL = _image(
    kind="resized-pool",
    message="{backend} forgets a pool's padding when the session is resized again.",
    trigger=in_plan("Pooling", _is_padded_and_resizable),
    severity="warning",
    effect="Right for the first input shape, and wrong for every later one, with no error from MNN.",
    remedy=Suggestion("Pad with a node of its own, in edge mode for a MaxPool. Or create a session for each shape."),
    fixed_in="3.6.1",
    source=_OPENCL + "image/PoolExecution.cpp",
    commit="b418a7586",
    example="""g (float[batch,4,8,8] x) => (y) {
        y = MaxPool <kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1]> (x) }""",
    near_miss={"batch": "1"},
)
