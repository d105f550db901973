"""Einsum: one MatMul where the converter sees a shortcut, otherwise a three-axis MatMul between permutations."""

from itertools import zip_longest
from math import prod
from typing import NamedTuple

from mobilediag.convert.build import NotModelledError, binary, matmul, permute, reduce, reshape, squeeze, unsqueeze
from mobilediag.convert.net import Net, NetTensor
from mobilediag.convert.translate.call import Call, Translation
from mobilediag.ir.sizes import Shape

_REST = "."  # an ellipsis, whose axes the converter merges into one


def _axis_names(letters: str, shape: Shape) -> list[str]:
    """A name for each axis, which is empty for one of length 1."""
    before, rest, after = letters.partition(_REST)
    hidden = [f"{rest}{index}" for index in range(len(shape) - len(before) - len(after), 0, -1)]
    return [name if size > 1 else "" for name, size in zip([*before, *hidden, *after], shape, strict=True)]


class _Term(NamedTuple):
    tensor: NetTensor
    letters: str

    def size(self, letters: str) -> int:
        return prod(self.tensor.dims[self.letters.index(letter)] for letter in letters)

    def axes(self) -> list[str]:
        return _axis_names(self.letters, self.tensor.dims)

    def ordered(self, net: Net, letters: str) -> NetTensor:
        return permute(net, self.tensor, [self.letters.index(letter) for letter in letters])


def _einsum(net: Net, call: Call) -> NetTensor:
    operands, arrow, result = call.attr("equation").replace(" ", "").replace("...", _REST).partition("->")
    terms = [_Term(tensor, letters) for tensor, letters in zip(call.inputs, operands.split(","), strict=True)]
    if not arrow or len(terms) > 2:
        raise NotModelledError("MNN's converter takes an Einsum of up to two operands, with its result spelled out")
    if len(terms) == 2 and (product := _shortcut(net, terms[0], terms[1], result, call)):
        return product
    if _loses_ellipsis(net, terms, result):
        net.note_fault("einsum-ellipsis", call.attr("equation"))
    terms = [_merge_rest(net, term) for term in terms]
    tensor = _single(net, terms[0], result) if len(terms) == 1 else _pair(net, terms[0], terms[1], result)
    return reshape(net, tensor, call.dims, tensor) if _REST in result else tensor


def _loses_ellipsis(net: Net, terms: list[_Term], result: str) -> bool:
    """Where the converter doesn't merge an ellipsis, it takes it for one axis."""
    written = [*(term.letters for term in terms), result]
    if all(len(term.letters) == len(term.tensor.dims) for term in terms):
        return False
    if written == ["i", "i.", "."]:
        return not net.traits.einsum_weighted_sum
    return len(terms) == 1 or any(_REST in letters[1:] for letters in written)


def _merge_rest(net: Net, term: _Term) -> _Term:
    if _REST not in term.letters:
        return term
    shape, start = term.tensor.dims, term.letters.index(_REST)
    end = start + len(shape) - len(term.letters) + 1
    merged = (*shape[:start], prod(shape[start:end]), *shape[end:])
    return _Term(reshape(net, term.tensor, merged, term.tensor), term.letters)


def _single(net: Net, term: _Term, result: str) -> NetTensor:
    summed = [axis for axis, letter in enumerate(term.letters) if letter not in result]
    if summed:
        term = _Term(reduce(net, "SUM", term.tensor, summed, keep=False), _among(term.letters, result))
    return term.ordered(net, result)


def _among(letters: str, allowed: str, without: str = "") -> str:
    return "".join(letter for letter in letters if letter in allowed and letter not in without)


