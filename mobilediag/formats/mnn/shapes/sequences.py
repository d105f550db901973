"""Shapes through tensor arrays, which hold ONNX's sequences. MNN keeps an array's members end to end in one tensor."""

from math import prod
from typing import NamedTuple

from mobilediag.formats.mnn.shapes.operands import (
    Operands,
    UnknownShapeError,
    axis_in,
    ceil_div,
    inserted,
    require,
    spliced,
)
from mobilediag.ir.graph import Tensor
from mobilediag.ir.sizes import Shape

_MOST_MEMBERS = 1 << 14


class Members(NamedTuple):
    shapes: tuple[Shape | None, ...]  # None for one not written yet
    identical: bool


def sequence_shape(o: Operands, arrays: dict[Tensor, Members]) -> Shape:
    """The shape of a TensorArray op's outputs. Notes the members of those that are arrays."""
    if o.op.type == "TensorArray":
        element = o.get("element_shape")
        known = tuple(element) if element and min(element) >= 0 else None
        members = Members((known,) * _member_count(o.ints(0)[0]), o["identical_element_shapes"])
    elif o.op.inputs[-1] not in arrays:
        raise UnknownShapeError("the members of its sequence are unknown")
    elif o.op.type in ("TensorArraySize", "TensorArrayRead", "TensorArrayGather", "TensorArrayConcat"):
        return _read(o, arrays[o.op.inputs[-1]])
    else:
        before = arrays[o.op.inputs[-1]]
        members = Members(tuple(_changed(o, before)), before.identical)
    arrays.update(dict.fromkeys(o.op.outputs, members))
    sizes = tuple(0 if shape is None else prod(shape) for shape in members.shapes)
    for output in o.op.outputs:
        output.members = sizes
    return (sum(sizes) or 1,)


def _member_count(count: int) -> int:
    if count > _MOST_MEMBERS:
        raise UnknownShapeError(f"its sequence has more than {_MOST_MEMBERS:,} members")
    return count


def _read(o: Operands, members: Members) -> Shape:
    if o.op.type == "TensorArraySize":
        return (1,)
    shapes = [shape for shape in members.shapes if shape is not None]
    if not shapes:
        raise UnknownShapeError("the members of its sequence are unknown")
    if o.op.type == "TensorArrayRead":
        return shapes[0] if len(set(shapes)) == 1 else shapes[axis_in(o.ints(1)[0], len(shapes))]
    if o.op.type == "TensorArrayGather":
        return (o.shape(1)[0], *shapes[0])
    if o["new_axis"]:
        return inserted(shapes[0], o["axis"], len(members.shapes))
    return spliced(shapes[0], o["axis"], sum(shape[o["axis"]] for shape in shapes))


def _changed(o: Operands, members: Members) -> list[Shape | None]:
    shapes = list(members.shapes)
    if o.op.type == "TensorArraySplit":
        return [*_split_shapes(o, members.identical)]
    if o.op.type == "TensorArrayScatter":
        return [o.shape(2)[1:]] * _member_count(max(len(shapes), o.shape(2)[0]))
    if o.op.type == "TensorArrayWrite" and not o.op.inputs[1].constant:  # in a loop, which fills every place alike
        return [o.shape(2)] * max(len(shapes), 1)
    place = o.ints(1)[0]
    if o.op.type == "TensorArrayInsert":
        shapes.insert(place, o.shape(2))
    elif o.op.type == "TensorArrayErase":
        del shapes[axis_in(place, len(shapes))]
    else:
        shapes += [o.shape(2)] * (_member_count(place + 1) - len(shapes))
        shapes[place] = o.shape(2)
    return shapes


def _split_shapes(o: Operands, identical: bool) -> list[Shape]:
    shape, axis = o.shape(1), axis_in(o["axis"], len(o.shape(1)))
    lengths = [1] if identical else o.ints(2)
    if len(lengths) == 1:
        (length,) = lengths
        require(length > 0, "the pieces are empty")
        count = _member_count(ceil_div(shape[axis], length))
        if not o["keepdims"]:
            return [spliced(shape, axis)] * count
        lengths = [min(length, shape[axis] - index * length) for index in range(count)]
    return [spliced(shape, axis, length) for length in lengths[: _member_count(len(lengths))]]
