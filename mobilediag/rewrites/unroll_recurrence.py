"""An LSTM, GRU or RNN over a fixed number of steps, with its cell written out for each."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from mobilediag.rewrites.engine.dims import DeclinedError, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, concat, given, optional
from mobilediag.rewrites.parts.steps import Index, Runner, unrolled

_USUAL = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}
# The attributes that each activation takes, in turn, from activation_alpha and activation_beta.
_PARAMETERS = dict.fromkeys(("Sigmoid", "Tanh", "Relu", "Softsign", "Softplus"), tuple[str, ...]())
_PARAMETERS |= {"LeakyRelu": ("alpha",), "Elu": ("alpha",), "HardSigmoid": ("alpha", "beta")}
Activation = Callable[[Tensor], Tensor]


def _activated(name: str, attrs: dict[str, float], limit: float | None, x: Tensor) -> Tensor:
    return (x.clip(-limit, limit) if limit else x).apply(name, **attrs)


def _activations(draft: Draft, directions: int) -> list[Activation]:
    attrs, usual = draft.node.attrs, _USUAL[draft.node.op_type]
    waiting = {key: list(attrs.get(f"activation_{key}", ())) for key in ("alpha", "beta")}
    names, found = attrs.get("activations") or usual * directions, list[Activation]()
    for place, name in enumerate(names):
        if name not in _PARAMETERS or not all(waiting[key] for key in _PARAMETERS[name]):
            raise DeclinedError(f"the rewrite doesn't spell out this {name}")
        limit = None if place % len(usual) == 2 else attrs.get("clip")  # runtimes don't clip an LSTM's cell
        found.append(partial(_activated, name, {key: waiting[key].pop(0) for key in _PARAMETERS[name]}, limit))
    return found


class _Cell(NamedTuple):
    """One direction. Each step takes the input's share of the gates and the states, and gives the new states."""

    recurrent: Tensor
    bias: Tensor | None  # of the recurrent share
    peepholes: Tensor | None
    activations: list[Activation]

    def _gate(self, gates: Tensor, index: int) -> Tensor:
        size = self.recurrent.shape[0].now
        return gates.narrow(-1, index * size, size)

    def lstm(self, x: Tensor, hidden: Tensor, cell: Tensor) -> list[Tensor]:
        gates, (squash, admit, emit) = x + hidden @ self.recurrent + self.bias, self.activations

        def gate(index: int, seen: Tensor) -> Tensor:
            peep = seen * self._gate(self.peepholes, index) if self.peepholes else None
            return squash(self._gate(gates, index) + peep)

        entering = gate(0, cell)
        kept = x.like(1) - entering if x.draft.node.attrs.get("input_forget") else gate(2, cell)
        cell = entering * admit(self._gate(gates, 3)) + kept * cell
        return [gate(1, cell) * emit(cell), cell]

    def gru(self, x: Tensor, hidden: Tensor) -> list[Tensor]:
        def recurring(state: Tensor, index: int) -> Tensor:
            return state @ self._gate(self.recurrent, index) + (self._gate(self.bias, index) if self.bias else None)

        squash, admit = self.activations
        update, reset = (squash(self._gate(x, index) + recurring(hidden, index)) for index in (0, 1))
        late = x.draft.node.attrs.get("linear_before_reset")
        new = admit(self._gate(x, 2) + (reset * recurring(hidden, 2) if late else recurring(reset * hidden, 2)))
        return [new + update * (hidden - new)]

    def rnn(self, x: Tensor, hidden: Tensor) -> list[Tensor]:
        return [self.activations[0](x + hidden @ self.recurrent + self.bias)]


def _direction(draft: Draft, run: Runner, index: int, backwards: bool, activations: list[Activation]) -> list[Tensor]:
    """Every step's output, and the last states."""
    x, lengths, op_type = given(draft), optional(draft, 4), draft.node.op_type
    weights, recurrent = (given(draft, position).take(0, index).swap() for position in (1, 2))
    bias, hidden, cell, peepholes = (
        each.take(0, index) if (each := optional(draft, position)) else None for position in (3, 5, 6, 7)
    )
    size, width = settled(recurrent.shape)
    inputs = x @ weights + (bias.narrow(0, 0, width) if bias else None)
    layer = _Cell(recurrent, bias.narrow(0, width, width) if bias else None, peepholes, activations)
    advance: Callable[..., list[Tensor]] = getattr(layer, op_type.lower())
    states = [each or x.like(0).expand(x.shape[1], size) for each in (hidden, cell)[: 1 + (op_type == "LSTM")]]

    def step(at: Index, states: list[Tensor]) -> list[Tensor]:
        new = advance(inputs.take(0, at), *states)
        if not lengths:
            return [*new, new[0]]
        running = (lengths > (at if isinstance(at, int) else at.cast(lengths.dtype))).unsqueeze(1)
        return [*(now.where(running, old) for now, old in zip(new, states, strict=True)), new[0].where(running, 0)]

    *states, outputs = run(x.shape[0], states, step, backwards)
    if lengths:  # an empty sequence ends in zeros, not in its initial state
        states = [state.where((lengths > 0).unsqueeze(1), 0) for state in states]
    return [outputs.unsqueeze(1), *(state.unsqueeze(0) for state in states)]


def write_steps(draft: Draft, run: Runner) -> None:
    attrs, each = draft.node.attrs, len(_USUAL[draft.node.op_type])
    if attrs.get("layout"):
        raise DeclinedError("its batch comes first")
    ways = {"reverse": [True], "bidirectional": [False, True]}.get(attrs.get("direction", ""), [False])
    activations = _activations(draft, len(ways))
    if len(activations) < each * len(ways):
        raise DeclinedError("it lists too few activations")
    results = [_direction(draft, run, i, way, activations[i * each : (i + 1) * each]) for i, way in enumerate(ways)]
    for index, parts in enumerate(zip(*results, strict=True)):
        concat(parts, 0 if index else 1).output(index)
    draft.exact = False


REWRITE = Rewrite("unroll-recurrence", "Write its cell out for each step.", _USUAL.keys(), write_steps, [(unrolled,)])
