"""Drop a Tile or Expand whose consumers broadcast anyway."""

from mobilediag.base.phrases import listed
from mobilediag.formats.onnx.fold import SHAPE_READERS
from mobilediag.ir.source import Node
from mobilediag.rewrites.engine.dims import DeclinedError, broadcast_dims
from mobilediag.rewrites.engine.draft import Draft, Rewrite, View
from mobilediag.rewrites.parts.repeats import BINARY, REPEATS, rounds_by_path, unrepeated


def _broadcasts(reader: Node, before: list[View], after: list[View]) -> bool:
    """Whether the reader's result keeps its shape and its meaning. A Where doesn't count: MNN gets those wrong."""
    if reader.domain or len(before) != 2 or reader.op_type not in (*BINARY, "MatMul"):
        return False
    if reader.op_type != "MatMul":
        return broadcast_dims(*(x.shape for x in before)) == broadcast_dims(*(x.shape for x in after))
    same_matrices = all(old.shape[-2:] == new.shape[-2:] for old, new in zip(before, after, strict=True))
    batches = [broadcast_dims(*(x.shape[:-2] for x in side)) for side in (before, after)]
    return same_matrices and batches[0] == batches[1]


def _write(draft: Draft) -> None:
    repeat, value = draft.node, draft.node.outputs[0]
    small = unrepeated(draft, value)
    readers = [node for node in dict.fromkeys(value.consumers) if node.live and node.op_type not in SHAPE_READERS]
    if small is None or not readers or value in draft.samples.outputs:
        raise DeclinedError("its result is needed in full")
    for reader in readers:
        draft.node = reader
        before = draft.operands()
        after = [small if x.ref is value else x for x in before]
        if not _broadcasts(reader, before, after):
            raise DeclinedError("a consumer needs its result in full")
        draft.set_output(draft.same_op(after, draft.expected()))
        draft.exact &= not rounds_by_path(reader)
    kinds = list(dict.fromkeys(reader.op_type for reader in readers))
    draft.summary = f"Remove the {repeat.op_type}: {listed(kinds)} broadcast{'s' if len(kinds) == 1 else ''} anyway."


REWRITE = Rewrite("drop-repeat", "Remove the Tile or Expand, since what reads it broadcasts anyway.", REPEATS, _write)
