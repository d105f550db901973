"""A Pow of integers, or with a small whole exponent, as multiplications, which take any sign."""

from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, given

_LARGEST = 64
_EXPONENT_BITS = 5  # a higher power of anything but 0, 1 and -1 is past MNN's 32 bits


def _power(x: Tensor, exponent: int) -> Tensor:
    if exponent == 1:
        return x
    half = _power(x, exponent // 2)
    return half * half * (x if exponent % 2 else None)


def _by_squaring(x: Tensor, exponent: Tensor) -> Tensor:
    """A negative power is the whole part of a fraction: 0, unless the base is 1 or -1."""
    vanishes = (exponent < 0).cast(x.dtype) * (x.apply("Abs") > 1).cast(x.dtype)
    rest = exponent.apply("Abs")
    odd, most = rest - rest / 2 * 2, 2**_EXPONENT_BITS - 1
    rest += (rest > most).cast(x.dtype) * (odd + (most - 1) - rest)
    result, x = x.like(1) - vanishes, x - x * vanishes
    for _ in range(_EXPONENT_BITS):
        half = rest / 2
        result *= (rest - half * 2) * (x - 1) + 1
        x, rest = x * x, half
    return result


def _write(draft: Draft) -> None:
    x, exponent = given(draft), draft.node.input(1)
    data = exponent.data if exponent and exponent.constant and not draft.samples.varies(exponent) else None
    if data is None or data.size != 1 or data.ndim > x.rank or not 1 <= abs(data.item()) <= _LARGEST or data.item() % 1:
        if "int" not in x.dtype or "int" not in given(draft, 1).dtype:
            raise DeclinedError("its exponent is not a small whole constant")
        draft.summary, draft.exact = "Multiply the squares that the bits of the exponent pick.", False
        return _by_squaring(x, given(draft, 1).cast(x.dtype)).output()
    if data.item() < 0:
        draft.float_type()
        x = x.apply("Reciprocal")
    draft.exact = False
    return _power(x, abs(int(data.item()))).output()


REWRITE = Rewrite("multiplied-power", "Write the power as multiplications.", {"Pow"}, _write)
