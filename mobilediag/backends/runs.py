"""OpenCL's merging of regions whose offsets step evenly, counted without listing the regions."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise

from mobilediag.ir.plan import Axis, Family

Step = tuple[int, int]  # from one region's source and destination offsets to the next one's
Move = Step | None  # None leads to a region of another source or shape
# A run's second region fixes its step; until then the step is None. The first region off that step starts a new run.
Progress = tuple[int, Step | None]  # runs started, and the step of the run that is open afterwards


def count_runs(families: Sequence[Family]) -> int:
    """How many runs of equally shaped, evenly stepping regions a greedy pass over the list finds."""
    runs = 0
    step: Step | None = None
    previous: Family | None = None
    for turn in _turns(families):
        first, last = turn[0], turn[-1]
        started, step = _advance(step, _shifted(_move(previous, first), 0, 0, previous.outer) if previous else None)
        moves = tuple(_move(one, following) for one, following in pairwise(turn))
        inside, step = _walk(first.outer, moves, _move(last, first), step)
        runs += started + inside
        previous = last
    return runs


def _turns(families: Sequence[Family]) -> Iterator[list[Family]]:
    """Families that MNN lists together: one member of each, then the next member of each."""
    for (in_turns, _, _), group in groupby(families, key=lambda family: (family.in_turns, family.outer, family.makers)):
        members = list(group)
        yield from [members] if in_turns else ([family] for family in members)


def _move(one: Family, other: Family) -> Move:
    """Between their first members."""
    if one.source is not other.source or one.first.axes != other.first.axes:
        return None
    return other.first.src_offset - one.first.src_offset, other.first.dst_offset - one.first.dst_offset


def _shifted(move: Move, src: int, dst: int, passed: Sequence[Axis]) -> Move:
    """The move when it leaves from the last member over the `passed` axes, and goes further by `src` and `dst`."""
    if move is None:
        return None
    src_span, dst_span = sum((a.size - 1) * a.src for a in passed), sum((a.size - 1) * a.dst for a in passed)
    return move[0] + src - src_span, move[1] + dst - dst_span


def _advance(step: Step | None, move: Move) -> Progress:
    return (0, move) if move is not None and step in (None, move) else (1, None)


@lru_cache(4096)
def _walk(axes: tuple[Axis, ...], moves: tuple[Move, ...], back: Move, step: Step | None) -> Progress:
    """Pass from the first region to the last. `moves` lead through one turn, and `back` from its end to its start."""
    runs = 0
    if not axes:
        for move in moves:
            started, step = _advance(step, move)
            runs += started
        return runs, step
    axis, inner = axes[0], axes[1:]
    carry = _shifted(back, axis.src, axis.dst, inner)
    runs, step = _walk(inner, moves, back, step)
    # Every further row depends only on the step it is entered with. There are few of those, so rows soon repeat.
    seen: dict[Step | None, tuple[int, int]] = {}
    rows = axis.size - 1
    while rows > 0:
        if step in seen:
            rows_then, runs_then = seen[step]
            cycles, rows = divmod(rows, rows_then - rows)
            runs += cycles * (runs - runs_then)
            seen.clear()
            continue
        seen[step] = rows, runs
        started, step = _advance(step, carry)
        inside, step = _walk(inner, moves, back, step)
        runs += started + inside
        rows -= 1
    return runs, step
