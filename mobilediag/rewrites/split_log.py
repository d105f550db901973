"""A Log in two parts, neither of which takes the logarithm of a value below 1e-7."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given

_BOUND = 2.0**-13  # half precision holds it, and its inverse
_ROOTS = 3  # the eighth root of the least float is above 1e-6


def _write(draft: Draft) -> None:
    x = given(draft)
    small = x.apply("Min", _BOUND) * (1 / _BOUND)
    for _ in range(_ROOTS):
        small = small.apply("Sqrt")
    (x.apply("Max", _BOUND).apply("Log") + small.apply("Log") * 2**_ROOTS).output()
    draft.exact = False


_SUMMARY = "For the smallest values, take eight times the Log of their eighth root. After a Softmax, use LogSoftmax."
REWRITE = Rewrite("split-log", _SUMMARY, {"Log"}, _write, any_shape=True)
