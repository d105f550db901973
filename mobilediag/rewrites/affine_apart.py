"""A LayerNormalization over one merged axis, with its scale and bias in nodes that broadcast."""

import numpy as np

from mobilediag.rewrites.engine.dims import product, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite, check_size
from mobilediag.rewrites.engine.tensors import given, optional


def _write(draft: Draft) -> None:
    x, axis = given(draft), draft.axis(-1)
    flat = x.reshape(*x.shape[:axis], product(x.shape[axis:]))
    (width,) = settled(flat.shape[-1:])
    check_size(0, width)
    neutral = [x.like(np.ones(width)), x.like(np.zeros(width))]
    y = flat.op("LayerNormalization", neutral, flat.shape, {"epsilon": 1e-5} | draft.node.attrs | {"axis": -1})
    (y.reshape(*x.shape) * given(draft, 1) + optional(draft, 2)).output()
    draft.exact = False


_SUMMARY = "Normalise over one merged axis with a scale of ones, then multiply and add."
REWRITE = Rewrite("affine-apart", _SUMMARY, {"LayerNormalization"}, _write)
