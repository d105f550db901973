"""Fold the batch axes that only one operand of a product has into its rows or columns."""

from mobilediag.rewrites.engine.dims import ONE
from mobilediag.rewrites.engine.draft import Draft, Rewrite, View
from mobilediag.rewrites.engine.products import PRODUCTS, Factor, arranged, product_of


def folded(draft: Draft, swap: bool = False) -> View:
    """`swap` puts the right operand first, which spares a Transpose of the result when that is the large one."""
    whole = product_of(draft)
    first, second = (whole.right, whole.left) if swap else (whole.left, whole.right)
    batch = [label for label in whole.output if label in first.labels and label in second.labels]
    rows = [label for label in whole.output if label not in second.labels]
    columns = [label for label in whole.output if label not in first.labels]
    lead = [size for size in [whole.size(batch)] if size != ONE]
    height, depth, width = whole.size(rows), whole.size(whole.summed), whole.size(columns)
    left = arranged(draft, first, batch + rows + whole.summed).reshaped((*lead, height, depth))
    right = arranged(draft, second, batch + whole.summed + columns).reshaped((*lead, depth, width))
    labels = batch + rows + columns
    result = draft.add("MatMul", [left, right], (*lead, height, width))
    result = result.reshaped([whole.sizes[label] for label in labels])
    return arranged(draft, Factor(result, labels), whole.output).reshaped(whole.shape)


def _write(draft: Draft, swap: bool) -> None:
    draft.give(folded(draft, swap))


REWRITE = Rewrite(
    "fold-matmul",
    "Fold the axes that only one operand has into the rows and columns of one plain MatMul.",
    PRODUCTS,
    _write,
    [(False,), (True,)],
)
