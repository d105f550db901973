"""Array notation for drafts, so that a rewrite reads like the formula that it spells out.

Each step works out its result's shape, and a plain number becomes a constant of the other operand's type.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from mobilediag.ir.source import Value
from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Dims, Size, broadcast_dims, fixed
from mobilediag.rewrites.engine.draft import Draft, View, literal

Length = Size | int
_COMPARISONS = frozenset({"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"})


def dims(*lengths: Length) -> Dims:
    return tuple(length if isinstance(length, Size) else Size((int(length),)) for length in lengths)


@dataclass(frozen=True, eq=False)
class Tensor:
    draft: Draft
    view: View
    dtype: str

    @property
    def shape(self) -> Dims:
        return self.view.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    def like(self, other: Tensor | Any) -> Tensor:
        """`other`, as a constant of this type unless it is a tensor already."""
        return other if isinstance(other, Tensor) else constant(self.draft, other, self.dtype)

    def op(
        self,
        op_type: str,
        others: Sequence[Tensor | None],
        shape: Sequence[Size],
        attrs: dict[str, Any] | None = None,
        **lists: Dims,
    ) -> Tensor:
        return replace(self, view=self.draft.add(op_type, views([self, *others]), shape, attrs, **lists))

    def apply(self, op_type: str, *others: Tensor | Any, **attrs: Any) -> Tensor:
        """An elementwise op."""
        operands = [self.like(other) for other in others]
        result = self.op(op_type, operands, broadcast_dims(self.shape, *(x.shape for x in operands)), attrs)
        return replace(result, dtype="bool") if op_type in _COMPARISONS else result

    def __add__(self, other: Tensor | Any) -> Tensor:
        return self if other is None else self.apply("Add", other)

    def __sub__(self, other: Tensor | Any) -> Tensor:
        return self.apply("Sub", other)

    def __mul__(self, other: Tensor | Any) -> Tensor:
        return self if other is None or (isinstance(other, int | float) and other == 1) else self.apply("Mul", other)

    def __truediv__(self, other: Tensor | Any) -> Tensor:
        return self.apply("Div", other)

    def _threshold(self, other: Tensor | Any) -> Tensor:
        """A number gets axes, so that the converter doesn't merge it with an equal one that arithmetic reads.

        MNN may compare on another backend than it computes on, and then spoils a constant that both read.
        """
        return other if isinstance(other, Tensor) else self.like(np.full((1,) * self.rank, other))

    def __gt__(self, other: Tensor | Any) -> Tensor:
        return self.apply("Greater", self._threshold(other))

    def __lt__(self, other: Tensor | Any) -> Tensor:
        return self._threshold(other) > self  # MNN's Less is wrong on x86-64

    def __invert__(self) -> Tensor:
        return self.apply("Not")

    def __and__(self, other: Tensor) -> Tensor:
        return self.apply("And", other)

    def __or__(self, other: Tensor) -> Tensor:
        return self.apply("Or", other)

    def __matmul__(self, other: Tensor | Any) -> Tensor:
        right = self.like(other)
        if min(self.rank, right.rank) < 2:
            raise DeclinedError("an operand is a vector")
        batch = broadcast_dims(self.shape[:-2], right.shape[:-2])
        return self.op("MatMul", [right], (*batch, self.shape[-2], right.shape[-1]))

    def where(self, condition: Tensor, otherwise: Tensor | Any) -> Tensor:
        other = self.like(otherwise)
        shape = broadcast_dims(condition.shape, self.shape, other.shape)
        return replace(condition.op("Where", [self, other], shape), dtype=self.dtype)

    def clip(self, low: float, high: float) -> Tensor:
        if self.draft.opset < 11:
            return self.apply("Clip", min=float(low), max=float(high))
        return self.apply("Clip", low, high)

    def cast(self, dtype: str) -> Tensor:
        return self if dtype == self.dtype else Tensor(self.draft, self.draft.cast(self.view, dtype), dtype)

    def reshape(self, *shape: Length) -> Tensor:
        return replace(self, view=self.view.reshaped(dims(*shape)))

    def unsqueeze(self, axis: int) -> Tensor:
        axis %= self.rank + 1
        return self.reshape(*self.shape[:axis], ONE, *self.shape[axis:])

    def expand(self, *shape: Length) -> Tensor:
        return self if dims(*shape) == self.shape else self.op("Expand", [], dims(*shape), to=dims(*shape))

    def transpose(self, *perm: int) -> Tensor:
        if list(perm) == sorted(perm):
            return self
        return self.op("Transpose", [], [self.shape[axis] for axis in perm], {"perm": perm})

    def swap(self, first: int = -2, second: int = -1) -> Tensor:
        perm = list(range(self.rank))
        perm[first], perm[second] = perm[second], perm[first]
        return self.transpose(*perm)

    def _resized(self, axis: int, *lengths: Size) -> Dims:
        axis %= self.rank
        return *self.shape[:axis], *lengths, *self.shape[axis + 1 :]

    def narrow(self, axis: int, start: Length, length: Length) -> Tensor:
        first, size = dims(start, length)
        if size == self.shape[axis]:
            return self
        bounds = {"starts": (first,), "ends": (first + size,), "axes": fixed(axis % self.rank), "steps": (ONE,)}
        return self.op("Slice", [], self._resized(axis, size), None, **bounds)

    def pad(self, axis: int, before: Length, after: Length) -> Tensor:
        """With zeros."""
        pads, axis = list(fixed(*[0] * 2 * self.rank)), axis % self.rank
        pads[axis], pads[axis + self.rank] = dims(before, after)
        length = self.shape[axis] + pads[axis] + pads[axis + self.rank]
        return self if length == self.shape[axis] else self.op("Pad", [], self._resized(axis, length), pads=tuple(pads))

    def take(self, axis: int, indices: Tensor | Any) -> Tensor:
        chosen = indices if isinstance(indices, Tensor) else constant(self.draft, indices, "int64")
        return self.op("Gather", [chosen], self._resized(axis, *chosen.shape), {"axis": axis % self.rank})

    def reduce(self, kind: str, *axes: int, keep: bool = True) -> Tensor:
        """`kind` is Sum, Mean, Max, Min or Prod."""
        reduced = sorted(axis % self.rank for axis in axes)
        shape = [ONE if a in reduced else size for a, size in enumerate(self.shape) if keep or a not in reduced]
        return self.op(f"Reduce{kind}", [], shape, {"keepdims": int(keep)}, axes=fixed(*reduced))

    def output(self, index: int = 0) -> None:
        """Make this the node's output, if anything reads that one."""
        outputs = self.draft.node.outputs
        if self.draft.is_used(index):
            self.draft.set_output(self.cast(outputs[index].dtype or self.dtype).view, index, here=True)


