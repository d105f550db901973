"""Element-wise ops, reductions and products: the Rasters and Loops that go round their kernels."""

from itertools import groupby
from math import prod

from mobilediag.geometry import patterns
from mobilediag.geometry.lowering import Lowering, ints_of, shape_of
from mobilediag.geometry.patterns import collapse_around, pack
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.plan import Axis


def emit_binary(state: Lowering, kind: str, left: Tensor, right: Tensor, output: Tensor | None = None) -> Tensor:
    return state.emit("BinaryOp", [left, right], output or state.temporary(shape_of(left), left), {"opType": kind})


def emit_unary(state: Lowering, kind: str, source: Tensor, output: Tensor | None = None) -> Tensor:
    return state.emit("UnaryOp", [source], output or state.temporary(shape_of(source), source), {"opType": kind})


def emit_reduce(state: Lowering, kind: str, source: Tensor, output: Tensor | None = None, axis: int = 1) -> Tensor:
    shape = shape_of(source)
    output = output or state.temporary((*shape[:axis], 1, *shape[axis + 1 :]), source)
    return state.emit("Reduction", [source], output, {"operation": kind, "dim": [axis], "keepDims": True})


def _broadcast_to(state: Lowering, operand: Tensor, output: Tensor) -> Tensor:
    shape = shape_of(output)
    stretched = state.temporary(shape, operand, output.layout)
    return state.view(stretched, operand, patterns.broadcast(shape_of(operand), shape))


def binary(state: Lowering, op: Op) -> None:
    left, right = op.inputs
    output = op.outputs[0]
    if (left.shape == right.shape and left.layout == right.layout == output.layout) or 1 in (left.size, right.size):
        state.kernel(op.inputs, op.outputs)
        return
    shape = shape_of(output)
    smaller = [
        operand
        for operand in op.inputs
        if operand.size != output.size
        or operand.layout != output.layout
        or (len(shape_of(operand)) != len(shape) and (output.layout == "NC4HW4" or state.traits.rank_is_broadcast))
    ]
    plain = left.layout == right.layout == output.layout != "NC4HW4" and not op.params.get("activationType")
    if len(smaller) == 1 and plain and left.dtype == "float32":
        first, outer = patterns.broadcast(shape_of(smaller[0]), shape)
        factors, size = tuple(axis.size for axis in outer), tuple(axis.size for axis in first.axes)
        operation = op.params.get("opType", "ADD")
        state.loop("broadcast", 1, prod(factors), op.inputs, output, factors=factors, size=size, operation=operation)
    else:
        state.kernel([_broadcast_to(state, x, output) if x in smaller else x for x in op.inputs], op.outputs)


def select(state: Lowering, op: Op) -> None:
    condition, chosen, _ = op.inputs
    output = op.outputs[0]
    # Whether the last operand is stretched follows the size of the second: see the rule `where-broadcast`.
    judged = zip(op.inputs, (condition, chosen, chosen), strict=True)
    state.kernel([_broadcast_to(state, x, output) if by.size != output.size else x for x, by in judged], op.outputs)


def named_unary(state: Lowering, op: Op) -> None:
    emit_unary(state, op.type.upper(), op.inputs[0], op.outputs[0])


def cast_like(state: Lowering, op: Op) -> None:
    state.emit("Cast", op.inputs[:1], op.outputs[0], {"dstT": f"DT_{op.outputs[0].dtype.upper()}".replace("T32", "T")})


def exponential_unit(state: Lowering, op: Op) -> None:
    source = op.inputs[0]
    negative = emit_binary(state, "MUL", emit_unary(state, "EXPM1", source), state.constant())
    is_positive = _above(state, source)
    positive = emit_binary(state, "MUL", source, state.constant()) if op.type == "Selu" else source
    state.emit("Select", [is_positive, positive, negative], op.outputs[0], {})


def threshold(state: Lowering, op: Op) -> None:
    state.emit("Select", [_above(state, op.inputs[0]), state.constant(), state.constant()], op.outputs[0], {})


def _above(state: Lowering, source: Tensor) -> Tensor:
    flags = state.temporary(shape_of(source), source, dtype="int32")
    return emit_binary(state, "GREATER", source, state.constant(), flags)


