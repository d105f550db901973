"""The tensors that are read from a sequence, made without it."""

from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import ZERO, DeclinedError, fixed, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite, check_size
from mobilediag.rewrites.engine.tensors import Tensor, concat, tensor

_MAKERS = frozenset({"SplitToSequence", "SequenceConstruct", "SequenceEmpty", "SequenceInsert", "SequenceErase"})
_READERS = frozenset({"SequenceAt", "ConcatFromSequence"})


def _position(draft: Draft, value: Value | None, default: int) -> int:
    return settled(draft.samples.items(value))[0] if value else default


def _parts(draft: Draft, node: Node, x: Tensor) -> list[Tensor]:
    axis, listed = node.attrs.get("axis", 0), node.input(1)
    if listed and listed.shape:
        sizes = draft.samples.items(listed)
    else:
        (length,), each = settled([x.shape[axis]]), _position(draft, listed, 1)
        check_size(length // each)
        if not listed and not node.attrs.get("keepdims", 1):
            return [x.take(axis, index) for index in range(length)]
        sizes = fixed(*(min(each, length - start) for start in range(0, length, each)))
    return [x.narrow(axis, sum(sizes[:index], ZERO), size) for index, size in enumerate(sizes)]


def _members(draft: Draft, sequence: Value | None) -> list[Tensor]:
    node = sequence.producer if sequence else None
    if node is None or node.op_type not in _MAKERS:
        raise DeclinedError("its members are not known before the model runs")
    draft.covers.append(node)
    check_size(len(draft.covers))
    if node.op_type == "SequenceInsert" and (added := node.input(1)):
        members = _members(draft, node.input(0))
        members.insert(_position(draft, node.input(2), len(members)), tensor(draft, added))
        return members
    if node.op_type == "SequenceErase":
        members = _members(draft, node.input(0))
        if not -len(members) <= (position := _position(draft, node.input(1), -1)) < len(members):
            raise DeclinedError("it erases past the end of the sequence")
        del members[position]
        return members
    if node.op_type == "SplitToSequence" and (whole := node.input(0)):
        return _parts(draft, node, tensor(draft, whole))
    return [tensor(draft, value) for value in node.inputs if value]


def _readers(draft: Draft) -> list[Node]:
    nodes = [draft.node]
    for node in nodes:
        if node.op_type not in _READERS:
            if node.op_type not in _MAKERS or node.outputs[0] in draft.samples.outputs:
                raise DeclinedError("the sequence itself is needed")
            nodes += [each for each in node.outputs[0].consumers if each.live and each not in nodes]
    return sorted((node for node in nodes if node.op_type in _READERS), key=draft.samples.order.__getitem__)


def _write(draft: Draft) -> None:
    blamed, known = draft.node, dict[Value | None, list[Tensor]]()
    for reader in _readers(draft):
        draft.node, sequence = reader, reader.input(0)
        members = known[sequence] = known.get(sequence) or _members(draft, sequence)
        if reader.op_type == "SequenceAt":
            if not -len(members) <= (position := _position(draft, reader.input(1), 0)) < len(members):
                raise DeclinedError("it reads past the end of the sequence")
            members[position].output()
        elif members:
            axis = reader.attrs["axis"]
            concat([x.unsqueeze(axis) for x in members] if reader.attrs.get("new_axis") else members, axis).output()
    draft.node = blamed


REWRITE = Rewrite("plain-sequence", "Use Slices and a Concat, and no sequence.", _MAKERS | _READERS, _write)
