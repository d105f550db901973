"""A computation in steps: written out for each, or as a Loop that a GPU runs rightly.

A Module copies a Loop's step number to the GPU only once, and gives the first step's row for all of a stacked
output. So the Loop counts in a state of its own, and pushes each row into another.
"""

from collections.abc import Callable, Sequence

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Size, fixed, settled
from mobilediag.rewrites.engine.draft import check_size
from mobilediag.rewrites.engine.loop import Loop
from mobilediag.rewrites.engine.tensors import Tensor, concat, number, stacked

Index = Tensor | int
Step = Callable[[Index, list[Tensor]], list[Tensor]]  # gives the new states, then a row of each stacked result
# Takes the number of steps, the first states and whether to count down. Gives the last states, then the stacks.
Runner = Callable[[Size, list[Tensor], Step, bool], list[Tensor]]
_END = 2**31 - 1


def unrolled(length: Size, states: list[Tensor], step: Step, backwards: bool = False) -> list[Tensor]:
    (steps,), way, gathered = settled([length]), -1 if backwards else 1, []
    if not steps:
        raise DeclinedError("it has no steps")
    check_size(steps)
    for index in range(steps)[::way]:
        results = step(index, states)
        states = results[: len(states)]
        gathered.append(results[len(states) :])
    return [*states, *(stacked(rows[::way], 0) for rows in zip(*gathered, strict=True))]


def looped(length: Size, states: list[Tensor], step: Step, backwards: bool = False) -> list[Tensor]:
    trips, loop = number(states[0].draft, length), Loop(states[0].draft)
    index = loop.carry(trips - 1 if backwards else trips.like(0))
    results = step(index, [loop.carry(state) for state in states])
    stacks = [
        pushed(loop.carry(row.like(0).expand(length, *row.shape)), row, backwards) for row in results[len(states) :]
    ]
    return loop.close(trips, (), [index + (-1 if backwards else 1), *results[: len(states)], *stacks])[1:]


def pushed(stack: Tensor, row: Tensor, at_start: bool = False) -> Tensor:
    """A row leaves at the other end, so the state keeps its shape, and MNN resizes the body only once."""
    parts = [stack, stacked([row], 0)]
    return without_row(concat(parts[::-1] if at_start else parts, 0), stack.shape, last=at_start)


def without_row(stack: Tensor, shape: Sequence[Size], last: bool = False) -> Tensor:
    start, end = (0, -1) if last else (1, _END)
    return stack.op("Slice", [], shape, starts=fixed(start), ends=fixed(end), axes=fixed(0), steps=(ONE,))
