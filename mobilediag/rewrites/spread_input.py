"""A ConvTranspose as the Conv that defines it: on the input with zeros between its pixels, with the kernel flipped."""

import numpy as np

from mobilediag.ir.onnx_window import windows
from mobilediag.rewrites.engine.dims import DeclinedError, Size, product, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, dims, given, optional


def _spread(x: Tensor, axis: int, stride: int) -> Tensor:
    """With `stride - 1` zeros after each pixel."""
    if stride == 1:
        return x
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    padded = x.reshape(product(before) * length, 1, product(after)).pad(1, 0, stride - 1)
    return padded.reshape(*before, length * Size((stride,)), *after)


def _flipped(weights: Tensor, groups: int) -> Tensor:
    inputs, outputs, *kernel = settled(weights.shape)
    taps = int(np.prod(kernel))
    swapped = weights.reshape(groups, inputs // groups, outputs, taps).swap(1, 2)
    return swapped.take(3, np.arange(taps)[::-1]).reshape(groups * outputs, inputs // groups, *kernel)


def _write(draft: Draft) -> None:
    x, attrs, axes = given(draft), draft.node.attrs, windows(draft.node)
    if "output_shape" in attrs or attrs.get("auto_pad", "").startswith("SAME"):
        raise DeclinedError("its padding is not explicit")
    for place, axis in reversed(list(enumerate(axes, 2))):
        x = _spread(x, place, axis.stride)
    befores = [axis.span - 1 - axis.before for axis in axes]
    afters = [axis.span - axis.stride + axis.extra - axis.after for axis in axes]
    for place, (before, after) in enumerate(zip(befores, afters, strict=True), 2):
        cut = max(-before, 0) + max(-after, 0)
        x = x.narrow(place, max(-before, 0), x.shape[place] - dims(cut)[0])
    window = {
        "group": attrs.get("group", 1),
        "kernel_shape": [axis.kernel for axis in axes],
        "dilations": [axis.dilation for axis in axes],
        "pads": [max(pad, 0) for pad in befores + afters],
    }
    rest = [_flipped(given(draft, 1), window["group"]), optional(draft, 2)]
    x.op("Conv", rest, draft.expected(), window).output()
    draft.exact = False


REWRITE = Rewrite(
    "spread-input",
    "Put zeros between the input's pixels, and use a Conv with the kernel flipped.",
    {"ConvTranspose"},
    _write,
)
