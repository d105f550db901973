"""A Where of integers or bools as arithmetic on its condition."""

from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given


def _write(draft: Draft) -> None:
    condition, chosen, other = (given(draft, index) for index in range(3))
    if chosen.dtype == "bool":
        (~(~(condition & chosen) & ~(~condition & other))).output()  # OpenCL has no Or
    elif chosen.dtype in ("int32", "int64"):
        keep = condition.cast(chosen.dtype)
        (keep * chosen + (keep.like(1) - keep) * other).output()
    else:
        raise DeclinedError("a factor of 0 wouldn't remove an infinity")


REWRITE = Rewrite(
    "arithmetic-where", "Multiply each operand by 1 or 0, and add them.", {"Where"}, _write, any_shape=True
)
