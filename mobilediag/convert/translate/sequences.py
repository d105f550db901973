"""Sequences. MNN holds one as its members back to back, and each op on it as copies to or from that array.

They are given here as the ordinary movement ops that make the same copies, so lowering needs no notion of a sequence.
"""

from itertools import groupby
from math import prod

from mobilediag.convert.build import bounded, concat, permute, reshape, rows, split, weights
from mobilediag.convert.net import Net, NetTensor, UnknownShapeError
from mobilediag.convert.translate.call import Call, Translation
from mobilediag.formats.onnx.fold import ints
from mobilediag.ir.source import Value


def _sizes(sequence: Value | None) -> list[int]:
    if sequence is None or sequence.items is None or any(item.shape is None for item in sequence.items):
        raise UnknownShapeError
    return [prod(item.shape or ()) for item in sequence.items]


def _flat(net: Net, tensor: NetTensor) -> NetTensor:
    return reshape(net, tensor, (prod(tensor.dims),))


def _as_result(net: Net, tensor: NetTensor, call: Call) -> NetTensor:
    """Ends in a Permute that moves nothing, since an activation would be hoisted over a Reshape."""
    return permute(net, reshape(net, tensor, call.dims), range(len(call.dims)))


def _runs(sizes: list[int]) -> list[tuple[int, int]]:
    """Neighbours of equal size are copied together: how many, and their size."""
    runs = [(len(list(run)), size) for size, run in groupby(sizes)]
    bounded(len(runs))
    return runs


def _parts(net: Net, source: NetTensor, lengths: list[int], axis: int) -> list[NetTensor]:
    return split(net, source, lengths, axis) if len(lengths) > 1 else [source]


def _split(net: Net, call: Call) -> NetTensor:
    outside = max(prod(call[0].dims[: call.attr("axis", 0)]), 1)
    runs = _runs(_sizes(call.node.outputs[0]))
    table = reshape(net, call[0], (outside, call[0].size // outside))
    parts = _parts(net, table, [count * size // outside for count, size in runs], 1)
    blocks = [reshape(net, part, (outside, n, size // outside)) for part, (n, size) in zip(parts, runs, strict=True)]
    return concat(net, [_flat(net, permute(net, block, (1, 0, 2))) for block in blocks], 0)


def _concat(net: Net, call: Call) -> NetTensor:
    outside = max(prod(call.dims[: call.attr("axis", 0)]), 1)
    runs = _runs(_sizes(call.node.inputs[0]))
    parts = _parts(net, call[0], [count * size for count, size in runs], 0)
    blocks = [reshape(net, part, (n, outside, size // outside)) for part, (n, size) in zip(parts, runs, strict=True)]
    tables = [reshape(net, permute(net, block, (1, 0, 2)), (outside, block.size // outside)) for block in blocks]
    return _as_result(net, concat(net, tables, 1), call)


def _position(call: Call, index: int, default: int) -> int:
    return (ints(call.node, "position", index) or [default])[0]


def _at(net: Net, call: Call) -> NetTensor:
    sizes, position = _sizes(call.node.inputs[0]), _position(call, 1, 0)
    return _as_result(net, rows(net, call[0], sum(sizes[:position]), sizes[position]), call)


def _spliced(net: Net, array: NetTensor, start: int, end: int, middle: list[NetTensor]) -> NetTensor:
    before = [rows(net, array, 0, start)] if start else []
    after = [rows(net, array, end, array.size - end)] if end < array.size else []
    return concat(net, before + middle + after or [weights(net, (0,))], 0)


def _insert(net: Net, call: Call) -> NetTensor:
    sizes = _sizes(call.node.inputs[0])
    start = sum(sizes[: _position(call, 2, len(sizes))])
    return _spliced(net, call[0], start, start, [_flat(net, call[1])])


def _erase(net: Net, call: Call) -> NetTensor:
    sizes, position = _sizes(call.node.inputs[0]), _position(call, 1, -1)
    start = sum(sizes[:position])
    return _spliced(net, call[0], start, start + sizes[position], [])


def _construct(net: Net, call: Call) -> NetTensor:
    array = weights(net, (0,))
    for member in call.inputs:
        array = _spliced(net, array, array.size, array.size, [_flat(net, member)])
    return array


TRANSLATIONS: dict[str, Translation] = {
    "SplitToSequence": _split,
    "ConcatFromSequence": _concat,
    "SequenceAt": _at,
    "SequenceInsert": _insert,
    "SequenceErase": _erase,
    "SequenceConstruct": _construct,
    "SequenceEmpty": _construct,
    "SequenceLength": lambda net, call: call.emit(net, "TensorArraySize", call.inputs),
}
