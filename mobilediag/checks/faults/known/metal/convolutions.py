"""Convolutions for which Metal picks a kernel that doesn't suit them."""

from collections.abc import Callable
from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.backends import backend_traits
from mobilediag.backends.packing import PACK, extent, packs
from mobilediag.backends.winograd import metal_winograd_parts
from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.kernels import (
    is_dense,
    is_run_as_product,
    leading_pads,
    padded_ends,
    window_axes,
    windows_of,
)
from mobilediag.checks.faults.known.context import in_plan
from mobilediag.checks.faults.known.details import batch_text
from mobilediag.checks.faults.record import BACKEND, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel, Trigger
from mobilediag.ir.plan import Kernel
from mobilediag.ir.window import Window
from mobilediag.results import Suggestion

_METAL = BACKEND + "metal/"
_fault = partial(Fault, rule="gpu-kernel", backends=("metal",))
_ONE_AT_A_TIME = Suggestion("Export with a batch of 1, or Split the batch before this node and Concat after it.")
_LONGEST_PERIOD = 64  # of the pattern in which taps fall on pixels; real strides and dilations stay far below


def _parts(analysis: Analysis, kernel: Kernel) -> int:
    return metal_winograd_parts(kernel, backend_traits(analysis.target), analysis.target.stores_half)


def _computes_one_part(kernel: Kernel, analysis: Analysis) -> Detail:
    parts = _parts(analysis, kernel)
    return parts > 1 and f"only the first of {parts} bands of rows is written"


WINOGRAD_FIRST_PART = _fault(
    kind="winograd-first-part",
    message="{backend} cuts a large 5 x 5 convolution into bands of rows, and computes the first one each time.",
    trigger=in_plan("Convolution", _computes_one_part, only=lambda kernel: windows_of(kernel)[0].kernel == 5),
    remedy="grow-layer",
    since="3.1.1",
    source=_METAL + "shader/MetalConvolutionWinograd.metal",
    example="g (float[1,64,256,256] x, float[16,64,5,5] W) => (y) { y = Conv <pads = [2,2,2,2]> (x, W) }",
    near_miss={"256,256": "128,128"},
)


def _on_tuned_kernels(suits: Callable[[Kernel], bool]) -> Trigger:
    """Among the convolutions whose kernel the tuner picks: those that are neither 1 x 1 nor Winograd's."""

    def test(kernel: Kernel, analysis: Analysis) -> Detail:
        return not is_run_as_product(kernel) and not _parts(analysis, kernel) and shape_text(kernel.inputs[0].shape)

    return in_plan("Convolution", test, only=suits)


def _is_batched_3x3(kernel: Kernel) -> bool:
    batch, channels, _ = extent(kernel.outputs[0])
    is_3x3 = batch > 1 and channels > PACK and all(window.kernel == 3 for window in windows_of(kernel))
    return is_3x3 and is_dense(kernel) and leading_pads(kernel) == (1, 1)


BATCHED_3X3 = _fault(
    kind="batched-3x3",
    message="One of the kernels that {backend} tunes for this 3 x 3 convolution mixes up the images of a batch.",
    trigger=_on_tuned_kernels(_is_batched_3x3),
    severity="warning",
    effect="Wrong values on the devices where that kernel is the fastest. MNN_GPU_TUNING_NONE never picks it.",
    remedy="grow-layer",
    since="2.9.0",
    source=_METAL + "shader/MetalConvolution.metal",
    example="g (float[2,3,32,32] x, float[16,3,3,3] W) => (y) { y = Conv <pads = [1,1,1,1]> (x, W) }",
    near_miss={"[2,3,32": "[1,3,32"},
)


def _starts_unpadded(kernel: Kernel) -> bool:
    """What qualifies a convolution for the kernels that check no bounds."""
    width = windows_of(kernel)[-1].kernel
    return width > 1 and width % 2 == 1 and is_dense(kernel) and not any(leading_pads(kernel))


def _steps_between_packs(kernel: Kernel) -> bool:
    (batch, inputs, _), outputs = extent(kernel.inputs[0]), extent(kernel.outputs[0]).channel
    return batch > 1 and (outputs > PACK or (inputs > PACK and _starts_unpadded(kernel)))


