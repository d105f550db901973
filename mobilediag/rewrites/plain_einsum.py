"""Any Einsum as diagonals, sums and a MatMul for each pair of operands."""

from collections import Counter
from collections.abc import Container

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, product, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, all_given

Term = tuple[Tensor, str]  # with a letter for each axis
_DOTTED = "0123456789"  # the axes of an ellipsis, which align at the end


def _parsed(equation: str, operands: list[Tensor]) -> tuple[list[Term], str]:
    left, arrow, result = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    if len(texts) != len(operands) or any(x.rank > len(_DOTTED) for x in operands):
        raise DeclinedError("its equation doesn't fit its operands")
    spans = [x.rank - len(text) + 3 if "..." in text else 0 for x, text in zip(operands, texts, strict=True)]
    if not arrow:
        result = "..." + "".join(sorted(letter for letter, n in Counter(left).items() if n == 1 and letter.isalpha()))

    def spelled(text: str, span: int) -> str:
        return text.replace("...", _DOTTED[len(_DOTTED) - span :])

    return list(zip(operands, map(spelled, texts, spans), strict=True)), spelled(result, max(spans))


def _ordered(term: Term, order: str) -> Tensor:
    return term[0].transpose(*map(term[1].index, order))


def _diagonals(x: Tensor, letters: str) -> Term:
    while letter := next((each for each in letters if letters.count(each) > 1), ""):
        pair = letters.index(letter), letters.rindex(letter)
        others = [axis for axis in range(x.rank) if axis not in pair]
        (length,), x = settled([x.shape[pair[0]]]), x.transpose(*others, *pair)
        x = x.reshape(*x.shape[:-2], length * length).take(-1, list(range(0, length * length, length + 1)))
        letters = "".join(letters[axis] for axis in others) + letter
    return x, letters


def _reduced(term: Term, needed: Container[str]) -> Term:
    """Without the axes that nothing else has, and those of size 1, which broadcast."""
    x, letters = term
    if summed := [axis for axis, letter in enumerate(letters) if letter not in needed and x.shape[axis] != ONE]:
        x = x.reduce("Sum", *summed)
    kept = [axis for axis, size in enumerate(x.shape) if size != ONE]
    return x.reshape(*(x.shape[axis] for axis in kept)), "".join(letters[axis] for axis in kept)


def _product(left: Term, right: Term, needed: str) -> Term:
    left, right = _reduced(left, needed + right[1]), _reduced(right, needed + left[1])
    left, right = _reduced(left, needed + right[1]), _reduced(right, needed + left[1])  # after the axes of size 1
    shared = [letter for letter in left[1] if letter in right[1]]
    batch, depth = ("".join(each for each in shared if (each in needed) == kept) for kept in (True, False))
    rows, columns = ("".join(each for each in term[1] if each not in shared) for term in (left, right))
    sizes = dict(zip(left[1] + right[1], left[0].shape + right[0].shape, strict=True))
    if any(left[0].shape[left[1].index(letter)] != sizes[letter] for letter in shared):
        raise DeclinedError("a free axis of one operand may broadcast")

    def grouped(term: Term, *groups: str) -> Tensor:
        return _ordered(term, "".join(groups)).reshape(*(product(map(sizes.__getitem__, each)) for each in groups))

    a, b = grouped(left, batch, rows, depth), grouped(right, batch, depth, columns)
    letters = batch + rows + columns
    return (a @ b if depth else a * b).reshape(*map(sizes.__getitem__, letters)), letters


def _write(draft: Draft) -> None:
    operands = all_given(draft)
    terms, result = _parsed(draft.node.attrs["equation"], operands)
    total, *rest = (_diagonals(*term) for term in terms)
    while rest:
        total = _product(total, rest.pop(0), result + "".join(letters for _, letters in rest))
    total = _reduced(total, result)
    y = _ordered(total, "".join(letter for letter in result if letter in total[1]))
    sizes = iter(y.shape)
    y.reshape(*(next(sizes) if letter in total[1] else ONE for letter in result)).output()
    draft.exact = False


REWRITE = Rewrite("plain-einsum", "Write it with Transpose, ReduceSum and MatMul.", {"Einsum"}, _write)
