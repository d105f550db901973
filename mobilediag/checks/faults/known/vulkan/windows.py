"""Resizing, pooling and transposed convolutions on Vulkan."""

from functools import partial
from math import prod

from mobilediag.analysis import Analysis
from mobilediag.backends.packing import PACK, extent, packs
from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.kernels import windows_of
from mobilediag.checks.faults.known.context import in_plan
from mobilediag.checks.faults.known.details import CUBIC, batch_text
from mobilediag.checks.faults.known.gpu.backends import VULKAN
from mobilediag.checks.faults.record import BACKEND, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel
from mobilediag.ir.plan import Kernel
from mobilediag.results import Suggestion

_HOST = BACKEND + "vulkan/image/execution/"
_fault = partial(Fault, rule="gpu-kernel", backends=("vulkan",), ran_on=("vulkan",))


def _is_cubic(resize: Kernel) -> Detail:
    return resize.params.get("resizeType") == CUBIC and resize.inputs[0].shape != resize.outputs[0].shape


NEAREST_FOR_CUBIC = _fault(
    kind="nearest-for-cubic",
    message="Vulkan has no cubic {op}, and takes the nearest pixel.",
    trigger=OnKernel("Interp", _is_cubic),
    remedy="resize-by-axis",
    backends=VULKAN,
    ran_on=VULKAN,
    source=_HOST + "VulkanResize.cpp",
    example="""g (float[1,4,8,8] x) => (y) <float[4] scales = {1,1,2,2}> {
        y = Resize <mode = "cubic", coordinate_transformation_mode = "align_corners"> (x, "", scales) }""",
    near_miss={"cubic": "linear"},
)


FIRST_ITEM_TRANSPOSE = _fault(
    kind="first-item-transpose",
    message="Vulkan computes a depthwise ConvTranspose for the first item of the batch only.",
    trigger=OnKernel("DeconvolutionDepthwise", batch_text, hidden_by_batch=bool),
    remedy="spread-input",
    source=_HOST + "VulkanDeconvolutionDepthwise.cpp",
    example="g (float[2,4,5,5] x, float[4,1,3,3] W) => (y) { y = ConvTranspose <group = 4, strides = [2,2]> (x, W) }",
    near_miss={"[2,4,": "[1,8,", "[4,1,": "[8,1,", "= 4": "= 8"},
)


def _has_oversized_columns(kernel: Kernel, analysis: Analysis) -> Detail:
    """Its products go into one image: a row for every four input pixels, a column for each channel and tap."""
    source, taps = extent(kernel.inputs[0]), prod(window.kernel for window in windows_of(kernel))
    width = packs(extent(kernel.outputs[0]).channel) * PACK * taps
    height = packs(source.batch * source.pixel)
    return max(width, height) > analysis.largest_image and f"an image of {width:,} x {height:,}"


OVERSIZED_COLUMNS = _fault(
    kind="oversized-columns",
    message="Vulkan needs an image past the usual limit for this ConvTranspose, and doesn't fall back to the CPU.",
    trigger=in_plan("Deconvolution", _has_oversized_columns),
    effect="Undefined on a GPU with that limit. A software device, which doesn't enforce it, was right.",
    severity="warning",
    remedy=Suggestion("Use a Conv and a DepthToSpace, which Vulkan cuts into pieces that fit."),
    source=_HOST + "VulkanDeconvolution.cpp",
    ran_on=(),
    example="g (float[1,4,272,256] x, float[4,4,2,2] W) => (y) { y = ConvTranspose <strides = [2,2]> (x, W) }",
    near_miss={"272": "256"},
)


def _counts_too_much(pool: Kernel) -> Detail:
    """The whole kernel is the divisor, even where the window hangs over what should count."""
    params, count = pool.params, pool.params.get("countType", "DEFAULT")
    padding = params.get("padType", "CAFFE")
    whole_kernel = count == "INCLUDE_PADDING" or (count == "DEFAULT" and padding == "CAFFE")
    if params.get("type") != "AVEPOOL" or params.get("isGlobal") or not whole_kernel or padding == "SAME":
        return None
    counts_pads = count == "INCLUDE_PADDING" or not params.get("pads")
    planes = ((*(tensor.shape or ()), 1, 1)[2:4] for tensor in (pool.inputs[0], pool.outputs[0]))
    for axis, length, windows in zip("YX", *planes, strict=False):
        pad = params.get(f"pad{axis}", 0) if padding == "CAFFE" else 0
        end = (windows - 1) * params.get(f"stride{axis}", 1) + params.get(f"kernel{axis}", 1) - pad
        if end > length + pad or (not counts_pads and (pad > 0 or end > length)):
            return f"pads {shape_text(params['pads'])}" if any(params.get("pads") or ()) else "ceil_mode"
    return None


WHOLE_KERNEL_AVERAGE = _fault(
    kind="whole-kernel-average",
    message="Vulkan's buffer build divides an average by the whole kernel, also where padding should not count.",
    trigger=OnKernel("Pooling", _counts_too_much),
    remedy="plain-pool",
    backends=("vulkan-buffer",),
    ran_on=("vulkan-buffer",),
    since="3.4.0",
    source=BACKEND + "vulkan/buffer/execution/VulkanPool.cpp",
    example="""g (float[1,4,6,6] x) => (y) {
        y = AveragePool <kernel_shape = [3,3], strides = [1,1], pads = [1,1,1,1], count_include_pad = 0> (x) }""",
    near_miss={"count_include_pad = 0": "count_include_pad = 1"},
)
