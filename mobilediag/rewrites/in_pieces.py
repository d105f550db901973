"""An op on each piece of a batch, of rows or of channels, with the results joined."""

from typing import NamedTuple

from mobilediag.rewrites.engine.dims import DeclinedError, fixed, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite, check_size
from mobilediag.rewrites.engine.tensors import concat
from mobilediag.rewrites.parts.copies import operands_of, repeated


class _Split(NamedTuple):
    inputs: dict[int, int]  # the axis of each input that is cut
    outputs: tuple[int, ...]  # the axis along which each output is joined
    piece: int
    what: str


_SEQUENCES = _Split({0: 1, 4: 0, 5: 1, 6: 1}, (2, 1, 1), 1, "sequence of the batch")
_SPLITS = {
    "RNN": [_SEQUENCES],
    "LSTM": [_SEQUENCES],
    "GridSample": [
        _Split({0: 0, 1: 0}, (0,), 1, "image of the batch"),
        _Split({0: 1}, (1,), 4, "group of four channels"),
    ],
    "MatMul": [_Split({0: -2}, (-2,), 256, "block of 256 rows")],
}


def _write(draft: Draft, variant: int) -> None:
    node = draft.node
    operands = operands_of(draft)
    if variant >= len(_SPLITS[node.op_type]) or node.attrs.get("layout") or any(x and not x.rank for x in operands):
        raise DeclinedError("")
    split = _SPLITS[node.op_type][variant]
    if not operands[0] or min(x.rank for x in operands[:2] if x) < 2:
        raise DeclinedError("an operand is a vector")
    (total,) = settled([operands[0].shape[split.inputs[0]]])
    if total <= split.piece:
        raise DeclinedError("it is a single piece already")
    check_size(total // split.piece)
    results = []
    for start in range(0, total, split.piece):
        length = min(split.piece, total - start)
        cut = [
            x.narrow(split.inputs[i], start, length) if x and i in split.inputs else x for i, x in enumerate(operands)
        ]
        shapes = [list(draft.expected(index) if value.name else ()) for index, value in enumerate(node.outputs)]
        for shape, axis in zip(shapes, split.outputs, strict=False):
            if shape:
                shape[axis] = fixed(length)[0]
        results.append(repeated(draft, cut, shapes=[*map(tuple, shapes)]))
    for index, parts in enumerate(zip(*results, strict=True)):
        if draft.is_used(index):
            concat(parts, split.outputs[index]).output(index)
    draft.summary, draft.exact = f"Run it on each {split.what}, and Concat the results.", False


REWRITE = Rewrite(
    "in-pieces", "Split its input, run it on each piece, and Concat the results.", _SPLITS.keys(), _write, [(0,), (1,)]
)
