"""Gather and Scatter, which become Loops over their indices."""

from math import prod

from mobilediag.geometry import patterns
from mobilediag.geometry.arithmetic import emit_binary, emit_reduce
from mobilediag.geometry.lowering import Lowering, ints_of, shape_of
from mobilediag.geometry.patterns import collapse_around, pack
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.plan import Axis

_FEW_INDICES = 2


def gather(state: Lowering, op: Op) -> None:
    if len(op.inputs) == 1:  # an embedding whose table is inside the op
        state.kernel(op.inputs, op.outputs)
        return
    source, indices, output = op.inputs[0], op.inputs[1], op.outputs[0]
    axis = op.params.get("axis", ints_of(op.inputs[2])[0] if len(op.inputs) > 2 else 0)
    outside, length, inside = collapse_around(shape_of(source), axis)
    if indices.constant and indices.size <= _FEW_INDICES and state.traits.gather_as_regions:
        axes = [Axis(1, 0, 1), Axis(outside, inside * length, inside * indices.size), Axis(inside, 1, 1)]
        taken = [(place, index) for place, index in enumerate(ints_of(indices)) if 0 <= index < length]
        state.view(output, source, *(pack(axes, index * inside, place * inside) for place, index in taken))
    else:
        state.loop("copy", indices.size, 1, [source, indices], output, size=(outside, 1, inside))


def _integers(state: Lowering, *shape: int) -> Tensor:
    return Tensor(state.op.name, shape, "int32", "NHWC")


def _flat_offsets(state: Lowering, coordinates: Tensor) -> Tensor:
    """One offset for each row of coordinates: multiply by the strides, and sum."""
    rank = shape_of(coordinates)[-1]
    rows = coordinates.size // rank
    listed = state.view(_integers(state, rows, rank), coordinates, patterns.run(rows * rank))
    repeated = pack([Axis(1, 0, rows * rank), Axis(rows, 0, rank), Axis(rank, 1, 1)])
    strides = state.view(_integers(state, rows, rank), state.constant((rank,), "int32"), repeated)
    return emit_reduce(state, "SUM", emit_binary(state, "MUL", listed, strides))


def _coordinates(state: Lowering, indices: Tensor, axis: int) -> Tensor:
    """Full coordinates from the indices along one axis; the other columns are constants."""
    rank, rows = len(shape_of(indices)), indices.size
    given = state.view(_integers(state, rows), indices, patterns.run(rows))
    families = []
    for column in range(rank):
        source = given if column == axis % rank else state.constant((rows,), "int32")
        families += state.families(source, pack([Axis(rows, 1, rank)], 0, column))
    return state.declare(_integers(state, rows, rank), families)


def gather_nd(state: Lowering, op: Op) -> None:
    source, indices, output = op.inputs[0], op.inputs[1], op.outputs[0]
    if op.type == "GatherElements":
        indices = _coordinates(state, indices, ints_of(op.inputs[2])[0] if len(op.inputs) > 2 else 0)
    offsets = _flat_offsets(state, indices)
    state.loop("copy", offsets.size, 1, [source, offsets], output, size=(1, 1, output.size // offsets.size))


def scatter(state: Lowering, op: Op) -> None:
    output = op.outputs[0]
    if op.type == "ScatterNd":
        indices, updates = op.inputs[:2]
        base = op.inputs[3] if len(op.inputs) > 3 else state.constant(dtype=updates.dtype)
    else:
        base, indices, updates = op.inputs[:3]
    if not indices.size or not updates.size:
        state.copy(output, base)
        return
    if op.type == "ScatterElements":
        updates = state.view(state.temporary((indices.size,), updates), updates, patterns.run(indices.size))
        indices = _coordinates(state, indices, ints_of(op.inputs[3])[0] if len(op.inputs) > 3 else 0)
    offsets = _flat_offsets(state, indices)
    # Plain assignment has no kind, or a number outside the enum.
    reduction = op.params.get("opType", "")
    kind = reduction if isinstance(reduction, str) else ""
    size = (1, 1, prod(shape_of(updates)) // offsets.size)
    inputs = [updates, offsets, base]
    state.loop("scatter", offsets.size, 1, inputs, output, size=size, parallel=False, init=True, operation=kind)