def _shortcut(net: Net, left: _Term, right: _Term, result: str, call: Call) -> NetTensor | None:
    a, b, rule = left.letters, right.letters, net.traits.einsum_shortcut
    if len(result) == len(a) == len(b) == 3 and a[0] == b[0] == result[0]:
        pairs = [(i, j) for i, j in ((2, 2), (2, 1), (1, 1), (1, 2)) if a[i] == b[j]]
        flips = (pairs[0][0] == 1, pairs[0][1] == 2) if pairs else None
    elif len(result) == 4 and (rule == "any" or len(a) == len(b) == 4) and (summed := _among(a, a, result)[:1]):
        in_order = result == a.replace(summed, "") + _among(b, b, a)
        flips = (a[-2:-1] == summed, b[-1] == summed) if in_order or rule != "ordered" else None
    else:
        return None
    if flips is None:
        return None
    operands, names, padded = [left.tensor, right.tensor], [left.axes(), right.axes()], None
    shared = _among(_among(min(a, b, key=len), max(a, b, key=len)), result) if len(a) != len(b) else ""
    for index, term in enumerate((left, right) if shared else ()):
        after = term.letters.index(shared[-1]) + 1
        if len(term.letters) - after < 2:  # no room for a matrix after the last batch axis
            operands[index], padded = unsqueeze(net, term.tensor, after), after
            names[index].insert(after, "")
    made = _product_axes(names[0], names[1], flips)
    if made and padded is not None and padded < len(made) and not made[padded]:
        del made[padded]
    if made != _axis_names(result, call.dims):
        net.note_fault("einsum-shortcut", call.attr("equation"))
    # The converter takes these shortcuts for some equations that they don't fit, and the file it writes is then
    # wrong. Such a graph is analysed as if it had not.
    x, y = (tensor.dims for tensor in operands)
    if min(len(x), len(y)) < 2 or x[-2 if flips[0] else -1] != y[-1 if flips[1] else -2]:
        return None
    product = matmul(net, operands[0], operands[1], *flips)
    product = product if padded is None else squeeze(net, product, padded)
    batches_agree = all(1 in (i, j) or i == j for i, j in zip(x[-3::-1], y[-3::-1], strict=False))
    return product if batches_agree and product.shape == call.shape else None


def _product_axes(left: list[str], right: list[str], flips: tuple[bool, bool]) -> list[str] | None:
    """The axes of a MatMul of these operands. None if it would pair axes that don't belong together."""
    if min(len(left), len(right)) < 2:
        return None
    rows, depth = left[-2:][:: -1 if flips[0] else 1]
    other_depth, columns = right[-2:][:: -1 if flips[1] else 1]
    batch = list(zip_longest(left[-3::-1], right[-3::-1], fillvalue=""))[::-1]
    if depth != other_depth or any(one and other and one != other for one, other in batch):
        return None
    return [*(one or other for one, other in batch), rows, columns]


def _pair(net: Net, left: _Term, right: _Term, result: str) -> NetTensor:
    summed = _among(left.letters, left.letters, result)
    if lone := set(summed) ^ set(_among(right.letters, right.letters, result)):
        net.note_fault("einsum-unmatched", f"only one operand has {', '.join(sorted(lone))}")
    if not summed:
        return binary(net, "MUL", _aligned(net, left, result), _aligned(net, right, result))
    batch = _among(_among(result, left.letters), right.letters)
    if any(left.size(letter) != right.size(letter) for letter in _among(left.letters, right.letters)):
        net.note_fault("einsum-unmatched", "an axis of length 1 is broadcast")
    own = [_among(result, term.letters, batch) for term in (left, right)]
    if batch:
        _note_broadcast_operands(net, (left, right), batch, own, summed)
    measured = left.tensor, right.tensor
    factors = [
        reshape(net, term.ordered(net, batch + mine + summed), [term.size(x) for x in (batch, mine, summed)], *measured)
        for term, mine in zip((left, right), own, strict=True)
    ]
    shape = [*(max(left.size(x), right.size(x)) for x in batch), *map(left.size, own[0]), *map(right.size, own[1])]
    flat = matmul(net, factors[0], factors[1], flip_right=True)
    product = _Term(reshape(net, flat, shape, *measured), batch + own[0] + own[1])
    return product.tensor if product.letters == result else product.ordered(net, result)


def _note_broadcast_operands(net: Net, terms: tuple[_Term, _Term], batch: str, own: list[str], summed: str) -> None:
    """Older converters broadcast one operand to three axes, where they should reshape it. Heap addresses pick which."""
    misfits = []
    for term, mine in zip(terms, own, strict=True):
        have, want = map(term.size, reversed(batch + mine + summed)), map(term.size, (summed, mine, batch))
        if any(one != other for one, other in zip_longest(have, want, fillvalue=1)):
            misfits.append(term.letters)
    if misfits:
        net.note_fault("einsum-batch" if len(misfits) == 2 else "einsum-batch-by-chance", " and ".join(misfits))


def _aligned(net: Net, term: _Term, result: str) -> NetTensor:
    """The operand with the result's axes, those it lacks having length one."""
    missing = _among(result, result, term.letters)
    padded = reshape(net, term.tensor, term.tensor.dims + (1,) * len(missing))
    return _Term(padded, term.letters + missing).ordered(net, result)


TRANSLATIONS: dict[str, Translation] = {"Einsum": _einsum}
