"""Fold the batch axes that only one operand of a product has into its rows or columns."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.parts.products import PRODUCTS, folded


def _write(draft: Draft, swap: bool) -> None:
    draft.set_output(folded(draft, swap))


REWRITE = Rewrite(
    "fold-matmul",
    "Fold the axes that only one operand has into the rows and columns of one plain MatMul.",
    PRODUCTS,
    _write,
    [(False,), (True,)],
)
