"""A Softmax whose meaning depends neither on the opset nor on a default."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.parts.reductions import softmax


def _write(draft: Draft) -> None:
    draft.set_output(softmax(draft))


REWRITE = Rewrite(
    "flat-softmax", "Merge the axes that it normalises over, and state the axis.", {"Softmax", "LogSoftmax"}, _write
)
