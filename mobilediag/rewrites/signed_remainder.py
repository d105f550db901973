"""A Mod that doesn't depend on fmod, which MNN ignores."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, given


def truncated(dividend: Tensor, divisor: Tensor, fmod: int) -> Tensor:
    """The remainder with the dividend's sign."""
    size = dividend.apply("Abs").apply("Mod", divisor.apply("Abs"), fmod=fmod)
    if "float" not in size.dtype:
        size = size.apply("Abs")  # the lowest integer is its own Abs
    dividend.draft.exact = False  # a zero can change its sign
    return size * dividend.apply("Sign")


def _write(draft: Draft) -> None:
    truncated(given(draft), given(draft, 1), draft.node.attrs.get("fmod", 0)).output()


REWRITE = Rewrite(
    "signed-remainder", "Take the remainder of the magnitudes, and give it the dividend's sign.", {"Mod"}, _write
)
