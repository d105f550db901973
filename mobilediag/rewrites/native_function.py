"""Elementwise functions that some GPU backends lack, in those that they have."""

from collections.abc import Callable
from functools import reduce
from math import pi

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, all_given

# Least squares for erf(x) = tanh(x * P(x * x)) up to 4, the highest power first. The relative error stays below 1e-5.
_ERF = (3.6289575e-05, -0.00045234677, -0.00039612229, 0.10284558, 1.1283754)


def _erf(x: Tensor) -> Tensor:
    x = x.clip(-4, 4)
    square = x * x
    return (x * reduce(lambda total, term: total * square + term, _ERF[2:], square * _ERF[0] + _ERF[1])).apply("Tanh")


def _half_asin(x: Tensor) -> Tensor:
    """By the half angle, whose divisor is never 0: a GPU gives 0 for x / 0."""
    return (x / (((x.like(1) - x) * (x + 1)).apply("Sqrt") + 1)).apply("Atan")


_FORMS: dict[str, Callable[..., Tensor]] = {
    "Erf": _erf,
    "Asin": lambda x: _half_asin(x) * 2,
    "Acos": lambda x: _half_asin(x) * -2 + pi / 2,
    "Or": lambda a, b: ~(~a & ~b),
    "Xor": lambda a, b: ~(a & b) & ~(~a & ~b),
}


def _write(draft: Draft) -> None:
    operands = all_given(draft)
    draft.exact = operands[0].dtype == "bool"
    if not draft.exact:
        draft.float_type()
    _FORMS[draft.node.op_type](*operands).output()


REWRITE = Rewrite("native-function", "Write it with functions that the backend has.", _FORMS.keys(), _write)
