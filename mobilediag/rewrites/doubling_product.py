"""A CumProd as products of shifted copies, each twice as far as the last."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given
from mobilediag.rewrites.parts.scans import doubled, scanned_axis


def _write(draft: Draft) -> None:
    doubled(given(draft), scanned_axis(draft), "Mul", 1).output()
    draft.exact = False


REWRITE = Rewrite("doubling-product", "Multiply shifted copies, each twice as far as the last.", {"CumProd"}, _write)
