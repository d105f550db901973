"""Which releases a problem of the target reaches, and whether a newer one is rid of it."""

from collections.abc import Callable
from itertools import takewhile
from typing import NamedTuple

from mobilediag.target import Target, releases


class Reach(NamedTuple):
    releases: tuple[str, ...]  # the judged ones that are hit
    upgrade: str  # the release from which none is any more; empty if the newest still is


def reach(target: Target, hits: Callable[[str], bool]) -> Reach:
    spared = list(takewhile(lambda release: release != target.mnn and not hits(release), reversed(releases.known())))
    return Reach(tuple(filter(hits, target.judged_releases)), spared[-1] if spared else "")
