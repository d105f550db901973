"""Moves what an ignore or the baseline accepts out of the findings, place by place, and gives the verdict."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Literal, NamedTuple

from mobilediag.base.grouping import grouped_by
from mobilediag.base.phrases import listed
from mobilediag.base.rule_pages import all_rules
from mobilediag.checks.support.unanalysed_ops import without_repeats
from mobilediag.gate.config import Ignore
from mobilediag.results import SEVERITIES, Change, FailOn, Finding, ModelResult, Place, Suggestion


class Acceptance(NamedTuple):
    by: Literal["", "baseline", "ignore"] = ""  # empty where nothing accepts the place
    reason: str = ""


class Ignores:
    """The configuration's ignores, and which of their node patterns have matched so far."""

    def __init__(self, ignores: Sequence[Ignore]) -> None:
        self._ignores = ignores
        self._tried: set[Ignore] = set()
        self._matched: set[tuple[Ignore, str]] = set()

    def in_force(self, result: ModelResult) -> list[Ignore]:
        ignores = [
            ignore
            for ignore in self._ignores
            if all(getattr(result.target, name) == value for name, value in ignore.target.items())
            and (not ignore.models or any(pattern.covers(result.path) for pattern in ignore.models))
        ]
        self._tried.update(ignores)
        return ignores

    def matches(self, ignore: Ignore, finding: Finding, place: Place | None) -> bool:
        if ignore.rule != finding.rule or ignore.kind not in ("", finding.kind):
            return False
        names = (place.node, place.module or place.node) if place else ("",)
        hits = [pattern for pattern in ignore.nodes or ["*"] if any(_fits(name, pattern) for name in names)]
        self._matched.update((ignore, pattern) for pattern in hits)
        return bool(hits)

    def unused(self) -> Iterator[str]:
        """An ignore for models or targets that were not scanned this time may still be needed."""
        for ignore in self._ignores:
            name = ignore.kind or ignore.rule
            if missing := [pattern.text for pattern in ignore.models if not pattern.matches]:
                yield f"The ignore of {name} matched nothing: no file is {listed(missing)}."
            idle = [pattern for pattern in ignore.nodes or ["*"] if (ignore, pattern) not in self._matched]
            if idle and ignore in self._tried:
                where = f" at {listed(idle)}" if ignore.nodes else ""
                yield f"The ignore of {name}{where} matched nothing in this scan (its reason: {ignore.reason})."


def _fits(name: str, pattern: str) -> bool:
    # Only `*` is special, since node names hold brackets.
    return fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]"))


def judge(result: ModelResult, ignores: Ignores, refused: Mapping[int, Change] | None, fail_on: FailOn) -> None:
    """`refused` is what `baseline.compare` returned, or None without a baseline."""
    in_force = ignores.in_force(result)

    def acceptance(finding: Finding, place: Place | None) -> Acceptance:
        change = refused.get(id(place or finding)) if refused else None
        remark = "" if not change else "new" if change.kind == "new" else f"grew {change.detail}"
        for ignore in [ignore for ignore in in_force if ignores.matches(ignore, finding, place)]:
            if place and ignore.up_to is not None and place.count > ignore.up_to:
                remark = f"grew past the {ignore.up_to:,} that its ignore allows"
            elif not change or change.kind == "new":
                return Acceptance("ignore", ignore.reason)
        if refused is not None and not change and all_rules()[finding.rule].acceptable:
            return Acceptance("baseline")
        if place:
            place.change = remark
        return Acceptance()

    parts = []
    for finding in result.findings:
        groups = grouped_by(partial(acceptance, finding), finding.places) or {acceptance(finding, None): []}
        parts += [_part(finding, places, accepted) for accepted, places in groups.items()]
    result.findings = without_repeats([part for part in parts if not part.accepted_by])
    result.accepted = [part for part in parts if part.accepted_by]
    failing = () if fail_on == "never" else SEVERITIES[: SEVERITIES.index(fail_on) + 1]
    result.verdict = "fail" if any(finding.severity in failing for finding in result.findings) else "pass"
    result.fail_on = fail_on


def _part(finding: Finding, places: list[Place], acceptance: Acceptance) -> Finding:
    part = replace(finding, places=places, accepted_by=acceptance.by, reason=acceptance.reason)
    if places and (worst := finding.places[0]).inputs != places[0].inputs:
        # A finding's details are those of its worst place, which is now in another part.
        part.cost = finding.cost and f"At {worst.node}, the worst of its kind: {finding.cost}"
        part.growth, part.suggestion = [], finding.suggestion and Suggestion(finding.suggestion.summary)
    return part
