"""A DFT as a product with its matrix."""

import numpy as np

from mobilediag.rewrites.engine.dims import ONE, Size, fixed, product, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite, check_size
from mobilediag.rewrites.engine.tensors import Tensor, arange, constant, given, number, stacked


def _stored(draft: Draft, rows: int, columns: int, length: int, parts: int, results: int) -> Tensor:
    """[rows, parts of an input, columns, parts of a result]"""
    inverse, halved = draft.node.attrs.get("inverse", 0), draft.node.attrs.get("onesided", 0)
    check_size(0, rows * columns // 4)
    index = np.arange(rows)[:, None]
    matrix = np.exp((2j if inverse else -2j) * np.pi * (index * np.arange(columns) % length) / length)
    matrix *= (index < length) / (length if inverse else 1)
    if inverse and halved:  # each frequency stands for its mirror image too
        matrix *= np.where((index == 0) | (2 * index == length), 1, 2) * (2 * index <= length)
    real = np.stack([matrix, 1j * matrix], 1)[:, :parts]
    return constant(draft, np.stack([real.real, real.imag], -1)[..., :results], given(draft).dtype)


def _computed(draft: Draft, rows: Size, columns: Size, length: Size, parts: int, results: int) -> Tensor:
    """The same from free sizes. MNN works it out when it resizes."""
    inverse, halved = draft.node.attrs.get("inverse", 0), draft.node.attrs.get("onesided", 0)
    index, period, dtype = arange(draft, rows).reshape(rows, 1), number(draft, length.at_least(ONE)), given(draft).dtype
    turns = index * arange(draft, columns).reshape(1, columns)
    angle = (turns - turns / period * period).cast(dtype) / period.cast(dtype) * (2 * np.pi if inverse else -2 * np.pi)
    weight = (period > index).cast(dtype)
    if inverse and halved:
        weight = (period + 1 > index * 2).cast(dtype) + ((index > 0) & (period > index * 2)).cast(dtype)
    weight = weight / period.cast(dtype) if inverse else weight
    cosine, sine = (angle.apply(function) * weight for function in ("Cos", "Sin"))
    by_part = [[cosine, sine], [sine.apply("Neg"), cosine]][:parts]
    return stacked([stacked(each[:results], 2) for each in by_part], 1)


def _write(draft: Draft) -> None:
    x, node = given(draft), draft.node
    given_axis = settled(draft.samples.parameter(node, "", 2))
    axis = (given_axis[0] if given_axis else node.attrs.get("axis", 1 if draft.opset < 20 else -2)) % x.rank
    inverse, halved = node.attrs.get("inverse", 0), node.attrs.get("onesided", 0)
    rows, (parts,), (two,) = x.shape[axis], settled(x.shape[-1:]), fixed(2)
    to_real = inverse and halved
    (length,) = draft.samples.parameter(node, "", 1) or ((rows - ONE) * two if to_real else rows,)
    columns, results = length // two + ONE if halved and not inverse else length, 1 if to_real else 2
    if rows.free or length.free:
        weights = _computed(draft, rows, columns, length, parts, results)
    else:
        weights = _stored(draft, rows.now, columns.now, length.now, parts, results)
    order = [*(other for other in range(x.rank - 1) if other != axis), axis, x.rank - 1]
    moved, depth, width = x.transpose(*order), product(weights.shape[:2]), product(weights.shape[2:])
    y = moved.reshape(product(moved.shape[:-2]), depth) @ weights.reshape(depth, width)
    y.reshape(*moved.shape[:-2], columns, results).transpose(*np.argsort(order).tolist()).output()
    draft.exact = False


REWRITE = Rewrite("fourier-matrix", "Multiply by the matrix of the transform.", {"DFT"}, _write)
