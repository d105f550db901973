"""A Loop with a stored number of trips, with its body written out for each. A Session can then run the model."""

from mobilediag.ir.source import Value
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import constant, given, stacked
from mobilediag.rewrites.parts.copies import set_outputs
from mobilediag.rewrites.parts.replay import counter_shape, replayed, uncopied

_MOST_TRIPS = 32


def _stored_number(draft: Draft, value: Value | None) -> int:
    """Without free axes, a number that follows from shapes is as good."""
    is_final = value is not None and (value.stored is not None or not draft.samples.model.free_axes)
    data = value.data if value and is_final and value.constant else None
    if data is None or data.size != 1:
        raise DeclinedError("its number of trips is not stored in the model")
    return int(data.item())


def _write(draft: Draft) -> None:
    node = draft.node
    trips = _stored_number(draft, node.input(0))
    if not node.bodies or not 0 < trips <= _MOST_TRIPS:
        raise DeclinedError(f"it doesn't make from 1 to {_MOST_TRIPS} trips")
    body, state = node.bodies[0], [given(draft, index) for index in range(2, len(node.inputs))]
    conditions = (node.input(1), uncopied(body.outputs[0]))
    if not all(_stored_number(draft, each) for each in conditions if each and each is not body.inputs[1]):
        raise DeclinedError("it stops early")
    gathered = []
    for trip in range(trips):
        counter = constant(draft, trip, "int64").reshape(*counter_shape(node))
        bound = dict(zip(body.inputs, [counter, constant(draft, True, "bool"), *state], strict=True))
        _, *results = replayed(draft, body, bound)
        state, rows = results[: len(state)], results[len(state) :]
        gathered.append(rows)
    set_outputs([*state, *(stacked(rows, 0) for rows in zip(*gathered, strict=True))])
    draft.exact = False


REWRITE = Rewrite("unroll-loop", "Write its body out for each trip.", {"Loop"}, _write, any_shape=True)
