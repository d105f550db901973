"""Very many tiny products as one multiplication and one sum."""

from itertools import takewhile

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, fixed, merged, runs
from mobilediag.rewrites.engine.draft import SAFE_RANK, Draft, Rewrite
from mobilediag.rewrites.parts.products import PRODUCTS, arranged, product_of
from mobilediag.rewrites.parts.repeats import expanded, short_of


def _write(draft: Draft) -> None:
    whole = product_of(draft)
    factors = (whole.left, whole.right)
    # The summed axes go where a MatMul has them, before the columns, so that neither operand has to move.
    columns = list(takewhile(lambda label: label not in whole.summed, reversed(whole.right.labels)))
    place = len(whole.output)
    while place and whole.output[place - 1] in columns:
        place -= 1
    labels = whole.output[:place] + whole.summed + whole.output[place:]
    groups = runs(range(len(labels)), lambda a: (labels[a] in whole.summed, *(labels[a] in f.labels for f in factors)))
    if len(groups) > SAFE_RANK:
        raise DeclinedError("the terms would have too many axes")
    target = merged(tuple(whole.sizes[label] for label in labels), groups)
    operands = []
    for factor in factors:
        shape = tuple(whole.sizes[label] if label in factor.labels else ONE for label in labels)
        x = arranged(draft, factor, [label for label in labels if label in factor.labels])
        x = x.reshaped(merged(shape, groups))
        operands.append(expanded(draft, x, short_of(x.shape, target, 1)))
    result = draft.add("Mul", operands, target)
    for axis, group in enumerate(groups):
        if labels[group[0]] in whole.summed:
            shape = (*target[:axis], ONE, *target[axis + 1 :])
            result = draft.add("ReduceSum", [result], shape, {"keepdims": 1}, axes=fixed(axis))
    draft.set_output(result.reshaped(whole.shape))
    draft.summary = f"Replace the {draft.node.op_type} with a Mul and a ReduceSum, which need no Loop over the batch."


REWRITE = Rewrite(
    "multiply-sum",
    "Replace the product with a Mul and a ReduceSum, which need no Loop over the batch.",
    PRODUCTS,
    _write,
)
