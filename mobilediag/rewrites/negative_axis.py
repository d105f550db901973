"""A LayerNormalization with its axis in the form that MNN reads rightly."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite


def _write(draft: Draft) -> None:
    draft.set_output(draft.with_attrs(axis=draft.axis(-1) - len(draft.operand().shape)))


REWRITE = Rewrite("negative-axis", "Count the axis from the end.", {"LayerNormalization"}, _write)
