"""A DeformConv as a GridSample at its offsets, and then a pointwise Conv."""

import numpy as np

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Size, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import arange, concat, given, number, optional


def _write(draft: Draft) -> None:
    x, weights, offsets, attrs = given(draft), given(draft, 1), given(draft, 2), draft.node.attrs
    if x.rank != 4:
        raise DeclinedError("it is not over an image")
    kernel, groups = settled(weights.shape[2:]), Size((attrs.get("offset_group", 1),))
    (batch, channels), (height, width), taps = x.shape[:2], offsets.shape[2:], Size((kernel[0] * kernel[1],))
    planes = batch * groups
    offsets = offsets.reshape(planes, taps, 2, height, width)
    coordinates = []
    for axis in (1, 0):  # a grid has x first
        stride, dilation = (attrs.get(name, (1, 1))[axis] for name in ("strides", "dilations"))
        in_kernel = np.indices(kernel)[axis].reshape(-1, 1, 1) * dilation - attrs.get("pads", (0, 0))[axis]
        origins = arange(draft, offsets.shape[3 + axis]).cast(x.dtype).unsqueeze(1 - axis) * stride
        pixels = offsets.take(2, axis) + (origins + in_kernel)
        scaled = (pixels * 2 + 1) / number(draft, x.shape[2 + axis]).cast(x.dtype) - 1
        coordinates.append(scaled.reshape(planes, taps * height, width, 1))
    each = channels // groups
    y = x.reshape(planes, each, *x.shape[2:]).op(
        "GridSample", [concat(coordinates, 3)], (planes, each, taps * height, width)
    )
    if mask := optional(draft, 4):
        y *= mask.reshape(planes, 1, taps * height, width)
    pointwise = weights.reshape(weights.shape[0], weights.shape[1] * taps, ONE, ONE)
    operands = [pointwise, optional(draft, 3)]
    conv = {"kernel_shape": (1, 1), "group": attrs.get("group", 1)}
    y.reshape(batch, channels * taps, height, width).op("Conv", operands, draft.expected(), conv).output()
    draft.exact = False


REWRITE = Rewrite("sample-offsets", "Sample with a GridSample, and mix with a 1 x 1 Conv.", {"DeformConv"}, _write)
