"""What triggers ask about a command, in the terms in which MNN's GPU code picks a kernel."""

from math import prod

from mobilediag.ir.plan import Kernel
from mobilediag.ir.window import Window


def windows_of(kernel: Kernel) -> tuple[Window, ...]:
    return kernel.convolution.windows


def window_axes(kernel: Kernel) -> list[tuple[Window, int, int]]:
    """A convolution's window, input length and output length, for the height and for the width."""
    source, result = ((*(tensor.shape or ())[2:], 1, 1) for tensor in (kernel.inputs[0], kernel.outputs[0]))
    return list(zip(windows_of(kernel), source, result, strict=False))


def leading_pads(kernel: Kernel) -> tuple[int, ...]:
    return tuple(window.leading_pad(length, result) for window, length, result in window_axes(kernel))


def padded_ends(kernel: Kernel) -> list[bool]:
    """Whether the last window reaches below the input, and whether it reaches past its right edge."""
    return [
        (result - 1) * window.stride + window.span > window.leading_pad(length, result) + length
        for window, length, result in window_axes(kernel)
    ]


def is_dense(kernel: Kernel) -> bool:
    return all(window.stride == window.dilation == 1 for window in windows_of(kernel))


def is_run_as_product(kernel: Kernel) -> bool:
    """Whether MNN runs the convolution as a matrix product. It doesn't look at the end padding."""
    return all(w.kernel == w.stride == w.dilation == 1 and not w.pad_before for w in windows_of(kernel))


def around_axis(kernel: Kernel, axis: int) -> tuple[int, int, int]:
    """The input as three axes: all before `axis`, that one, and all after it."""
    shape = kernel.inputs[0].shape or (1,)
    axis %= len(shape)
    return prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])
