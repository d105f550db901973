"""A DFT as a product with its matrix."""

import numpy as np

from mobilediag.rewrites.engine.dims import product, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite, check_size
from mobilediag.rewrites.engine.tensors import given


def _write(draft: Draft) -> None:
    x, node = given(draft), draft.node
    given_axis = settled(draft.samples.parameter(node, "", 2))
    axis = (given_axis[0] if given_axis else node.attrs.get("axis", 1 if draft.opset < 20 else -2)) % x.rank
    inverse, halved = node.attrs.get("inverse", 0), node.attrs.get("onesided", 0)
    shape = draft.expected()
    rows, parts, columns, results = settled([x.shape[axis], x.shape[-1], shape[axis], shape[-1]])
    (length,) = settled(draft.samples.parameter(node, "", 1)) or (columns if inverse and halved else rows,)
    check_size(0, rows * columns // 4)
    index = np.arange(rows)[:, None]
    matrix = np.exp((2j if inverse else -2j) * np.pi * (index * np.arange(columns) % length) / length)
    matrix *= (index < length) / (length if inverse else 1)
    if inverse and halved:  # each frequency stands for its mirror image too
        matrix *= np.where((index == 0) | (2 * index == length), 1, 2) * (2 * index <= length)
    real = np.stack([matrix, 1j * matrix], 1)[:, :parts]
    weights = np.stack([real.real, real.imag], -1)[..., :results].reshape(rows * parts, columns * results)
    order = [*(other for other in range(x.rank - 1) if other != axis), axis, x.rank - 1]
    moved = x.transpose(*order)
    y = moved.reshape(product(moved.shape[:-2]), rows * parts) @ weights
    y.reshape(*moved.shape[:-2], columns, results).transpose(*np.argsort(order).tolist()).output()
    draft.exact = False


REWRITE = Rewrite("fourier-matrix", "Multiply by the matrix of the transform.", {"DFT"}, _write)
