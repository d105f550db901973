"""A PRelu whose slope MNN would apply along another axis."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given


def _write(draft: Draft) -> None:
    x = given(draft)
    draft.float_type()
    (x.apply("Relu") + x.apply("Min", 0) * given(draft, 1)).output()
    draft.exact = False  # a zero can change its sign


REWRITE = Rewrite(
    "plain-prelu", "Write it with plain arithmetic, which broadcasts the slope along the right axis.", {"PRelu"}, _write
)