def reduction(state: Lowering, op: Op) -> None:
    source, output = op.inputs[0], op.outputs[0]
    shape, kind = list(shape_of(source)), op.params.get("operation", "SUM")
    given = ints_of(op.inputs[1]) if len(op.inputs) > 1 else op.params.get("dim") or ()
    axes = {axis + len(shape) if axis < 0 else axis for axis in given}
    if state.traits.direct_reduction and len(given) == 1 and "NC4HW4" not in (source.layout, output.layout):
        emit_reduce(state, kind, source, output, *axes)
        return
    if not source.size:
        return
    # Each run of neighbouring axes is one reduction over the middle of three.
    stages = []
    for reduced, run in groupby(range(len(shape)), key=lambda axis: axis in axes or not axes):
        places = list(run)
        start, stop = places[0], places[-1] + 1
        if reduced and prod(shape[start:stop]) > 1:
            stages.append((prod(shape[:start]), prod(shape[start:stop]), prod(shape[stop:])))
            shape[start:stop] = [1] * len(places)
    for stage in stages or [(1, 1, source.size)]:
        source = emit_reduce(state, kind, state.copy(state.unpacked(stage, source), source))
    state.copy(output, source)


def matmul(state: Lowering, op: Op) -> None:
    left, right, *bias = op.inputs
    output = result = op.outputs[0]
    if not left.size or not right.size:
        state.declare(output, [])
        return
    vectors = sum(len(shape_of(operand)) < 2 for operand in (left, right))
    if len(shape_of(left)) < 2:
        left = state.copy(state.temporary((1, left.size), left), left)
    if len(shape_of(right)) < 2:
        right = state.copy(state.temporary((right.size, 1), right), right)
    rows, depth = shape_of(left)[-2:][:: -1 if op.params.get("transposeA") or op.params.get("adjX") else 1]
    columns = shape_of(right)[-2 if op.params.get("transposeB") or op.params.get("adjY") else -1]
    batch = shape_of(output)[: max(len(shape_of(output)) + vectors - 2, 0)]
    if vectors:
        result = state.temporary((*batch, rows, columns), output)
        state.copy(output, result)
    if batch:
        # Unless one side is a single matrix or both have as many, each finds its matrix through a table.
        matrices = {prod(shape_of(operand)[:-2]) for operand in (left, right)} - {1}
        tables = [state.constant((prod(batch),), "int32") for _ in (left, right)] if len(matrices) > 1 else []
        inputs = [left, right, *bias, *tables]
        state.loop("matmul", prod(batch), 1, inputs, result, factors=batch, size=(rows, depth, columns))
    else:
        state.kernel([left, right, *bias], [result])


def inner_product(state: Lowering, op: Op) -> None:
    source, output = op.inputs[0], op.outputs[0]
    rows = shape_of(output)[0]
    depth, columns = source.size // rows, output.size // rows
    flat = state.rearranged(source, (rows, depth), pack([Axis(rows, depth, depth), Axis(depth, 1, 1)]))
    product = state.unpacked((rows, columns), output)
    state.emit("MatMul", [flat, state.constant((columns, depth))], product, {"transposeB": True})
    biased = emit_binary(state, "ADD", product, state.constant((rows, columns)))
    state.view(output, biased, pack([Axis(rows, columns, columns), Axis(columns, 1, 1)]))


def cumulative(state: Lowering, op: Op) -> None:
    source, output = op.inputs[0], op.outputs[0]
    sums = op.type == "CumSum"
    axis = ints_of(op.inputs[1])[0] if sums else op.params.get("axis", 0)
    outside, length, inside = collapse_around(shape_of(source), axis)
    result = state.temporary(shape_of(output), output) if state.traits.cumsum_copies else output
    start = (length - 1) * inside if op.params.get("reverse") else 0
    first_row = pack([Axis(outside, length * inside, length * inside), Axis(inside, 1, 1), patterns.UNIT], start, start)
    state.view(result, source, *([] if op.params.get("exclusive") else [first_row]))
    if length > 1:
        size, kind = (outside, inside, 1), "ADD" if sums else "MUL"
        state.loop("cumulative", length - 1, 1, [result, source], result, size=size, parallel=False, operation=kind)
    if result is not output:
        state.copy(output, result)


def determinant(state: Lowering, op: Op) -> None:
    source, output = op.inputs[0], op.outputs[0]
    flat = state.temporary((output.size,), output)
    state.kernel([state.copy(state.temporary((output.size, *shape_of(source)[-2:]), source), source)], [flat])
    state.copy(output, flat)


def top_k(state: Lowering, op: Op) -> None:
    source, shape = op.inputs[0], shape_of(op.inputs[0])
    axis = ints_of(op.inputs[2])[0] % len(shape) if len(op.inputs) > 2 else len(shape) - 1
    if axis == len(shape) - 1:
        state.kernel(op.inputs[:2], op.outputs)
        return
    outside, length, inside = collapse_around(shape, axis)
    kept = shape_of(op.outputs[0])[axis]
    rows = state.rearranged(source, (outside * inside, length), patterns.swap(outside, length, inside))
    results = [state.unpacked((outside * inside, kept), output) for output in op.outputs]
    state.kernel([rows, op.inputs[1]], results)
    for output, result in zip(op.outputs, results, strict=True):
        state.view(output, result, patterns.swap(outside, inside, kept))
