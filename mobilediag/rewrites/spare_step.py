"""A recurrent layer that MNN's converter can't take for a single step, whatever the length of its sequence."""

from mobilediag.rewrites.engine.dims import ONE, DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import concat, given, number
from mobilediag.rewrites.parts.copies import operands_of
from mobilediag.rewrites.parts.recurrence import BY_DIRECTION, recurrent


def _longer(draft: Draft) -> None:
    x, others = given(draft), operands_of(draft)[1:]
    steps, backwards = x.shape[0], draft.node.attrs.get("direction") == "reverse"
    y, *_ = recurrent(draft, [x.pad(0, int(backwards), int(not backwards)), *others], draft.node.attrs)
    if draft.is_used(0):
        y.narrow(0, int(backwards), steps).output()
    if draft.is_used(1):
        y.take(0, 1 if backwards else number(draft, steps - ONE)).output(1)


def _both_ways(draft: Draft) -> None:
    """A spare step would change the cell. The converter leaves an LSTM of two directions whole."""
    operands, attrs = operands_of(draft), draft.node.attrs
    doubled = [concat([x, x], 0) if x and index in BY_DIRECTION else x for index, x in enumerate(operands)]
    twice = {name: [*value, *value] for name, value in attrs.items() if name.startswith("activation")}
    y, *states = recurrent(draft, doubled, attrs | twice | {"direction": "bidirectional"})
    way = int(attrs.get("direction") == "reverse")
    for index, (result, axis) in enumerate([(y, 1), *((state, 0) for state in states)]):
        if draft.is_used(index):
            result.narrow(axis, way, ONE).output(index)
    draft.summary = "Run it in both directions, and keep the one that it had."


def _write(draft: Draft) -> None:
    attrs = draft.node.attrs
    if attrs.get("direction") == "bidirectional" or attrs.get("layout") or draft.node.input(4):
        raise DeclinedError("it is not a plain layer of one direction")
    (_both_ways if draft.is_used(2) else _longer)(draft)
    draft.exact = False


_SUMMARY = "Give it one more step of zeros, and Slice that off the result."
REWRITE = Rewrite("spare-step", _SUMMARY, {"LSTM", "GRU"}, _write)
