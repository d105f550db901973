"""Bitwise ops on integers as arithmetic."""

import numpy as np

from mobilediag.checks.faults.known.details import BYTES
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, given
from mobilediag.rewrites.parts.quantisation import wrapped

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


def _shifted(x: Tensor, by: Tensor) -> Tensor:
    """Of bytes. A count past the width, or below 0, moves every bit out."""
    if x.dtype not in BYTES:
        raise DeclinedError("")
    wide, count = x.cast("int32"), wrapped(by.cast("int32"), "uint8")
    power = wide.like(2 ** np.minimum(np.arange(256), 8)).take(0, count)
    if x.draft.node.attrs["direction"] == "LEFT":
        return wrapped(wide * power, x.dtype)
    sign = (wide < 0).cast("int32")
    return _flipped(_flipped(wide, sign) / power, sign)


def _reinterpreted(x: Tensor, dtype: str) -> Tensor:
    if dtype not in BYTES or x.dtype not in (*BYTES, "bool"):
        raise DeclinedError(
            "arithmetic can't reach the bits of a float, and MNN has no other unsigned type than a byte"
        )
    return wrapped(x.cast("int32"), dtype)


def _write(draft: Draft) -> None:
    dtype, op_type = draft.node.outputs[0].dtype, draft.node.op_type
    if op_type in ("BitShift", "BitCast"):
        x, draft.summary = given(draft), "Work it out in int32, and bring the result into the range of a byte."
        (_shifted(x, given(draft, 1)) if op_type == "BitShift" else _reinterpreted(x, dtype)).output()
        return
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
    {"BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot", "BitShift", "BitCast"},
    _write,
)
