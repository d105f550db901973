"""A node behind a copy, so that MNN can't merge it with the one before."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.parts.copies import kept_copy, operands_of, repeated, set_outputs


def _write(draft: Draft) -> None:
    pairs = zip(operands_of(draft), draft.node.inputs, strict=True)
    set_outputs(repeated(draft, [kept_copy(x) if x and value and not value.constant else x for x, value in pairs]))


_SUMMARY = "Let it read Max(x, x), which changes no value and keeps MNN from merging it with the node before."
REWRITE = Rewrite("separate-input", _SUMMARY, frozenset(), _write, any_shape=True)
