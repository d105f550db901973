"""OpenCL's merging of regions whose offsets step evenly, counted without listing the regions."""

from collections.abc import Sequence
from functools import cache

from mobilediag.ir.plan import Axis, Family

Step = tuple[int, int]  # from one region's source and destination offsets to the next one's
# A run's second region fixes its step; until then the step is None. The first region off that step starts a new run.
Progress = tuple[int, Step | None]  # runs started, and the step of the run that is open afterwards


def count_runs(families: Sequence[Family]) -> int:
    """How many runs of equally shaped, evenly stepping regions a greedy pass over the list finds."""
    runs = 0
    step: Step | None = None
    previous: Family | None = None
    for family in families:
        if previous and previous.source is family.source and previous.first.axes == family.first.axes:
            src, dst = _span(previous.outer)
            src, dst = previous.first.src_offset + src, previous.first.dst_offset + dst
            started, step = _advance(step, (family.first.src_offset - src, family.first.dst_offset - dst))
        else:
            started, step = 1, None
        inside, step = _walk(family.outer, step)
        runs += started + inside
        previous = family
    return runs


def _span(axes: Sequence[Axis]) -> Step:
    """From the first member to the last."""
    return sum((axis.size - 1) * axis.src for axis in axes), sum((axis.size - 1) * axis.dst for axis in axes)


def _advance(step: Step | None, taken: Step) -> Progress:
    return (0, taken) if step in (None, taken) else (1, None)


@cache
def _walk(axes: tuple[Axis, ...], step: Step | None) -> Progress:
    """Pass from the first member over these axes to the last."""
    if not axes:
        return 0, step
    axis, inner = axes[0], axes[1:]
    src, dst = _span(inner)
    carry = axis.src - src, axis.dst - dst
    runs, step = _walk(inner, step)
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
        inside, step = _walk(inner, step)
        runs += started + inside
        rows -= 1
    return runs, step
