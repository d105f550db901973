"""A normalisation that doesn't rely on ONNX's default epsilon, which is not MNN's."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite


def _write(draft: Draft) -> None:
    draft.set_output(draft.with_attrs(epsilon=1e-5))


REWRITE = Rewrite("explicit-epsilon", "State the epsilon.", {"BatchNormalization", "InstanceNormalization"}, _write)
