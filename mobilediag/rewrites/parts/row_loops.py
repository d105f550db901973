"""Loops that give one row on each trip and carry nothing else, as PyTorch's two exporters write them."""

from typing import NamedTuple

from mobilediag.ir.source import Node, SourceGraph, Value
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.parts.masked import made_by
from mobilediag.rewrites.parts.replay import uncopied


class RowLoop(NamedTuple):
    trips: Value | None
    counters: list[Value]  # the body's inputs that hold the number of the trip
    row: Value | None
    giver: Node  # of all the rows


def stored_integer(value: Value | None) -> int | None:
    source = uncopied(value) if value else None
    data = source.data if source and source.stored else None
    return int(data.item()) if data is not None and data.size == 1 and data.dtype.kind in "ib" else None


def row_loop(loop: Node) -> RowLoop:
    """Raises DeclinedError for any other Loop."""
    return (_appending if loop.inputs[2:] else _stacking)(loop, loop.bodies[0])


def _stacking(loop: Node, body: SourceGraph) -> RowLoop:
    """The TorchScript exporter gives the number of trips, and has the Loop stack the rows."""
    if len(body.outputs) != 2 or not (stored_integer(loop.input(1)) and stored_integer(body.outputs[0])):
        raise DeclinedError
    return RowLoop(loop.input(0), body.inputs[:1], body.outputs[1], loop)


def _appending(loop: Node, body: SourceGraph) -> RowLoop:
    """Dynamo steps a counter from 0 while it is below a limit, and appends each row to a sequence."""
    if loop.input(0) or (len(loop.inputs), len(loop.outputs), len(body.inputs), len(body.outputs)) != (4, 2, 4, 3):
        raise DeclinedError
    carried = zip(loop.inputs[2:], body.inputs[2:], body.outputs[1:], loop.outputs, strict=True)
    counting, listing = sorted(carried, key=lambda state: stored_integer(state[0]) is None)
    (zero, counter, stepped, last), (empty, rows, longer, every) = counting, listing
    step, test = made_by(stepped, "Add"), made_by(body.outputs[0], "Less")
    if not step or step.input(0) is not counter or (stored_integer(zero), stored_integer(step.input(1))) != (0, 1):
        raise DeclinedError
    if not test or test.input(0) is not stepped or last.consumers or not _starts_below(loop, test.input(1)):
        raise DeclinedError
    append = made_by(longer, "SequenceInsert")
    if not made_by(empty, "SequenceEmpty") or not append or append.input(0) is not rows or append.input(2):
        raise DeclinedError
    return RowLoop(test.input(1), [body.inputs[0], counter], append.input(1), _joiner(every))


def _starts_below(loop: Node, limit: Value | None) -> bool:
    """Whether the first trip too is made only if the counter is below the limit."""
    if entry := made_by(loop.input(1), "Less"):
        start, end = entry.inputs
        return stored_integer(start) == 0 and end is not None and limit is not None and uncopied(end) is uncopied(limit)
    return bool(stored_integer(loop.input(1))) and (stored_integer(limit) or 0) > 0


def _joiner(rows: Value) -> Node:
    if [each.op_type for each in rows.consumers] != ["ConcatFromSequence"]:
        raise DeclinedError
    if (join := rows.consumers[0]).attrs.get("axis") or join.attrs.get("new_axis"):
        raise DeclinedError
    return join
