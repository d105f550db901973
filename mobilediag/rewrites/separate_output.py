"""A node ahead of a copy, so that MNN can't merge it with the one after, or lose the name of its output."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.parts.copies import kept_copy, operands_of, repeated, set_outputs


def _write(draft: Draft) -> None:
    results = repeated(draft, operands_of(draft))
    set_outputs([kept_copy(y) if draft.is_used(index) else y for index, y in enumerate(results)])


_SUMMARY = "Follow it with Max(y, y), which changes no value and which MNN neither merges nor removes."
REWRITE = Rewrite("separate-output", _SUMMARY, frozenset(), _write, any_shape=True)
