"""Transposed convolutions and 3-D resizing on OpenCL."""

from functools import partial

import numpy as np

from mobilediag.backends.packing import PACK, extent
from mobilediag.base.phrases import counted, shape_text
from mobilediag.checks.faults.known.details import NEAREST_DOWN, NEAREST_ROUNDED, batch_text, spatial_lengths
from mobilediag.checks.faults.known.gpu.backends import OPENCL
from mobilediag.checks.faults.record import BACKEND, STRAY, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel
from mobilediag.ir.plan import Kernel
from mobilediag.ir.window import Convolution

_KERNELS = BACKEND + "opencl/execution/cl/"
_fault = partial(Fault, rule="gpu-kernel", backends=OPENCL, ran_on=OPENCL)


def _is_dilated(kernel: Kernel) -> Detail:
    weights = kernel.inputs[1].shape or () if len(kernel.inputs) > 1 else ()
    windows = Convolution.of(kernel.params.get("common", {}), weights[2:4]).windows
    dilated = any(window.span != window.kernel for window in windows)
    return dilated and f"dilations {shape_text([window.dilation for window in windows])}"


UNDILATED_TRANSPOSE = _fault(
    kind="undilated-transpose",
    message="OpenCL ignores the dilations of a ConvTranspose.",
    trigger=OnKernel(("Deconvolution", "DeconvolutionDepthwise"), _is_dilated),
    remedy="spread-input",
    source=_KERNELS + "deconv_2d.cl",
    example="g (float[1,4,5,5] x, float[4,4,3,3] W) => (y) { y = ConvTranspose <dilations = [2,2]> (x, W) }",
    near_miss={"3,3]": "5,5]", "[2,2]": "[1,1]"},
)


def _has_ragged_input(kernel: Kernel) -> Detail:
    channels = extent(kernel.inputs[0]).channel
    return channels % PACK > 0 and counted(channels, "input channel")


RAGGED_TRANSPOSE = _fault(
    kind="ragged-transpose",
    message="In buffer mode, OpenCL reads past the weights of a ConvTranspose, up to a multiple of 4 input channels.",
    trigger=OnKernel("Deconvolution", _has_ragged_input),
    effect=STRAY,  # what it reads is multiplied by zero, so only NaN and infinity do harm
    severity="warning",
    remedy="grow-layer",
    backends=("opencl-buffer",),
    ran_on=("opencl-buffer",),
    source=BACKEND + "opencl/execution/buffer/DeconvBufExecution.cpp",
    example="g (float[1,3,5,5] x, float[3,5,3,3] W) => (y) { y = ConvTranspose (x, W) }",
    near_miss={"[1,3,": "[1,4,", "[3,5,": "[4,5,"},
)


def _has_half_pixels(resize: Kernel) -> bool:
    return bool(resize.params.get("halfPixelCenters")) or "HalfPixels" in str(resize.params.get("ctm"))


def _rounding_matters(resize: Kernel, before: int, after: int) -> bool:
    index = np.arange(min(after, 1 << 12))
    if resize.params.get("alignCorners"):
        positions = index * (before - 1) / max(after - 1, 1)
    else:
        shift = 0.5 if _has_half_pixels(resize) else 0
        positions = (index + shift) * before / max(after, 1) - shift
    down, nearest = (np.clip(np.floor(positions + half), 0, before - 1) for half in (0, 0.499))
    return bool((down != nearest).any())


def _is_not_plain_cube(resize: Kernel) -> Detail:
    lengths, kind = spatial_lengths(resize), resize.params.get("resizeType")
    if len(lengths) != 3:
        return None
    if (height := lengths[1][1]) != (width := lengths[2][1]):
        return f"to planes of {height} x {width}"
    if kind == NEAREST_ROUNDED:
        return any(_rounding_matters(resize, *pair) for pair in lengths) and "positions that round up"
    return kind != NEAREST_DOWN and "a mode that interpolates"


_volume = partial(
    _fault,
    remedy="resize-by-axis",
    example="""g (float[2,3,4,4,5] x) => (y) <float[5] s = {1,1,2,1,1}, int64[8] i = {0,0,1,1,2,2,3,3}> {
        y = Resize <mode = "nearest", nearest_mode = "floor", coordinate_transformation_mode = "asymmetric">
        (x, "", s) }""",
    near_miss={"[2,3,4,4,5]": "[1,3,4,4,4]"},
)

OPENCL_VOLUME = _volume(
    kind="opencl-volume",
    message="OpenCL resizes five axes rightly only to square planes, and only by rounding positions down.",
    trigger=OnKernel("Interp3D", _is_not_plain_cube),
    source=_KERNELS + "interp_buf.cl",
)


def _is_batched_or_shifted(resize: Kernel) -> Detail:
    shifted = _has_half_pixels(resize) and any(before != after for before, after in spatial_lengths(resize))
    return batch_text(resize) or (shifted and "half-pixel coordinates")


IMAGE_VOLUME = _volume(
    kind="image-volume",
    message="In image mode, OpenCL adds the offsets of the batch and of half pixels twice when it resizes five axes.",
    trigger=OnKernel("Interp3D", _is_batched_or_shifted, hidden_by_batch=bool),
    backends=("opencl-image",),
    ran_on=("opencl-image",),
    source=_KERNELS + "nearest.cl",
)
