"""A Shrink, which MNN computes wrongly, as comparisons and arithmetic."""

from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite, literal


def _write(draft: Draft) -> None:
    x, attrs, dtype = draft.operand(), draft.node.attrs, draft.float_type()
    if attrs.get("lambd", 0) < 0:
        raise DeclinedError("its two ranges overlap")
    outside = draft.apply("Greater", draft.apply("Abs", x), literal(attrs.get("lambd", 0.5), dtype))
    towards_zero = draft.apply("Mul", draft.apply("Sign", x), literal(attrs.get("bias", 0), dtype))
    draft.set_output(draft.apply("Where", outside, draft.apply("Sub", x, towards_zero), literal(0, dtype)))
    draft.exact = False


REWRITE = Rewrite("plain-shrink", "Write it with plain arithmetic.", {"Shrink"}, _write)
