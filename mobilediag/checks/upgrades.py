"""Which releases a problem of the target reaches, and whether a newer one is rid of it."""

from collections.abc import Callable
from functools import cache
from itertools import takewhile
from typing import Any

from mobilediag.target import Target, releases
from mobilediag.target.releases import members_at


@cache
def limit(name: str, release: str) -> Any:
    """One entry of rules/releases/limits.toml, as it stands in a release."""
    history = releases.table("limits")[name]
    value = releases.at(history, release)
    return members_at(history, release) if isinstance(value, list) else value


def reach(target: Target, hits: Callable[[str], bool]) -> tuple[tuple[str, ...], str]:
    """The judged releases that are hit, and the release from which none is any more; empty if the newest still is."""
    spared = list(takewhile(lambda release: release != target.mnn and not hits(release), reversed(releases.known())))
    return tuple(filter(hits, target.judged_releases)), spared[-1] if spared else ""
