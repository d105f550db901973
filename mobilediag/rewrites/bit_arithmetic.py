"""Bitwise ops on integers as arithmetic."""

import numpy as np

from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, given

_MNN_BITS = 31  # beside the sign


def _flipped(x: Tensor, sign: Tensor) -> Tensor:
    """All bits turned over where `sign` is 1, which takes a negative number to one that isn't, and back."""
    return x - sign * x - sign * x - sign


def _bits(x: Tensor, powers: Tensor) -> tuple[Tensor, Tensor]:
    """Along a new last axis, and the sign."""
    sign = (x < 0).cast(x.dtype)
    shifted = _flipped(x, sign).unsqueeze(-1) / powers
    return _differing(shifted - shifted / 2 * 2, sign.unsqueeze(-1)), sign


def _differing(a: Tensor, b: Tensor) -> Tensor:
    return (a - b) * (a - b)


def _both(a: Tensor, b: Tensor, width: int) -> Tensor:
    # MNN has no constant past 32 bits, so the higher bits of an int64 take another turn.
    powers = a.like(2 ** np.arange(min(width, _MNN_BITS)))
    (left, left_sign), (right, right_sign) = _bits(a, powers), _bits(b, powers)
    sign = left_sign * right_sign
    low = (_differing(left * right, sign.unsqueeze(-1)) * powers).reduce("Sum", -1, keep=False)
    if width > _MNN_BITS:
        high_a, high_b = (_flipped(_flipped(x, s) / 2**16 / 2**15, s) for x, s in ((a, left_sign), (b, right_sign)))
        low += _flipped(_both(high_a, high_b, width - _MNN_BITS), sign) * 2**16 * 2**15
    return _flipped(low, sign)


def _write(draft: Draft) -> None:
    dtype, op_type = draft.node.outputs[0].dtype, draft.node.op_type
    if "int" not in dtype or dtype == "uint64":
        raise DeclinedError(f"no signed type holds its {dtype} values")
    limits = np.iinfo(dtype)
    width = int(limits.max).bit_length()
    wide = "int32" if width <= _MNN_BITS else "int64"
    a = given(draft).cast(wide)
    if op_type == "BitwiseNot":
        (a.like(-1 if limits.min else limits.max) - a).output()
        return
    b = given(draft, 1).cast(wide)
    both = _both(a, b, width)
    if op_type == "BitwiseAnd":
        both.output()
    else:
        (a - both + (b if op_type == "BitwiseOr" else b - both)).output()


REWRITE = Rewrite(
    "bit-arithmetic",
    "Take the bits apart by division.",
    {"BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot"},
    _write,
)
