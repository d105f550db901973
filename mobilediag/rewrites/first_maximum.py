"""A Hardmax as an ArgMax and a comparison."""

from mobilediag.rewrites.engine.dims import ONE, around_axis, product
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, arange, given


def _write(draft: Draft) -> None:
    x = given(draft)
    if draft.opset < 13:  # over all the axes from `axis` on
        axis = draft.axis(1)
        outer, length, inner = product(x.shape[:axis]), product(x.shape[axis:]), ONE
    else:
        axis = draft.axis(-1)
        outer, length, inner = around_axis(x.shape, axis, x.shape[axis])
    best = draft.add("ArgMax", [x.reshape(outer, length, inner).view], (outer, ONE, inner), {"axis": 1})
    chosen = Tensor(draft, best, "int64").apply("Equal", arange(draft, length).reshape(1, length, 1))
    chosen.cast(x.dtype).reshape(*x.shape).output()


REWRITE = Rewrite("first-maximum", "Compare each position with the ArgMax.", {"Hardmax"}, _write)
