"""MNN's releases and the tables of what differs between them. No other module compares versions."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from functools import cache, reduce
from itertools import groupby
from operator import getitem
from typing import Any, TypeVar

from mobilediag.base.files import RULES
from mobilediag.errors import MobilediagError

T = TypeVar("T")


@cache
def table(name: str) -> dict[str, Any]:
    """The contents of `rules/releases/<name>.toml`."""
    return tomllib.loads((RULES / "releases" / f"{name}.toml").read_text(encoding="utf-8"))


@cache
def known() -> tuple[str, ...]:
    return tuple(table("known")["releases"])


def newest() -> str:
    return known()[-1]


@cache
def _numbers(release: str) -> tuple[int, ...]:
    return tuple(map(int, release.split(".")))


def at(history: Mapping[str, T], release: str) -> T:
    """Look up a behaviour given as `{first release: value, ...}`."""
    return history[_in_force(tuple(history), release)]


@cache
def _in_force(starts: tuple[str, ...], release: str) -> str:
    return max((start for start in starts if _numbers(start) <= _numbers(release)), key=_numbers)


@cache
def members_at(release: str, name: str, *keys: str) -> frozenset[str]:
    """Look up a set that the table `name` gives, under these keys, as `{release: ["Added", "-Removed"], ...}`."""
    position = known().index(release)
    members = members_at(known()[position - 1], name, *keys) if position else frozenset()
    changes = reduce(getitem, keys, table(name)).get(release, ())
    removed = {change[1:] for change in changes if change.startswith("-")}
    assert removed <= members, f"{name}.toml removes a member that {keys} doesn't have"
    return members.difference(removed).union(change for change in changes if not change.startswith("-"))


@cache
def between(since: str = "", until: str = "") -> tuple[str, ...]:
    """The known releases from `since` up to, but without, `until`. An empty bound is open."""
    return known()[known().index(since) if since else None : known().index(until) if until else None]


@cache
def limit(name: str, release: str) -> Any:
    """One entry of limits.toml, as it stands in a release."""
    value = at(table("limits")[name], release)
    return members_at(release, "limits", name) if isinstance(value, list) else value


def behaviours(name: str, release: str) -> dict[str, Any]:
    """Every behaviour of a table of histories, as it stands in one release."""
    return {key: at(history, release) for key, history in table(name).items()}


def resolve(typed: str) -> tuple[str, str | None]:
    """The known release that stands for what the user typed, and a notice if it is not that very one."""
    match = re.fullmatch(r"(?:mnn[ _-]?)?v?(\d{1,4}\.\d{1,4})(\.\d{1,4})?", typed.strip(), re.IGNORECASE | re.ASCII)
    if not match:
        raise MobilediagError(f"{typed!r} is not an MNN release; write it like {newest()}")
    series = [release for release in known() if _numbers(release)[:2] == _numbers(match[1])]
    if series and not match[2]:
        return series[-1], f"MNN {match[1]} is judged as {series[-1]}, the last known release of that series."
    asked = match[1] + (match[2] or ".0")
    if _numbers(asked) < _numbers(known()[0]):
        raise MobilediagError(f"MNN {asked} is older than {known()[0]}, the oldest release that mobilediag models")
    nearest = at({release: release for release in known()}, asked)
    if _numbers(nearest) == _numbers(asked):
        return nearest, None
    if nearest == newest():
        return nearest, f"MNN {asked} is newer than any known release, so it is judged as {nearest}."
    return nearest, f"MNN {asked} is not a known release, so it is judged as {nearest}."


def describe(releases: Iterable[str]) -> str:
    """`2.8.2 and 2.8.3`, `2.8.2 to 3.3.0`, or several such runs."""
    chosen = set(releases)
    runs = [list(run) for inside, run in groupby(known(), key=chosen.__contains__) if inside]
    return ", ".join(" and ".join(run) if len(run) < 3 else f"{run[0]} to {run[-1]}" for run in runs)
