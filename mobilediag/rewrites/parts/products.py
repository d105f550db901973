"""A MatMul or a two-operand Einsum with a label on every axis, which is how both rewrites of products see it."""

import re
from collections.abc import Hashable, Sequence
from itertools import product as combinations
from typing import NamedTuple

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Dims, Size, product
from mobilediag.rewrites.engine.draft import Draft, View
from mobilediag.rewrites.parts.repeats import unrepeated
from mobilediag.rewrites.parts.transposes import transposed

PRODUCTS = frozenset({"MatMul", "Einsum"})
Labels = list[Hashable]


class Factor(NamedTuple):
    """Axes of size 1 are left out, so an operand lacks the labels along which it is broadcast."""

    view: View
    labels: Labels


class Product(NamedTuple):
    left: Factor
    right: Factor
    output: Labels
    summed: Labels
    sizes: dict[Hashable, Size]
    shape: Dims  # of the node's output

    def size(self, labels: Sequence[Hashable]) -> Size:
        return product(self.sizes[label] for label in labels)


def arranged(draft: Draft, factor: Factor, labels: Sequence[Hashable]) -> View:
    return transposed(draft, factor.view, [factor.labels.index(label) for label in labels], budget=8)


def _term(text: str, rank: int) -> Labels:
    head, _, tail = text.partition("...")
    return [*head, *range(len(head) + len(tail) - rank, 0), *tail]


def _labels(draft: Draft, ranks: list[int]) -> tuple[Labels, Labels, Labels]:
    if draft.node.op_type == "MatMul":
        terms = ["...mk" if ranks[0] > 1 else "k", "...kn" if ranks[1] > 1 else "k"]
        terms.append("..." + ("m" if ranks[0] > 1 else "") + ("n" if ranks[1] > 1 else ""))
    else:
        terms = re.split(",|->", draft.node.attrs["equation"].replace(" ", ""))
    if len(ranks) != 2 or len(terms) != 3:
        raise DeclinedError("its equation has no two operands and a stated result")
    left, right = _term(terms[0], ranks[0]), _term(terms[1], ranks[1])
    if len(set(left)) < len(left) or len(set(right)) < len(right):
        raise DeclinedError("it takes a diagonal")
    return left, right, _term(terms[2], len(draft.expected()))


def _factor(view: View, labels: Labels) -> Factor:
    kept = [axis for axis, size in enumerate(view.shape) if size != ONE]
    return Factor(view.reshaped([view.shape[axis] for axis in kept]), [labels[axis] for axis in kept])


def _sizes(*factors: Factor) -> dict[Hashable, Size]:
    sizes: dict[Hashable, Size] = {}
    for factor in factors:
        for label, size in zip(factor.labels, factor.view.shape, strict=True):
            if sizes.setdefault(label, size) != size:
                raise DeclinedError("an axis is broadcast at some input sizes only")
    return sizes


def product_of(draft: Draft) -> Product:
    """An operand that a Tile or Expand repeated is taken from before that, where the other supplies those axes."""
    operands = draft.operands()
    *terms, output = _labels(draft, [len(x.shape) for x in operands])
    full = [_factor(x, labels) for x, labels in zip(operands, terms, strict=True)]
    needed = _sizes(*full)
    summed = [label for label in needed if label not in output]
    choices = []
    for value, factor, labels in zip(filter(None, draft.node.inputs), full, terms, strict=True):
        small = unrepeated(draft, value)
        choices.append([(_factor(small, labels), value.producer)] if small else [])
        choices[-1].append((factor, None))
    for (left, left_repeat), (right, right_repeat) in combinations(*choices):
        sizes = _sizes(left, right)
        if sizes == needed and all(label in left.labels and label in right.labels for label in summed):
            draft.covers += filter(None, (left_repeat, right_repeat))
            draft.exact = False
            shape = tuple(sizes.get(label, ONE) for label in output)
            return Product(left, right, [label for label in output if label in sizes], summed, sizes, shape)
    raise DeclinedError("it sums over an axis of one operand only")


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
