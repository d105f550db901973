"""LSTM and RNN, which become three Loops for each direction."""

from mobilediag.geometry import patterns
from mobilediag.geometry.lowering import Lowering, UnloweredError, shape_of
from mobilediag.geometry.patterns import STILL, pack
from mobilediag.ir.graph import Op
from mobilediag.ir.plan import Axis, Family

# Gates, commands of a step, and commands of a first step that starts from no state.
_CELLS = {"LSTM": (4, 14, 6), "RNN": (1, 3, 1)}


def recurrent(state: Lowering, op: Op) -> None:
    if len(op.inputs) < 4:
        raise UnloweredError("an LSTM in Caffe's form is not modelled")
    source, weights, recurrence, bias, *initial = op.inputs
    steps, batch, width = shape_of(source)
    _, directions, _, hidden = shape_of(op.outputs[0])
    gate_count, per_step, from_nothing = _CELLS[op.type]
    row, size = batch * width, batch * hidden
    orders = (
        patterns.run(source.size),
        pack([Axis(steps, -row, row), Axis(row, 1, 1)], (steps - 1) * row, filler=STILL),
    )
    last_states: list[list[Family]] = [[], []]
    for direction, order in enumerate(orders[:directions]):
        rows = state.view(state.temporary((steps * batch, width), source), source, order)
        gates = state.temporary((steps * batch, gate_count * hidden), source)
        product = (steps * batch, width, gate_count * hidden)
        state.loop("matmul", 1, 1, [rows, weights, bias], gates, size=product, named=False)
        first = [gates, recurrence, *initial] if initial else [gates]
        state.loop("recurrent", 1, per_step if initial else from_nothing, first, op.outputs[0], named=False)
        state.loop("recurrent", steps - 1, per_step, [gates, recurrence], op.outputs[0], parallel=False, named=False)
        last = size if direction else (steps - 1) * directions * size
        last_states[0] += state.families(op.outputs[0], patterns.run(size, last, direction * size))
        cell = state.temporary((batch, hidden), source)
        last_states[1] += state.families(cell, patterns.run(size, 0, direction * size))
    for output, families in zip(op.outputs[1:], last_states, strict=False):
        state.declare(output, families)
