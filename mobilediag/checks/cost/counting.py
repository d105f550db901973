"""What the rules that count share: severity from thresholds, growth with the free axes, and grouping."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from mobilediag.analysis import Analysis
from mobilediag.base.grouping import grouped_by
from mobilediag.results import SEVERITIES, Severity

T = TypeVar("T")
_MOST_AXES = 8  # each costs one more reading of the model


def severity_of(count: int, thresholds: Mapping[str, int]) -> Severity | None:
    return next((level for level in SEVERITIES if level in thresholds and count >= thresholds[level]), None)


def batches(items: Iterable[T], key: Callable[[T], object], weight: Callable[[T], int]) -> list[list[T]]:
    """Items with an equal key, the heaviest first."""
    return [sorted(group, key=lambda item: -weight(item)) for group in grouped_by(key, items).values()]


def up_to(counts: Sequence[int]) -> str:
    return f"{'up to ' if len(set(counts)) > 1 else ''}{max(counts):,}"


def growth(
    analysis: Analysis, count_in: Callable[[Analysis], int], text: Callable[[int], str] = "{:,}".format
) -> list[str]:
    """What becomes of a count when each free axis doubles."""
    lines = []
    now = count_in(analysis)
    for axis in analysis.model.free_axes[:_MOST_AXES]:
        size = max(axis.size * 2, 1)
        larger = analysis.with_size(axis, size)
        if larger is None:
            lines.append(f"unknown for {axis.name}: the model doesn't take {axis.name}={size} with the other sizes")
            continue
        then = count_in(larger)
        trend = {now: "doesn't grow", 2 * now: "grows in step", 4 * now: "grows quadratically"}.get(then)
        trend = trend or ("grows" if then > now else "shrinks")
        lines.append(f"{trend} with {axis.name}" + ("" if then == now else f": {text(then)} at {axis.name}={size}"))
    return lines
