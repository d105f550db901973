"""An EmbeddingBag, which PyTorch exports as a Loop over the bags, for all bags at once.

The body is followed op by op, with a first axis over the trips on each tensor that differs between them.
"""

from typing import NamedTuple

from mobilediag.ir.nodes import integers
from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import ONE, DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor
from mobilediag.rewrites.parts.replay import from_outside
from mobilediag.rewrites.parts.row_loops import row_loop, stored_integer
from mobilediag.rewrites.parts.selections import (
    REDUCTIONS,
    at_least_one,
    counting_to,
    inside_slice,
    reduced_under,
    with_axes,
)

_CASTS, _RESHAPES = ("Identity", "Cast", "CastLike"), ("Reshape", "Unsqueeze")
_ELEMENTWISE = ("Add", "Sub", "Mul", "Div", "Equal", "Greater")


class _Count(NamedTuple):
    """The number of the trip, plus `ahead`."""

    ahead: int


class _Bag(NamedTuple):
    """On each trip, the rows from its start to its end."""

    rows: Tensor
    start: Tensor
    end: Tensor


def _aligned(*parts: Tensor) -> list[Tensor]:
    """Beside rows, a trip's number stands for its whole row."""
    has_rows = any(part.rank == 2 for part in parts)
    return [with_axes(part, 1) if has_rows and part.rank == 1 else part for part in parts]


