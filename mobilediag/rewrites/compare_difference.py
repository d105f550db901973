"""A comparison of floats as that of their difference with 0, which needs no operand stretched."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given


def _write(draft: Draft) -> None:
    draft.float_type(draft.node.input(0))
    (given(draft) - given(draft, 1)).apply(draft.node.op_type, 0).output()
    draft.exact = draft.node.op_type in ("Greater", "Less")  # for the others, equal infinities no longer count as equal


REWRITE = Rewrite(
    "compare-difference",
    "Subtract the operands, and compare the difference with 0.",
    {"Greater", "Less", "GreaterOrEqual", "LessOrEqual", "Equal"},
    _write,
)
