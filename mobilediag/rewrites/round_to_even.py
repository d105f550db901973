"""A Round as Floors, which settle a half as ONNX does."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given
from mobilediag.rewrites.parts.rounding import rounded


def _write(draft: Draft) -> None:
    rounded(given(draft)).output()
    draft.exact = False  # a zero loses its sign


_SUMMARY = "Take the Floor, and add 1 past a half, or at a half after an odd number."
REWRITE = Rewrite("round-to-even", _SUMMARY, {"Round"}, _write, any_shape=True)