class _AllTrips:
    """A Tensor here holds one number for each trip, or one row."""

    def __init__(self, draft: Draft, trips: Tensor, counters: list[Value], keeps_axis: bool) -> None:
        self.draft, self.trips, self.keeps_axis = draft, trips, keeps_axis
        self._known: dict[Value, Tensor | _Count | _Bag | None] = dict.fromkeys(counters, _Count(0))

    def of(self, value: Value | None) -> Tensor | _Count | _Bag | None:
        """None for a tensor that comes from outside the body."""
        if value is None:
            raise DeclinedError
        if value not in self._known:
            is_outside = value.stored or self.draft.node in value.consumers
            if not is_outside and (value.producer is None or value.producer.domain):
                raise DeclinedError
            self._known[value] = self._result(value.producer) if value.producer and not is_outside else None
        return self._known[value]

    def each(self, value: Value | None) -> Tensor:
        found = self.of(value)
        if isinstance(found, _Count):
            return self.trips + (found.ahead or None)
        if isinstance(found, Tensor):
            return found
        whole = self._whole(value)
        is_row = self.keeps_axis and whole.rank == 2 and whole.shape[0] == ONE
        if not is_row and whole.shape not in ((), (ONE,)):
            raise DeclinedError
        return whole

    def _whole(self, value: Value | None) -> Tensor:
        if value is None or value.shape is None or self.of(value) is not None:
            raise DeclinedError
        return from_outside(self.draft, value)

    def _result(self, node: Node) -> Tensor | _Count | _Bag:
        op_type, inputs = node.op_type, node.inputs
        if op_type == "If":
            return self._either(self.each(inputs[0]), node)
        if op_type == "Slice":
            return self._slice(node)
        if op_type == "Gather" and not node.attrs.get("axis"):
            return self._gather(self._whole(inputs[0]), inputs[1])
        if op_type == "Shape" and node.outputs[0].shape == (1,):
            return Tensor(
                self.draft, self.draft.add("Shape", [self._whole(inputs[0]).view], [ONE], node.attrs), "int64"
            )
        first = self.of(node.input(0))
        if isinstance(first, _Bag):
            return self._of_bag(node, first)
        if isinstance(first, _Count) and op_type == "Add" and (step := stored_integer(inputs[1])) is not None:
            return _Count(first.ahead + step)
        if isinstance(first, _Count) and op_type in (*_CASTS, *_RESHAPES) and node.outputs[0].dtype == "int64":
            return first
        if op_type in _CASTS or (op_type in _RESHAPES and self.each(inputs[0]).rank < 2):
            return self.each(inputs[0]).cast(node.outputs[0].dtype)
        if op_type not in _ELEMENTWISE:
            raise DeclinedError
        left, right = _aligned(*map(self.each, inputs))
        return left.apply(op_type, right)

    def _gather(self, table: Tensor, indices: Value | None) -> Tensor | _Bag:
        if isinstance(bag := self.of(indices), _Bag):
            return bag._replace(rows=table.take(0, bag.rows))
        if table.rank != 1:
            raise DeclinedError
        return table.take(0, self.each(indices))

    def _slice(self, node: Node) -> Tensor | _Bag:
        whole = self._whole(node.input(0))
        if any(value and stored_integer(value) != usual for value, usual in zip(node.inputs[3:], (0, 1), strict=False)):
            raise DeclinedError
        start, end = self.of(node.input(1)), self.of(node.input(2))
        if isinstance(start, _Count) and end == _Count(start.ahead + 1) and whole.rank == 1:
            return whole.take(0, self.each(node.input(1)))
        return _Bag(whole, self.each(node.input(1)), self.each(node.input(2)))

    def _either(self, condition: Tensor, node: Node) -> Tensor | _Bag:
        if len(node.bodies) != 2 or len(node.outputs) != 1:
            raise DeclinedError
        results = [branch.outputs[0] for branch in node.bodies]
        first, second = map(self.of, results)
        if isinstance(first, _Bag) and isinstance(second, _Bag) and first.rows.view.ref is second.rows.view.ref:
            start, end = (a + (b - a) * (~condition).cast(a.dtype) for a, b in zip(first[1:], second[1:], strict=True))
            return _Bag(first.rows, start, end)
        condition, taken, other = _aligned(condition, *map(self.each, results))
        return taken.where(condition, other)

    def _of_bag(self, node: Node, bag: _Bag) -> Tensor | _Bag:
        if node.op_type == "Unsqueeze" and integers(node, 1, "axes") == [1]:  # the weight of each row
            return bag._replace(rows=with_axes(bag.rows, 1))
        if node.op_type == "Mul" and isinstance(other := self.of(node.input(1)), _Bag) and other[1:] == bag[1:]:
            return bag._replace(rows=bag.rows * other.rows)
        is_plain = integers(node, 1, "axes") == [0] and bool(node.attrs.get("keepdims", 1)) == self.keeps_axis
        if node.op_type not in REDUCTIONS or not is_plain or bag.rows.rank != 2 or "float" not in bag.rows.dtype:
            raise DeclinedError
        inside = inside_slice(bag.rows, 0, *(with_axes(bound, 1) for bound in bag[1:]))
        if node.op_type in ("ReduceMax", "ReduceMin"):
            return reduced_under(with_axes(inside, 2), bag.rows, node.op_type, 1, keep=False)
        shares = inside.cast(bag.rows.dtype)
        if node.op_type == "ReduceMean":
            shares /= at_least_one(shares.reduce("Sum", 1))
        return shares @ bag.rows


def _write(draft: Draft) -> None:
    loop = draft.node
    if not loop.bodies or not any(node.op_type in REDUCTIONS for node in loop.bodies[0].walk()):
        raise DeclinedError
    form = row_loop(loop)
    if form.trips is None or form.trips.shape != () or not (form.trips.stored or loop in form.trips.consumers):
        raise DeclinedError
    trips = counting_to(from_outside(draft, form.trips), 2 if form.trips.data is None else int(form.trips.data))
    rows = _AllTrips(draft, trips, form.counters, keeps_axis=form.giver is not loop).each(form.row)
    if rows.shape[:1] != trips.shape or rows.rank != 2:
        raise DeclinedError
    draft.node, draft.exact = form.giver, False
    rows.output()


_SUMMARY = "Mark the rows of each bag in a matrix, and reduce all bags at once."
REWRITE = Rewrite("all-bags", _SUMMARY, {"Loop"}, _write, any_shape=True)
