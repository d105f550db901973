"""A Pow with a small whole exponent as multiplications, which take any sign and integers too."""

from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, given

_LARGEST = 64


def _power(x: Tensor, exponent: int) -> Tensor:
    if exponent == 1:
        return x
    half = _power(x, exponent // 2)
    return half * half * (x if exponent % 2 else None)


def _write(draft: Draft) -> None:
    x, exponent = given(draft), draft.node.input(1)
    data = exponent.data if exponent and exponent.constant and not draft.samples.varies(exponent) else None
    if data is None or data.size != 1 or data.ndim > x.rank or not 1 <= abs(data.item()) <= _LARGEST or data.item() % 1:
        raise DeclinedError("its exponent is not a small whole constant")
    if data.item() < 0:
        draft.float_type()
        x = x.apply("Reciprocal")
    _power(x, abs(int(data.item()))).output()
    draft.exact = False


REWRITE = Rewrite("multiplied-power", "Write the power as multiplications.", {"Pow"}, _write)
