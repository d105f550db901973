"""A composite reduction, whose axes or keepdims MNN's converter drops, as ops around a ReduceSum."""

from mobilediag.rewrites.engine.dims import ONE
from mobilediag.rewrites.engine.draft import Draft, Rewrite, View
from mobilediag.rewrites.parts.reductions import reduced, reduced_axes

# The op before the sum, and the one after it.
_AROUND_A_SUM = {
    "ReduceL1": ("Abs", ""), "ReduceL2": ("Mul", "Sqrt"), "ReduceLogSum": ("", "Log"),
    "ReduceSumSquare": ("Mul", ""),
}  # fmt: skip


def _log_sum_exp(draft: Draft, x: View, axes: list[int], dtype: str) -> View:
    """Exp overflows from 89, so the largest value is taken out. Were that infinite, it would leave NaN."""
    peak = draft.finite(reduced(draft, "ReduceMax", x, axes), dtype)
    beside = peak.reshaped([ONE if axis in axes else size for axis, size in enumerate(x.shape)])
    terms = draft.apply("Exp", draft.apply("Sub", x, beside))
    return draft.apply("Add", draft.apply("Log", reduced(draft, "ReduceSum", terms, axes)), peak)


def _write(draft: Draft) -> None:
    op_type, x, axes = draft.node.op_type, draft.operand(), reduced_axes(draft)
    dtype = draft.node.outputs[0].dtype if op_type in ("ReduceL1", "ReduceSumSquare") else draft.float_type()
    wide = "float32" if dtype == "float16" else dtype  # a square or a sum overflows a half long before its root does
    x = x if wide == dtype else draft.cast(x, wide)
    if op_type == "ReduceLogSumExp":
        result = _log_sum_exp(draft, x, axes, wide)
    else:
        before, after = _AROUND_A_SUM[op_type]
        terms = draft.apply("Mul", x, x) if before == "Mul" else draft.apply(before, x) if before else x
        result = reduced(draft, "ReduceSum", terms, axes)
        if after:
            result = draft.apply(after, result)
    draft.set_output(result if wide == dtype else draft.cast(result, dtype))
    draft.exact = False


REWRITE = Rewrite("reduce-with-sum", "Write it with ReduceSum.", {*_AROUND_A_SUM, "ReduceLogSumExp"}, _write)
