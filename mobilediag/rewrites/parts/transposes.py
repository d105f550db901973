"""Any permutation as a few Transposes of about three axes each."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations, pairwise
from math import prod

from mobilediag.geometry import patterns
from mobilediag.ir.sizes import Shape
from mobilediag.rewrites.engine.dims import ONE, Dims, merged, planned
from mobilediag.rewrites.engine.draft import SAFE_RANK, Draft, View

Order = tuple[int, ...]
_BEAM = 3
_WORK = 4000  # orders tried for each move, so that even 64 axes are quick


def blocks(order: Sequence[int]) -> tuple[list[list[int]], Order]:
    """The runs of axes that stay together, in the source's order, and the permutation of those runs."""
    rank = {axis: place for place, axis in enumerate(sorted(order))}
    together: list[list[int]] = []
    for axis in order:
        if together and rank[together[-1][-1]] + 1 == rank[axis]:
            together[-1].append(axis)
        else:
            together.append([axis])
    groups = sorted(together)
    return groups, tuple(groups.index(group) for group in together)


def simplified(shape: Dims, order: Sequence[int]) -> tuple[Dims, Order]:
    """The same movement with as few axes as it can have."""
    groups, permutation = blocks([axis for axis in order if shape[axis] != ONE])
    return merged(shape, groups), permutation


def _regions(sizes: Shape, before: Order, after: Order) -> int:
    groups, order = blocks([before.index(axis) for axis in after])
    shape = tuple(prod(sizes[before[place]] for place in group) for group in groups)
    return prod(axis.size for axis in patterns.transpose(shape, order).outer) if len(order) <= SAFE_RANK else 1 << 62


def _moves(now: Order, follows: dict[int, int]) -> Iterator[Order]:
    """Orders one swap of blocks away, cut only between axes that don't belong together."""
    cuts = [0, *(place for place in range(1, len(now)) if follows.get(now[place - 1]) != now[place]), len(now)]
    for first, second in combinations(cuts[:-1], 2):
        yield now[:first] + now[second:] + now[first:second]
        if first:
            yield now[second:] + now[first:second] + now[:first]
            yield now[first:second] + now[:first] + now[second:]
    for first, second, third in combinations(cuts[1:-1], 3):
        yield now[:first] + now[second:third] + now[first:second] + now[third:]


@lru_cache(maxsize=1024)
def route(sizes: Shape, goal: Order, budget: int) -> tuple[Order, ...]:
    """The orders to pass through, in as few moves of at most `budget` regions as a narrow search finds."""
    follows = dict(pairwise(goal))

    def apart(order: Order) -> int:
        return sum(follows.get(axis) != after for axis, after in pairwise(order))

    paths: list[tuple[int, tuple[Order, ...]]] = [(0, (tuple(range(len(goal))),))]
    while True:
        ends = [(spent + last, path) for spent, path in paths if (last := _regions(sizes, path[-1], goal)) <= budget]
        if ends:
            return (*min(ends)[1][1:], goal)
        # Some three-axis move always joins two axes that belong together, so this ends.
        options: dict[Order, tuple[int, int, tuple[Order, ...]]] = {}
        for spent, path in paths:
            left = apart(path[-1])
            for tried, order in enumerate(_moves(path[-1], follows)):
                if tried > _WORK and options:
                    break
                if (
                    apart(order) < left
                    and order not in options
                    and (cost := _regions(sizes, path[-1], order)) <= budget
                ):
                    options[order] = (_regions(sizes, order, goal), spent + cost, (*path, order))
        if not options:
            return (*paths[0][1][1:], goal)
        best = sorted(options.values(), key=lambda option: (option[0] > budget, apart(option[2][-1]), *option[:2]))
        paths = [(spent, path) for _, spent, path in best[:_BEAM]]


def transposed(draft: Draft, x: View, order: Sequence[int], budget: int = 1, merge: bool = True) -> View:
    """The reshapes between merged moves cost nothing in MNN, and keep optimisers from joining the moves again."""
    output = tuple(x.shape[axis] for axis in order)
    sizes, goal = simplified(x.shape, order)
    if len(goal) < 2:
        return x.reshaped(output)
    now = tuple(range(len(goal)))
    for then in route(planned(sizes), goal, budget):
        shape, move = tuple(sizes[axis] for axis in now), tuple(now.index(axis) for axis in then)
        if merge or len(move) > SAFE_RANK:
            shape, move = simplified(shape, move)
        x, now = draft.add("Transpose", [x.reshaped(shape)], [shape[axis] for axis in move], {"perm": move}), then
    return x.reshaped(output)


def permutation(draft: Draft) -> Order:
    rank = len(draft.operand().shape)
    return tuple(axis % rank for axis in draft.node.attrs.get("perm") or range(rank)[::-1])
