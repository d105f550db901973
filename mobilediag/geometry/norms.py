"""Normalisations that MNN builds from simpler commands."""

from math import prod

from mobilediag.geometry import patterns
from mobilediag.geometry.arithmetic import emit_binary, emit_reduce, emit_unary
from mobilediag.geometry.lowering import Lowering, shape_of
from mobilediag.geometry.patterns import collapse_around, gather_into, pack
from mobilediag.ir.graph import Op
from mobilediag.ir.plan import Axis


def layer_norm(state: Lowering, op: Op) -> None:
    source, shape = op.inputs[0], shape_of(op.inputs[0])
    axes = [axis % len(shape) for axis in op.params.get("axis") or ()]
    if not axes or axes[-1] == len(shape) - 1 or source.layout == "NC4HW4" or not state.traits.layer_norm_transposes:
        state.kernel(op.inputs, op.outputs)
        return
    order = (*(axis for axis in range(len(shape)) if not axes[0] <= axis <= axes[-1]), *axes)
    moved = tuple(shape[axis] for axis in order)
    before = state.rearranged(source, moved, patterns.transpose(shape, order))
    rows = state.copy(state.unpacked(moved, source), before)
    after = state.emit("LayerNorm", [rows], state.unpacked(moved, source), {**op.params, "group": 1})
    state.view(op.outputs[0], after, patterns.transpose(moved, tuple(map(order.index, range(len(shape))))))


def normalize(state: Lowering, op: Op) -> None:
    source = op.inputs[0]
    layout = collapse_around(shape_of(source), 1)
    outside, length, inside = (layout[0], prod(layout[1:]), 1) if op.params.get("acrossSpatial") else layout
    rows = state.rearranged(source, (outside, length, inside), patterns.run(source.size))
    squares = emit_reduce(state, "SUM", emit_unary(state, "SQUARE", rows))
    inverse = emit_unary(state, "RSQRT", emit_binary(state, "ADD", squares, state.constant()))
    spread = pack(gather_into(shape_of(rows), (inside, 0, 1)))
    scaled = emit_binary(state, "MUL", rows, state.view(state.unpacked(shape_of(rows), source), inverse, spread))
    weights = state.view(
        state.unpacked(layout, source), state.constant(layout[1:2]), pack(gather_into(layout, (0, 1, 0)))
    )
    state.view(op.outputs[0], emit_binary(state, "MUL", scaled, weights), patterns.run(source.size))


def local_response(state: Lowering, op: Op) -> None:
    """The squares are averaged by a pooling over a padded copy."""
    source, shape = op.inputs[0], shape_of(op.inputs[0])
    batch, channels, area = collapse_around(shape, 1)
    margin = op.params.get("localSize", 0) // 2
    if source.layout == "NC4HW4":
        source = state.rearranged(source, shape, patterns.run(source.size))
    squares = emit_unary(state, "SQUARE", source)
    if op.params.get("regionType", 0) == 0:
        width = channels + 2 * margin
        padded_shape, mean_shape = (batch, area, 1, width), (batch, area, 1, channels)
        spread = pack(
            [Axis(batch, area * channels, area * width), Axis(area, 1, width), Axis(channels, area, 1)], 0, margin
        )
        back = patterns.swap(batch, area, channels)
    else:
        height, width = shape[2] + 2 * margin, shape[3] + 2 * margin
        padded_shape, mean_shape = (batch, channels, height, width), (batch, channels, shape[2], shape[3])
        axes = [Axis(batch * channels, area, height * width), Axis(shape[2], shape[3], width), Axis(shape[3], 1, 1)]
        spread, back = pack(axes, 0, margin * width + margin), patterns.run(source.size)
    padded = state.view(state.temporary(padded_shape, source, "NC4HW4"), squares, spread)
    means = state.emit("Pooling", [padded], state.temporary(mean_shape, padded), {"type": "AVEPOOL"})
    scale = state.view(state.unpacked(shape, source), means, back)
    for kind in ("MUL", "ADD", "POW"):
        scale = emit_binary(state, kind, scale, state.constant())
    state.view(op.outputs[0], emit_binary(state, "MUL", source, scale), patterns.run(source.size))
