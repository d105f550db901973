"""A Pad in wrap mode as a Concat of the far ends."""

import numpy as np

from mobilediag.rewrites.engine.dims import DeclinedError, Size, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import concat, dims, given


def _write(draft: Draft) -> None:
    y, node = given(draft), draft.node
    if node.attrs.get("mode") != "wrap":
        raise DeclinedError("it doesn't wrap")
    pads = settled(draft.samples.parameter(node, "pads", 1))
    axes = settled(draft.samples.parameter(node, "axes", 3)) or range(y.rank)
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        (cut_before, cut_after), before, after = dims(max(-before, 0), max(-after, 0)), max(before, 0), max(after, 0)
        y = y.narrow(axis, cut_before, y.shape[axis] - cut_before - cut_after)
        length = y.shape[axis]
        if max(before, after) > length.now:
            y = y.take(axis, np.arange(-before, settled([length])[0] + after) % length.now)
        else:
            head = y.narrow(axis, length - Size((before,)), before) if before else None
            y = concat([head, y, y.narrow(axis, 0, after) if after else None], axis)
    y.output()


REWRITE = Rewrite("join-ends", "Join slices of the far ends to it.", {"Pad"}, _write)
