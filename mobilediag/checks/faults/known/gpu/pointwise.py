"""1 x 1 convolutions in an image, which fetch their pixel without checking that it lies in the plane."""

from functools import partial

from mobilediag.checks.faults.kernels import is_dense, leading_pads, reads_end_padding, window_axes, windows_of
from mobilediag.checks.faults.record import BACKEND, STRAY, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel
from mobilediag.ir.plan import Kernel
from mobilediag.results import Suggestion

_fault = partial(
    Fault,
    rule="gpu-kernel",
    message="{backend} takes the padding of this 1 x 1 convolution from the next plane in the image.",
    effect=STRAY,
    remedy=Suggestion("Pad the start by 1 too, and Slice the first row and column off the result."),
    example="g (float[2,8,6,6] x, float[8,8,1,1] W) => (y) { y = Conv <pads = [0,0,1,1]> (x, W) }",
    near_miss={"0,0,1,1": "1,1,1,1"},
)


def _has_one_tap(kernel: Kernel) -> bool:
    return all(window.kernel == 1 for window in windows_of(kernel))


def _overruns_on_opencl(kernel: Kernel) -> Detail:
    """With a stride or a dilation, the width is checked after all."""
    if not _has_one_tap(kernel) or any(leading_pads(kernel)):
        return None
    axes = window_axes(kernel) if is_dense(kernel) else window_axes(kernel)[:1]
    return any((result - 1) * window.stride >= length for window, length, result in axes)


OPENCL_POINTWISE_PADDING = _fault(
    kind="opencl-pointwise-padding",
    trigger=OnKernel("Convolution", _overruns_on_opencl),
    backends=("opencl-image",),
    ran_on=("opencl-image",),
    source=BACKEND + "opencl/execution/cl/conv_2d.cl",
)


def _overruns_on_vulkan(kernel: Kernel) -> Detail:
    """It looks for padding in two fields that the planes of a 3-D convolution leave unset."""
    common = kernel.params.get("common", {})
    unchecked = _has_one_tap(kernel) and not (common.get("padX") or common.get("padY"))
    return unchecked and (any(leading_pads(kernel)) or reads_end_padding(kernel))


VULKAN_POINTWISE_PADDING = _fault(
    kind="vulkan-pointwise-padding",
    trigger=OnKernel("Convolution", _overruns_on_vulkan),
    backends=("vulkan",),
    ran_on=("vulkan",),
    source=BACKEND + "vulkan/image/execution/glsl/im2col1x1.comp",
)
