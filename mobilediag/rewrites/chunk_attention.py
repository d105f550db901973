"""Attention on a few queries at a time. The scores of all queries for all keys then never exist at once."""

from collections.abc import Iterator

from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Size
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.samples import Samples
from mobilediag.rewrites.engine.tensors import Tensor, tensor
from mobilediag.rewrites.parts.pieces import COUNTS, in_pieces, spare

# Each row of their result follows from the same row of their operands.
_BY_ROW = frozenset({"Add", "Sub", "Mul", "Div", "Max", "Min", "Where", "Cast", "Clip", "Tanh", "Identity", "Softmax"})
_MOST_STEPS = 12


def _keeps_rows(node: Node) -> bool:
    last = len(node.outputs[0].shape or ()) - 1
    if node.op_type == "Softmax":
        return node.attrs.get("axis", -1 if node.opset >= 13 else 1) in (-1, last)
    return node.op_type in _BY_ROW and not node.domain


def _reader(samples: Samples, node: Node) -> Node | None:
    result = node.outputs[0]
    return result.consumers[0] if len(set(result.consumers)) == 1 and result not in samples.outputs else None


def _leading_to(samples: Samples, node: Node, steps: int = _MOST_STEPS) -> Iterator[list[Node]]:
    """The chains from a product to the node, whose tensors nothing else reads."""
    if node.op_type == "MatMul":
        yield [node]
    elif steps and _keeps_rows(node):
        for value in dict.fromkeys(filter(None, node.inputs)):
            if value.producer and value.shape == node.outputs[0].shape and _reader(samples, value.producer) is node:
                yield from ([*chain, node] for chain in _leading_to(samples, value.producer, steps - 1))


def _ending(samples: Samples, node: Node) -> Node | None:
    """The next product, if rows stay apart up to it."""
    for _ in range(_MOST_STEPS):
        reader = _reader(samples, node)
        if reader and reader.op_type == "MatMul":
            return reader if reader.inputs[0] is node.outputs[0] is not reader.inputs[1] else None
        if not reader or not _keeps_rows(reader):
            break
        node = reader
    return None


def _attention(samples: Samples, node: Node) -> list[Node]:
    """From the scores' product to that with the values. Empty if the node is no part of such a chain."""
    for last in filter(None, (node if node.op_type == "MatMul" else None, _ending(samples, node))):
        weights = last.input(0)
        if weights and weights.producer and _reader(samples, weights.producer) is last:
            for chain in _leading_to(samples, weights.producer):
                if any(each.op_type == "Softmax" for each in chain) and node in (*chain, last):
                    return [*chain, last]
    return []


def _write(draft: Draft, count: int) -> None:
    if not (chain := _attention(draft.samples, draft.node)):
        raise DeclinedError("")
    if any(len(value.shape or ()) < 2 for node in (chain[0], chain[-1]) for value in node.inputs if value):
        raise DeclinedError("an operand is a vector")
    draft.node = chain[-1]
    draft.covers += chain
    queries = tensor(draft, chain[0].inputs[0] or chain[0].outputs[0]).shape[-2]
    padded: dict[Value, Tensor] = {}

    def rows_of(value: Value, start: Size, rows: Size) -> Tensor:
        whole = tensor(draft, value)
        if whole.rank < 2 or whole.shape[-2] == ONE:
            return whole
        if whole.shape[-2] != queries:
            raise DeclinedError("its mask is broadcast only at some sizes")
        if value not in padded:
            held = whole.cast("float32") if queries.free and whole.dtype == "bool" else whole  # Pad takes no booleans
            padded[value] = held.pad(-2, 0, spare(queries, count)) if queries.free else held
        part = padded[value].narrow(-2, start, rows)
        return part if part.dtype == whole.dtype else part > 0.5

    def chunk(start: Size, rows: Size) -> Tensor:
        made: dict[Value, Tensor] = {}

        def operand(node: Node, place: int, value: Value) -> Tensor:
            is_keys = node.op_type == "MatMul" and place == 1
            return tensor(draft, value) if is_keys else made.get(value) or rows_of(value, start, rows)

        for node in chain:
            first, *others = (operand(node, place, value) if value else None for place, value in enumerate(node.inputs))
            *outer, _, width = (Size(size.samples) for size in draft.samples.shape(node.outputs[0]))
            assert first
            result = first.op(node.op_type, others, (*outer, rows, width), dict(node.attrs))
            made[node.outputs[0]] = Tensor(draft, result.view, node.outputs[0].dtype)
        return made[chain[-1].outputs[0]]

    in_pieces(queries, count, -2, chunk).output()
    draft.exact = False


REWRITE = Rewrite(
    "chunk-attention",
    "Attend with one chunk of the queries after another, and join the results.",
    _BY_ROW | {"MatMul"},
    _write,
    COUNTS,
)
