"""Tensor arrays, which hold ONNX's sequences. MNN keeps an array's members end to end in one tensor."""

from itertools import accumulate, groupby

from mobilediag.geometry.lowering import Lowering, UnloweredError, ints_of, shape_of
from mobilediag.geometry.patterns import UNIT, Pattern, collapse_around, gather_into, mirrored, pack
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.plan import Axis, Family


def _starts(array: Tensor) -> list[int]:
    """Where each member begins, and where the last one ends."""
    if array.members is None:
        raise UnloweredError("the members of its sequence are unknown")
    return [0, *accumulate(array.members)]


def _copy_range(state: Lowering, source: Tensor, size: int, src: int, dst: int) -> list[Family]:
    return state.families(source, pack([Axis(size, 1, 1), UNIT, UNIT], src, dst)) if size > 0 else []


def _member_index(op: Op, count: int) -> int:
    """A loop's counter is taken at the middle, where there are members on both sides to copy."""
    return count // 2 if op.inputs[1].data is None else range(count)[ints_of(op.inputs[1])[0]]


def _joined(whole: Tensor, axis: int, sizes: tuple[int, ...]) -> list[Pattern]:
    """From a tensor to its parts along an axis, with one region for each run of equal parts."""
    outside, length, inside = collapse_around(shape_of(whole), axis)
    made, done = [], 0
    for size, run in groupby(sizes):
        count, row = len(list(run)), size // outside
        made.append(pack(gather_into((count, outside, row), (row, length * inside, 1)), done // outside, done))
        done += count * size
    return made


def split(state: Lowering, op: Op) -> None:
    array, source = op.outputs[0], op.inputs[1]
    state.view(array, source, *_joined(source, op.params.get("axis", 0), array.members or ()))


def concat(state: Lowering, op: Op) -> None:
    array, output, axis = op.inputs[-1], op.outputs[0], op.params.get("axis", 0)
    is_one_block = collapse_around(shape_of(output), axis)[0] == 1
    sizes = (_starts(array)[-1],) if is_one_block else array.members or ()
    state.view(output, array, *map(mirrored, _joined(output, axis, sizes)))


def read(state: Lowering, op: Op) -> None:
    array, output = op.inputs[-1], op.outputs[0]
    starts = _starts(array)
    places = ints_of(op.inputs[1]) if op.type == "TensorArrayGather" else [_member_index(op, len(starts) - 1)]
    size = output.size // len(places)
    parts = [_copy_range(state, array, size, starts[place], turn * size) for turn, place in enumerate(places)]
    state.declare(output, [family for part in parts for family in part])


def write(state: Lowering, op: Op) -> None:
    """The new member, and a copy of those before and after it."""
    member, array, output = op.inputs[2], op.inputs[-1], op.outputs[0]
    starts = _starts(output)
    place = _member_index(op, len(starts) - 1)
    begin, end = starts[place], starts[place + 1]
    rest = begin if op.type == "TensorArrayInsert" else end
    families = _copy_range(state, member, member.size, 0, begin) + _copy_range(state, array, begin, 0, 0)
    state.declare(output, families + _copy_range(state, array, starts[-1] - end, rest, end))


def scatter(state: Lowering, op: Op) -> None:
    source, output = op.inputs[2], op.outputs[0]
    count = shape_of(source)[0]
    size = source.size // count
    state.view(output, source, pack([Axis(count, size, size), Axis(size, 1, 1), UNIT, UNIT]))


def erase(state: Lowering, op: Op) -> None:
    array = op.inputs[-1]
    starts = _starts(array)
    place = _member_index(op, len(starts) - 1)
    begin, end = starts[place], starts[place + 1]
    before, after = _copy_range(state, array, begin, 0, 0), _copy_range(state, array, starts[-1] - end, end, begin)
    state.declare(op.outputs[0], before + after)
