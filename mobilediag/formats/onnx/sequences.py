"""Sequences whose members are known before the model runs, as exporters write `split`, `chunk` and `unbind`."""

from mobilediag.formats.onnx.fold import scalar
from mobilediag.ir.source import Node, Value

SEQUENCE_OPS = frozenset(
    {"SplitToSequence", "ConcatFromSequence"}
    | {f"Sequence{verb}" for verb in ("At", "Construct", "Empty", "Insert", "Erase", "Length")}
)
_MAX_MEMBERS = 1 << 16


def type_sequence_op(node: Node) -> None:
    """Fill in the output's members or shape, where they follow from the inputs."""
    output, first = node.outputs[0], node.input(0)
    items = first.items if first else None
    if node.op_type in ("SequenceEmpty", "SequenceConstruct"):
        output.items = list(filter(None, node.inputs))
    elif node.op_type == "SplitToSequence":
        output.items = _split(node)
    elif items is None:
        return
    elif node.op_type == "SequenceLength":
        output.dtype, output.shape = "int64", ()
    elif node.op_type == "ConcatFromSequence":
        _concat(node, items)
    elif node.op_type == "SequenceInsert":
        position, member = _position(node.input(2), len(items)), node.input(1)
        if position is not None and member and len(items) < _MAX_MEMBERS:
            output.items = [*items[:position], member, *items[position:]]
    else:
        position = _position(node.input(1), -1)
        known = position is not None and -len(items) <= position < len(items)
        if node.op_type == "SequenceErase":
            if position is not None and known:
                output.items = [item for index, item in enumerate(items) if index != position % len(items)]
        elif known or len({item.shape for item in items}) == 1:
            member = items[position if position is not None and known else 0]
            output.dtype, output.shape = member.dtype, member.shape


def _position(value: Value | None, default: int) -> int | None:
    return default if value is None else scalar(value)


def _split(node: Node) -> list[Value] | None:
    source, split, axis = node.input(0), node.input(1), node.attrs.get("axis", 0)
    if source is None or not source.shape or not -len(source.shape) <= axis < len(source.shape):
        return None
    axis %= len(source.shape)
    length, data = source.shape[axis], split.data if split else None
    if data is not None and data.ndim == 1:
        sizes = data.tolist()
    else:
        step = _position(split, 1)
        if step is None or step < 1 or length // step > _MAX_MEMBERS:
            return None
        sizes = [min(step, length - start) for start in range(0, length, step)]
    keep = split is not None or node.attrs.get("keepdims", 1)
    before, after = source.shape[:axis], source.shape[axis + 1 :]
    name = node.outputs[0].name
    return [
        Value(f"{name}[{index}]", source.dtype, (*before, size, *after) if keep else before + after)
        for index, size in enumerate(sizes)
    ]


def _concat(node: Node, items: list[Value]) -> None:
    shapes = [item.shape for item in items if item.shape is not None]
    stacked = bool(node.attrs.get("new_axis"))
    if not items or len(shapes) < len(items) or len({len(shape) for shape in shapes}) > 1 or not (shapes[0] or stacked):
        return
    axis = node.attrs.get("axis", 0) % (len(shapes[0]) + stacked)
    length = len(shapes) if stacked else sum(shape[axis] for shape in shapes)
    node.outputs[0].dtype = items[0].dtype
    node.outputs[0].shape = (*shapes[0][:axis], length, *shapes[0][axis + (not stacked) :])
