"""A Col2Im as a ConvTranspose whose weights put each row of the columns at its place in the block."""

from math import prod

import numpy as np

from mobilediag.rewrites.engine.dims import ONE, Size, current, product, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite, check_size
from mobilediag.rewrites.engine.tensors import dims, given


def _write(draft: Draft) -> None:
    x, node = given(draft), draft.node
    image, block = draft.samples.parameter(node, "", 1), settled(draft.samples.parameter(node, "", 2))
    rank, places = len(block), prod(block)
    strides, dilations = (node.attrs.get(name) or (1,) * rank for name in ("strides", "dilations"))
    pads = dims(*node.attrs.get("pads") or (0,) * 2 * rank)
    spans, steps = dims(*((k - 1) * d + 1 for k, d in zip(block, dilations, strict=True))), dims(*strides)
    padded = [size + pads[axis] + pads[axis + rank] for axis, size in enumerate(image)]
    counts = [(size - span) // step + ONE for size, span, step in zip(padded, spans, steps, strict=True)]
    covered = [(count - ONE) * step + span for count, span, step in zip(counts, spans, steps, strict=True)]
    channels = x.shape[1] // Size((places,))
    planes = x.shape[0] * channels
    # The dilation is in the weights, since OpenCL gets a ConvTranspose's own wrong.
    check_size(0, places * product(spans).now)
    weights = np.zeros((places, 1, *current(spans)))
    weights[tuple(slice(None, None, step) for step in (1, 1, *dilations))] = np.eye(places).reshape(places, 1, *block)
    attrs = {"kernel_shape": current(spans), "strides": strides}
    y = x.reshape(planes, places, *counts).op("ConvTranspose", [x.like(weights)], (planes, ONE, *covered), attrs)
    y = y.reshape(planes, *covered)
    for axis, size in enumerate(image):
        y = y.pad(axis + 1, 0, padded[axis] - covered[axis]).narrow(axis + 1, pads[axis], size)
    y.reshape(x.shape[0], channels, *image).output()
    draft.exact = False


REWRITE = Rewrite("fold-columns", "Sum the blocks with a ConvTranspose of one-hot weights.", {"Col2Im"}, _write)
