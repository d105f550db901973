"""LSTM, GRU and RNN: one op each in older releases, later 1x1 convolutions inside a control-flow While."""

from collections.abc import Callable

import numpy as np

from mobilediag.convert.build import binary, concat, dense, reshape, split_evenly, unary, unsqueeze, weights
from mobilediag.convert.net import Net, NetTensor
from mobilediag.convert.translate.call import Call, Translation

# One time step: from the input's share of the gates and the state, to the new state with the output first.
_Cell = Callable[[Net, Call, NetTensor, list[NetTensor]], list[NetTensor]]


def _lstm_cell(net: Net, call: Call, gates: NetTensor, state: list[NetTensor]) -> list[NetTensor]:
    batch, hidden = gates.dims[0], gates.dims[1] // 4
    gates = binary(net, "ADD", gates, dense(net, state[0], hidden, 4 * hidden))
    *logits, candidate = split_evenly(net, gates, 4, 1)
    input_gate, output_gate, forget_gate = (unary(net, "SIGMOID", logit) for logit in logits)
    kept = binary(net, "MUL", forget_gate, reshape(net, state[1], (batch, hidden, 1, 1)))
    memory = binary(net, "ADD", binary(net, "MUL", input_gate, unary(net, "TANH", candidate)), kept)
    output = binary(net, "MUL", unary(net, "TANH", memory), output_gate)
    return [reshape(net, tensor, (1, batch, hidden)) for tensor in (output, memory)]


def _gru_cell(net: Net, call: Call, gates: NetTensor, state: list[NetTensor]) -> list[NetTensor]:
    hidden, previous = gates.dims[1] // 3, state[0]
    recurrence = dense(net, previous, hidden, 3 * hidden)
    from_input, from_state = split_evenly(net, gates, 3, 1), split_evenly(net, recurrence, 3, 1)
    update, reset = (unary(net, "SIGMOID", binary(net, "ADD", from_input[i], from_state[i])) for i in (0, 1))
    candidate = binary(net, "ADD", from_input[2], binary(net, "MUL", reset, from_state[2]))
    if call.optional(3) and not call.attr("linear_before_reset"):
        bias = weights(net, (1, hidden, 1, 1))
        candidate = binary(net, "ADD", binary(net, "SUB", candidate, binary(net, "MUL", reset, bias)), bias)
    candidate = unary(net, "TANH", candidate)
    return [binary(net, "SUB", candidate, binary(net, "MUL", update, binary(net, "SUB", candidate, previous)))]


def _loop(net: Net, call: Call, cell: _Cell, gates: NetTensor, state: list[NetTensor]) -> list[NetTensor]:
    """Every step's output, then the last state."""
    steps, batch, _ = call[0].dims
    body = Net(net.traits)
    body.name, body.nodes = net.name, net.nodes
    body.inputs = [NetTensor(tensor.name, tensor.shape, known=False) for tensor in (gates, *state)]
    size = (batch, *gates.dims[1:])
    share = body.op("SliceTf", [body.inputs[0], body.constant([0, 0, 0, 0]), body.constant(size)], size)
    body.outputs = cell(body, call, share, body.inputs[1:])
    shapes = [(steps, *body.outputs[0].dims), *(tensor.shape for tensor in body.outputs)]
    trips = net.from_shapes(net.constant([steps]), call[0])
    loop = net.add_opaque("While", [gates, trips, *state], shapes, {"body_graph": f"{net.name}_main"})
    loop.bodies = [body]
    return loop.outputs


def _written_out(net: Net, call: Call, single_step: bool) -> list[NetTensor]:
    steps, batch, depth = call[0].dims
    directions, width, hidden = call[2].dims
    lstm = call.node.op_type == "LSTM"
    cell = _lstm_cell if lstm else _gru_cell
    starts = []
    for index in (5, 6) if lstm else (5,):
        given = call.optional(index) or weights(net, (directions, batch, hidden))
        parts = split_evenly(net, given, directions, 0) if directions > 1 else [given]
        starts.append(parts if lstm else [reshape(net, part, (batch, hidden, 1, 1)) for part in parts])
    results = []
    for direction in range(directions):
        gates, state = dense(net, call[0], depth, width), [parts[direction] for parts in starts]
        if single_step:
            state = cell(net, call, gates, state)
            outputs = unsqueeze(net, state[0], 0)
        else:
            outputs, *state = _loop(net, call, cell, gates, state)
            outputs = net.op("Reverse", [outputs, net.constant(0)], outputs.shape) if direction else outputs
        if not lstm:
            outputs = reshape(net, outputs, (steps, 1, batch, hidden), call[0])
            state = [reshape(net, state[0], (1, batch, hidden), call[0])]
        results.append([outputs, *state])
    return [concat(net, list(parts), 0 if index else 1) for index, parts in enumerate(zip(*results, strict=True))]


def _recurrent(net: Net, call: Call) -> list[NetTensor]:
    op_type, source, traits = call.node.op_type, call[0], net.traits
    directions, width, hidden = call[2].dims
    constant = all(tensor.readable for tensor in call.given[1:4] if tensor)
    single_step = source.has_info and source.dims[0] == 1
    if op_type == "LSTM":
        single_step = single_step and directions == 1 and bool(call.optional(6))
    if constant and (op_type in traits.recurrent_while or (op_type == "LSTM" and single_step)):
        return _written_out(net, call, single_step)
    state = [tensor for tensor in call.given[5:7] if tensor]
    if op_type == "GRU":
        if not (call[1].has_info and call[2].has_info):
            net.note_fault("unsized-gru-weights", "they follow from an input with an open axis after the first")
        depth = call[1].dims[2] + hidden
        shapes = [(depth, 2 * hidden), (1, 2 * hidden), (depth, hidden), (1, hidden), (1, 3 * hidden)] * directions
        params = {"numUnits": hidden, "isBidirectionalRNN": directions == 2, "keepAllOutputs": True}
        return call.emit(net, "RNNSequenceGRU", [source, *(weights(net, shape) for shape in shapes), *state], params)
    size = (directions, width)
    bias = weights(net, size) if call.optional(3) else net.constant(np.broadcast_to(np.float32(0), size), "float32")
    inputs = [source, call[1], call[2], bias, *state]
    last = source.shape and (directions, source.shape[1], hidden)
    every = source.shape and (source.shape[0], directions, source.shape[1], hidden)
    return net.add(op_type, inputs, [every, last, last][: 3 if op_type == "LSTM" else 2], {"outputCount": hidden})


TRANSLATIONS: dict[str, Translation] = dict.fromkeys(("LSTM", "GRU", "RNN"), _recurrent)
