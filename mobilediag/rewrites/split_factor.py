"""A factor or divisor that half precision can't hold, as two that it can."""

from math import frexp, isfinite, prod

import numpy as np

from mobilediag.ir.half import HALF_MAX, HALF_MIN_NORMAL
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given


def _write(draft: Draft) -> None:
    node = draft.node
    places = (1,) if node.op_type == "Div" else (1, 0)
    lone = ((i, v.data) for i in places if (v := node.input(i)) and v.constant and prod(v.shape or ()) == 1)
    index, data = next(((i, data) for i, data in lone if data is not None), (0, None))
    if data is None or draft.float_type() == "float16" or not isfinite(number := float(data.item())):
        raise DeclinedError("")
    # A power of two rounds nothing, so the two steps give what the one did.
    first = 2.0 ** (frexp(number)[1] // 2)
    if not all(HALF_MIN_NORMAL <= abs(part) <= HALF_MAX for part in (first, number / first)):
        raise DeclinedError("")
    # A constant that is computed may count the elements of a free axis, so it must still be read.
    whole = node.input(index)
    second = np.asarray(data / first) if whole and whole.stored is not None else given(draft, index) / first
    given(draft, 1 - index).apply(node.op_type, first).apply(node.op_type, second).output()
    draft.exact = False


REWRITE = Rewrite(
    "split-factor", "Apply the constant in two steps that half precision holds.", {"Mul", "Div"}, _write, any_shape=True
)
