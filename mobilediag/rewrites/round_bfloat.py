"""A Cast to bfloat16 and back, as the rounding to eight bits that it comes to."""

from math import log

import numpy as np

from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, given
from mobilediag.rewrites.parts.quantisation import nearest

_STEPS = 128  # from one power of two to the next
_LEAST = 2.0**-14  # the least power that half precision holds; smaller values stay unrounded


def _rounded(x: Tensor) -> Tensor:
    size = x.apply("Abs")
    # The logarithm errs only next to a power of two, to which the steps on both sides round.
    exponent = (size.apply("Max", _LEAST).apply("Log") / log(2)).apply("Floor")
    power = x.like(2).apply("Pow", exponent)
    return (nearest(x / power * _STEPS) / _STEPS * power).where((size > _LEAST) & (size < np.inf), x)


def _write(draft: Draft) -> None:
    x, result = given(draft), draft.node.outputs[0]
    if result.dtype != "bfloat16" or x.dtype != "float32":
        raise DeclinedError("")
    readers = [reader for reader in result.consumers if reader.live]
    if result in draft.samples.outputs or any(reader.op_type != "Cast" for reader in readers):
        raise DeclinedError("MNN has no tensors of that type")
    y, draft.exact = _rounded(x), False
    for draft.node in readers:
        y.output()


_SUMMARY = "Round to eight significant bits in floats, in place of the Cast to bfloat16 and back."
REWRITE = Rewrite("round-bfloat", _SUMMARY, {"Cast"}, _write, any_shape=True)
