"""Several moves in a row, factored together. They fuse into one Raster, so mending one alone only exposes the next."""

from mobilediag.ir.ops import OpClass, onnx_ops
from mobilediag.ir.source import Node
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import RESHAPES, Draft, Rewrite
from mobilediag.rewrites.parts.merged_forms import write_merged

_MOVES = onnx_ops(OpClass.SLICE, OpClass.TRANSPOSE, OpClass.REPEAT, OpClass.PAD)
_MOST_NODES = 8  # on each side


def _chain(draft: Draft) -> list[Node]:
    def linked(first: Node | None, second: Node) -> bool:
        if first is None or any(node.domain or node.op_type not in _MOVES | RESHAPES for node in (first, second)):
            return False
        value = first.outputs[0]
        alone = value.consumers == [second] and second.inputs[0] is value and value not in draft.samples.outputs
        return alone and second.outputs[0].shape is not None

    before, after = [draft.node], [draft.node]
    while len(before) < _MOST_NODES and (x := before[0].inputs[0]) and x.producer and linked(x.producer, before[0]):
        before.insert(0, x.producer)
    while len(after) < _MOST_NODES and (readers := after[-1].outputs[0].consumers) and linked(after[-1], readers[0]):
        after.append(readers[0])
    return before + after[1:]


def _write(draft: Draft) -> None:
    nodes = _chain(draft)
    moves = [n for n in nodes if n.op_type in _MOVES and n.inputs[0] and n.inputs[0].shape != n.outputs[0].shape]
    moves += [node for node in nodes if node.op_type in ("Transpose", "Slice") and node not in moves]
    if len(moves) < 2:
        raise DeclinedError("no other move is next to it")
    write_merged(draft, nodes, {node.outputs[0] for node in nodes[:-1]})
    draft.summary = f"Do the {len(moves)} moves in a row here on merged axes: MNN fuses them into one Raster."


REWRITE = Rewrite("split-chain", "Do the moves in a row on merged axes.", _MOVES, _write)