def views(operands: Sequence[Tensor | None]) -> list[View | None]:
    """As an op's inputs, without those that are left out at the end."""
    listed = [each.view if each else None for each in operands]
    while listed and listed[-1] is None:
        listed.pop()
    return listed


def tensor(draft: Draft, value: Value) -> Tensor:
    return Tensor(draft, draft.read(value), value.dtype)


def given(draft: Draft, index: int = 0) -> Tensor:
    """The node's input."""
    if (found := optional(draft, index)) is None:
        raise DeclinedError("an input is missing")
    return found


def all_given(draft: Draft) -> list[Tensor]:
    return [given(draft, index) for index in range(len(draft.node.inputs))]


def optional(draft: Draft, index: int) -> Tensor | None:
    value = draft.node.input(index)
    return tensor(draft, value) if value else None


def constant(draft: Draft, contents: Any, dtype: str) -> Tensor:
    if dtype not in np.sctypeDict:
        raise DeclinedError(f"MNN has no {dtype or 'such'} tensors")
    return Tensor(draft, literal(contents, dtype), dtype)


def concat(parts: Sequence[Tensor | None], axis: int) -> Tensor:
    first, *rest = (part for part in parts if part)
    axis %= first.rank
    length = reduce(Size.__add__, (part.shape[axis] for part in (first, *rest)))
    shape = (*first.shape[:axis], length, *first.shape[axis + 1 :])
    return first.op("Concat", rest, shape, {"axis": axis}) if rest else first


def stacked(parts: Sequence[Tensor], axis: int) -> Tensor:
    """Along a new axis. An Unsqueeze needs no sizes, so the parts' shapes may be mere labels."""
    shape = parts[0].shape
    axis %= len(shape) + 1
    return concat([x.op("Unsqueeze", [], (*shape[:axis], ONE, *shape[axis:]), axes=fixed(axis)) for x in parts], axis)


def number(draft: Draft, size: Size) -> Tensor:
    """A size as an int64 without axes."""
    if not size.free:
        return constant(draft, size.now, "int64")
    return Tensor(draft, draft.add("Identity", [], (ONE,), sizes=(size,)), "int64").reshape()


def arange(draft: Draft, length: Size) -> Tensor:
    if not length.free:
        return constant(draft, np.arange(length.now), "int64")
    zero = constant(draft, 0, "int64")
    return zero.op("Range", [number(draft, length), zero.like(1)], (length,))
