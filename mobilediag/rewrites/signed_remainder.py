"""A Mod that doesn't depend on fmod, which MNN ignores."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite


def _write(draft: Draft) -> None:
    dividend, divisor = draft.operands()
    size = draft.same_op([draft.apply("Abs", dividend), draft.apply("Abs", divisor)], draft.expected())
    if "float" not in draft.node.outputs[0].dtype:
        size = draft.apply("Abs", size)  # the lowest integer is its own Abs
    draft.set_output(draft.apply("Mul", size, draft.apply("Sign", dividend)))
    draft.exact = False  # a zero can change its sign


REWRITE = Rewrite(
    "signed-remainder", "Take the remainder of the magnitudes, and give it the dividend's sign.", {"Mod"}, _write
)
