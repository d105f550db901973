"""Sizes that may change with the model's free axes, and how a rewritten graph gets them when it runs."""

import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import cycle, groupby, islice
from typing import Any

from mobilediag.ir.sizes import Shape


class DeclinedError(Exception):
    """A rewrite doesn't hold here, and why. Without a reason, it was never meant for such a node."""


@dataclass(frozen=True, slots=True)
class Size:
    """Two sizes are equal if they agree at every sample of the input shapes."""

    samples: tuple[int, ...]  # the given input shapes first; just one number if it never changes
    # ("axis", tensor, index), ("item", tensor, index), or the name of an operation below and two sizes.
    recipe: tuple[Any, ...] = field(default=(), compare=False)

    @property
    def now(self) -> int:
        return self.samples[0]

    @property
    def free(self) -> bool:
        return len(self.samples) > 1

    @property
    def derivation(self) -> Hashable:
        """Equal only for sizes that are computed alike, which is surer than agreeing at the samples."""
        return tuple(part.derivation if isinstance(part, Size) else part for part in self.recipe) or self.samples

    def __mul__(self, other: "Size") -> "Size":
        return other if self == ONE else self if other == ONE else self._with("Mul", operator.mul, other)

    def __add__(self, other: "Size") -> "Size":
        return other if self == ZERO else self if other == ZERO else self._with("Add", operator.add, other)

    def __sub__(self, other: "Size") -> "Size":
        return self if other == ZERO else self._with("Sub", operator.sub, other)

    def __floordiv__(self, other: "Size") -> "Size":
        if 0 in other.samples:
            raise DeclinedError("it would divide by the size of an axis that can be empty")
        return self if other == ONE else self._with("Div", operator.floordiv, other)

    def broadcast(self, other: "Size") -> "Size":
        both = self._with("Broadcast", lambda a, b: b if a == 1 else a, other)
        return self if both == self else other if both == other else both

    def at_least(self, least: "Size") -> "Size":
        return self._with("AtLeast", max, least) if min(self.samples) < least.now else self

    def as_start(self, length: "Size") -> "Size":
        """A Slice's start, with 0 in place of one that lies before the axis."""
        limited = self._with("Start", lambda start, size: 0 if start < -size else start, length)
        return self if limited == self else limited

    def _with(self, name: str, function: Callable[[int, int], int], other: "Size") -> "Size":
        results = map(function, cycle(self.samples), cycle(other.samples))
        return sampled(islice(results, max(len(self.samples), len(other.samples))), (name, self, other))


Dims = tuple[Size, ...]
ZERO, ONE = Size((0,)), Size((1,))


def sampled(samples: Iterable[int], recipe: tuple[Any, ...] = ()) -> Size:
    seen = tuple(samples)
    return Size(seen, recipe) if len(set(seen)) > 1 else Size(seen[:1])


def fixed(*numbers: int) -> Dims:
    return tuple(Size((number,)) for number in numbers)


def product(sizes: Iterable[Size]) -> Size:
    return reduce(operator.mul, sizes, ONE)


def current(sizes: Iterable[Size]) -> Shape:
    return tuple(size.now for size in sizes)


def planned(sizes: Iterable[Size]) -> Shape:
    """For counting regions: a batch that happens to be 1 must not look like an axis that costs nothing."""
    return tuple(max(size.now, 2) if size.free else size.now for size in sizes)


def settled(sizes: Sequence[Size]) -> Shape:
    if any(size.free for size in sizes):
        raise DeclinedError("it depends on a free axis")
    return current(sizes)


def aligned(sizes: Dims, rank: int) -> Dims:
    return (ONE,) * (rank - len(sizes)) + sizes


def broadcast_dims(*shapes: Dims) -> Dims:
    rank = max(map(len, shapes))
    return tuple(reduce(Size.broadcast, sizes) for sizes in zip(*(aligned(s, rank) for s in shapes), strict=True))


def runs(axes: Iterable[int], kind: Callable[[int], Hashable]) -> list[list[int]]:
    """Neighbouring axes of one kind, which can be treated as a single axis."""
    return [list(run) for _, run in groupby(axes, key=kind)]


def merged(sizes: Dims, groups: Iterable[Iterable[int]]) -> Dims:
    return tuple(product(sizes[axis] for axis in group) for group in groups)


def isolating(sizes: Dims, axes: Sequence[int]) -> tuple[list[list[int]], list[int]]:
    """Groups in which `axes` stand alone and all others merge, and the group that each of `axes` became."""
    present = [axis for axis, size in enumerate(sizes) if size != ONE or axis in axes]
    groups = runs(present, lambda axis: axis if axis in axes else None)
    return groups, [groups.index([axis]) for axis in axes]


def around_axis(shape: Dims, axis: int, *middle: Size) -> Dims:
    return product(shape[:axis]), *middle, product(shape[axis + 1 :])
