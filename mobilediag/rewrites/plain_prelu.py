"""A PRelu whose slope MNN would apply along another axis."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite, literal


def _write(draft: Draft) -> None:
    x, slope = draft.operands()
    negative = draft.apply("Min", x, literal(0, draft.float_type()))
    draft.set_output(draft.apply("Add", draft.apply("Relu", x), draft.apply("Mul", negative, slope)))
    draft.exact = False  # a zero can change its sign


REWRITE = Rewrite(
    "plain-prelu", "Write it with plain arithmetic, which broadcasts the slope along the right axis.", {"PRelu"}, _write
)
