"""A Hardmax as comparisons with two maxima. MNN's ArgMax has faults of its own on GPUs."""

from mobilediag.rewrites.engine.dims import ONE, around_axis, product
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import arange, given, number


def _write(draft: Draft) -> None:
    x = given(draft)
    if draft.opset < 13:  # over all the axes from `axis` on
        axis = draft.axis(1)
        flat = x.reshape(product(x.shape[:axis]), product(x.shape[axis:]), ONE)
    else:
        axis = draft.axis(-1)
        flat = x.reshape(*around_axis(x.shape, axis, x.shape[axis]))
    length = flat.shape[1]
    # In floats, since OpenCL has no maximum of integers.
    countdown = (number(draft, length) - arange(draft, length)).cast("float32").reshape(1, length, 1)
    ranks = (~(flat.reduce("Max", 1) > flat)).cast("float32") * countdown
    (~(ranks.reduce("Max", 1) > ranks)).cast(x.dtype).reshape(*x.shape).output()


REWRITE = Rewrite("first-maximum", "Mark the first position that equals the maximum.", {"Hardmax"}, _write)
