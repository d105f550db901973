"""An LSTM over a fixed number of steps, with its cell written out for each."""

from mobilediag.rewrites.engine.dims import DeclinedError, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite, check_size
from mobilediag.rewrites.engine.tensors import Tensor, concat, given, optional


def _gate(x: Tensor, peephole: Tensor | None, cell: Tensor | None) -> Tensor:
    return (x + (cell * peephole if cell and peephole else None)).apply("Sigmoid")


def _direction(draft: Draft, index: int, backwards: bool) -> list[Tensor]:
    """Every step's output, the last of them, and the last cell."""
    weights, recurrent = (given(draft, position).take(0, index).swap() for position in (1, 2))
    bias, hidden, cell, peepholes = (
        each.take(0, index) if (each := optional(draft, position)) else None for position in (3, 5, 6, 7)
    )
    inputs = given(draft) @ weights
    steps, size = settled([inputs.shape[0], recurrent.shape[0]])
    check_size(steps)
    if bias:
        inputs += bias.reshape(2, 4 * size).reduce("Sum", 0, keep=False)
    peeps = [peepholes.narrow(0, gate * size, size) if peepholes else None for gate in range(3)]
    outputs = []
    for step in range(steps)[:: -1 if backwards else 1]:
        gates = inputs.take(0, step) + (hidden @ recurrent if hidden else None)
        entering, leaving, forgetting, new = (gates.narrow(1, gate * size, size) for gate in range(4))
        kept = _gate(forgetting, peeps[2], cell) * cell if cell else None
        cell = _gate(entering, peeps[0], cell) * new.apply("Tanh") + kept
        hidden = _gate(leaving, peeps[1], cell) * cell.apply("Tanh")
        outputs.append(hidden.unsqueeze(0))
    assert hidden and cell
    return [concat(outputs[:: -1 if backwards else 1], 0).unsqueeze(1), hidden.unsqueeze(0), cell.unsqueeze(0)]


def _write(draft: Draft) -> None:
    attrs = draft.node.attrs
    if draft.node.input(4) or any(attrs.get(name) for name in ("activations", "clip", "input_forget", "layout")):
        raise DeclinedError("it uses an option that the rewrite doesn't spell out")
    ways = {"reverse": [True], "bidirectional": [False, True]}.get(attrs.get("direction", ""), [False])
    results = [_direction(draft, index, backwards) for index, backwards in enumerate(ways)]
    for index, parts in enumerate(zip(*results, strict=True)):
        concat(parts, 0 if index else 1).output(index)
    draft.exact = False


REWRITE = Rewrite("unroll-lstm", "Write its cell out for each step.", {"LSTM"}, _write)
