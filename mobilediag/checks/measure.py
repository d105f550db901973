"""What a rule counts, so that a rewrite can be judged by the rule's own yardstick."""

from collections.abc import Callable, Iterable, Set
from typing import NamedTuple

from mobilediag.analysis import Analysis
from mobilediag.results import Severity


class Measure(NamedTuple):
    """A rule's module declares one as `MEASURE`. Both functions look at the target's release alone."""

    largest: Callable[[Analysis, Set[str]], int]  # the highest count that any of these nodes causes
    severities: Callable[[Analysis], Iterable[Severity | None]] = lambda _: ()  # of each command that it counts
    # For a rule whose rewrites cost launches to save something else: how much of that the whole model takes.
    whole: Callable[[Analysis], int] | None = None
