"""A Mod that doesn't depend on fmod, which MNN ignores."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import all_given


def _write(draft: Draft) -> None:
    dividend, divisor = all_given(draft)
    size = dividend.apply("Abs").apply("Mod", divisor.apply("Abs"), **draft.node.attrs)
    if "float" not in size.dtype:
        size = size.apply("Abs")  # the lowest integer is its own Abs
    (size * dividend.apply("Sign")).output()
    draft.exact = False  # a zero can change its sign


REWRITE = Rewrite(
    "signed-remainder", "Take the remainder of the magnitudes, and give it the dividend's sign.", {"Mod"}, _write
)