BATCHED_CONVOLUTION = _fault(
    kind="batched-convolution",
    message="Some of the kernels that {backend} tunes for this convolution mix up the images of a batch.",
    trigger=_on_tuned_kernels(_steps_between_packs),
    severity="warning",
    effect="Wrong values on the devices where such a kernel is the fastest.",
    remedy=_ONE_AT_A_TIME,
    since="2.9.0",
    fixed_in="3.0.4",
    source=_METAL + "shader/MetalConvolution.metal",
    commit="766815282",
    example="g (float[2,8,32,32] x, float[16,8,3,3] W) => (y) { y = Conv <strides = [2,2]> (x, W) }",
    near_miss={"[2,8,32": "[1,8,32"},
)

END_PADDED_CONVOLUTION = _fault(
    kind="end-padded-convolution",
    message="{backend} takes a convolution that is padded only at the end for an unpadded one.",
    trigger=_on_tuned_kernels(lambda kernel: _starts_unpadded(kernel) and any(padded_ends(kernel))),
    severity="warning",
    effect="Wrong last rows and columns where tuning picks a kernel for unpadded input, and always with tuning off.",
    remedy="grow-layer",
    source=_METAL + "MetalConvolution.mm",
    example="g (float[1,4,32,32] x, float[4,4,3,3] W) => (y) { y = Conv <pads = [0,0,2,2]> (x, W) }",
    near_miss={"0,0,2,2": "1,1,2,2"},
)


def _sums_across_lanes(kernel: Kernel) -> Detail:
    batch, channels, pixels = extent(kernel.inputs[0])
    rows, inputs, outputs = batch * pixels, packs(channels), packs(extent(kernel.outputs[0]).channel)
    by_matrix_unit = rows >= 16 and outputs >= 4 and rows * inputs * outputs >= 64**3
    deep = inputs >= 32 and inputs % 2 == 0 and rows * outputs < 4 * inputs
    return deep and not by_matrix_unit and is_run_as_product(kernel) and f"{channels:,} input channels"


ENDLESS_POINTWISE = _fault(
    kind="endless-pointwise",
    message="{backend}'s kernel for a 1 x 1 convolution or a linear layer with few results never leaves its loop.",
    trigger=OnKernel("Convolution", _sums_across_lanes),
    effect="On an A14 or later, the run hangs or the system stops it.",
    remedy="grow-layer",
    since="3.0.3",
    fixed_in="3.0.4",
    source=_METAL + "shader/MetalConvolution1x1.metal",
    commit="766815282",
    example="g (float[1,256,1,1] x, float[16,256,1,1] W) => (y) { y = Conv (x, W) }",
    near_miss={"256": "260"},
)


def _skips_taps(window: Window, length: int) -> bool:
    """Whether an output that some tap reaches is given up, because the first tap tried falls between two pixels."""
    kernel, stride, dilation = window[:3]
    if min(stride, dilation) < 2:
        return False
    for tap in range(min(kernel, _LONGEST_PERIOD)):
        for pixel in range(max(length - _LONGEST_PERIOD, 0), length):
            output = pixel * stride + tap * dilation
            nearest = min(output // stride, length - 1) * stride
            first = -(-(output - nearest) // dilation)
            if (output - first * dilation) % stride:
                return True
    return False


def _is_dilated_off_stride(kernel: Kernel) -> Detail:
    skipping = (window for window, length, _ in window_axes(kernel) if _skips_taps(window, length))
    return next((f"stride {window.stride}, dilation {window.dilation}" for window in skipping), None)


DILATED_TRANSPOSE = _fault(
    kind="dilated-transpose",
    message="{backend} leaves taps out of a transposed convolution whose dilation and stride don't divide each other.",
    trigger=OnKernel(("Deconvolution", "DeconvolutionDepthwise"), _is_dilated_off_stride),
    remedy="spread-input",
    source=_METAL + "shader/MetalDeconvolution.metal",
    example="""g (float[1,4,8,8] x, float[4,4,3,3] W) => (y) {
        y = ConvTranspose <strides = [2,2], dilations = [3,3]> (x, W) }""",
    near_miss={"dilations = [3,3]": "dilations = [2,2]"},
)

BATCHED_DEPTHWISE_TRANSPOSE = _fault(
    kind="batched-depthwise-transpose",
    message="{backend} reads the wrong weights for a depthwise transposed convolution of several images.",
    trigger=OnKernel("DeconvolutionDepthwise", batch_text, hidden_by_batch=bool),
    remedy="spread-input",
    fixed_in="3.0.2",
    source=_METAL + "shader/MetalDeconvolution.metal",
    commit="da4023c22",
    example="""g (float[2,8,8,8] x, float[8,1,2,2] W) => (y) {
        y = ConvTranspose <group = 8, strides = [2,2]> (x, W) }""",
    near_miss={"[2,8,8,8]": "[1,8,8,8]"},
)
