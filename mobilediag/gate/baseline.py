"""A result against the baseline: which places it holds, and which are new, grew, shrank or are gone."""

import os
import re
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter

from mobilediag import releases
from mobilediag.gate.baseline_file import Baseline, Entry, EntryKey, Record, inputs_of, records
from mobilediag.phrases import listed
from mobilediag.results import SEVERITIES, Change, Comparison, ModelResult

# The ways to know a place again, surest first. A re-export changes names, and a change of size changes shapes.
_LIKENESSES = [
    attrgetter("rule", "op", "message", *fields)
    for fields in (
        ("shapes", "count", "between", "module", "launches", "severity", "node"),
        ("shapes", "count", "between", "module", "launches", "severity"),
        ("shapes", "count", "between"),
        ("shapes", "count"),
        ("between", "module", "node"),
        ("between", "module"),
        ("between", "shapes"),
    )
]
_FEW_LAUNCHES = 100  # below this, a node's launches move with its neighbours' layouts and harm nothing
_KINDS = ("new", "grew", "shrank", "gone")


def compare(result: ModelResult, baseline: Baseline, scanned: Collection[str]) -> dict[int, Change]:
    """Set the result's comparison. Returns what the baseline doesn't accept, by the id of the place or bare finding.

    `scanned` holds the baseline's names for all the models of this run.
    """
    entry = _entry(result, baseline, scanned)
    comparison = Comparison(baseline.path, entry.regions if entry else None, entry.launches if entry else None)
    now = list(records(result))
    earlier, gone = _paired([record for _, _, record in now], entry.accepted if entry else [])
    refused = {}
    for index, (finding, place, record) in enumerate(now):
        size = f"{record.count:,} {finding.unit}" if record.count and finding.unit else record.severity
        if index not in earlier:
            change = Change("new", record.rule, record.node, size)
        elif worse := _worsening(earlier[index], record, finding.unit):
            change = Change("grew", record.rule, record.node, worse)
        elif better := _worsening(record, earlier[index], finding.unit, backwards=True):
            change = Change("shrank", record.rule, record.node, better)
        else:
            continue
        comparison.changes.append(change)
        if change.kind != "shrank":
            refused[id(place or finding)] = change
    for record in gone:
        size = f", at {record.count:,}" if record.count else ""
        comparison.changes.append(Change("gone", record.rule, record.node, f"was {_an(record.severity)}{size}"))
    comparison.changes.sort(key=lambda change: _KINDS.index(change.kind))
    result.comparison = comparison
    return refused


def _an(severity: str) -> str:
    return f"{'an' if severity == 'error' else 'a'} {severity}"


def _entry(result: ModelResult, baseline: Baseline, scanned: Collection[str]) -> Entry | None:
    key, inputs = baseline.key_of(result), inputs_of(result)
    if key not in baseline.entries:
        if others := [f"{other.backend} with MNN {other.mnn}" for other in baseline.entries if other.path == key.path]:
            result.notices.append(f"The baseline holds this model only for {listed(others)}, so it accepts nothing.")
            return None
        if not (former := _former_name(key, inputs, baseline, scanned)):
            result.notices.append(f"The baseline has no entry for {key.path}, so it accepts nothing.")
            return None
        result.notices.append(f"The baseline has no entry for {key.path}; that of {former.path} stands in for it.")
        key = former
    entry = baseline.entries[key]
    if list(entry.inputs.values()) != list(inputs.values()):
        shapes = listed([f"{name} {shape}" for name, shape in entry.inputs.items()])
        result.notices.append(f"The baseline was written for other inputs: {shapes}.")
    return entry


def _former_name(key: EntryKey, inputs: Iterable[str], baseline: Baseline, scanned: Collection[str]) -> EntryKey | None:
    """The one entry with these inputs whose file was renamed, or which is all that the baseline holds."""

    def unnumbered(names: Iterable[str]) -> list[str]:
        return [re.sub(r"\d+", "", name) for name in names]

    one_for_one = len(scanned) == len({other.path for other in baseline.entries}) == 1
    candidates = [
        other
        for other, entry in baseline.entries.items()
        if (other.backend, other.mnn) == (key.backend, key.mnn)
        and unnumbered(entry.inputs) == unnumbered(inputs)
        and other.path not in scanned
        and (one_for_one or not os.path.lexists(os.path.join(baseline.folder, other.path)))
    ]
    return candidates[0] if len(candidates) == 1 else None


def _paired(now: Sequence[Record], before: Sequence[Record]) -> tuple[dict[int, Record], list[Record]]:
    """The earlier record of each index of `now` that has one, and the earlier records left over. Each serves once."""
    waiting = sorted(range(len(now)), key=lambda index: _weight(now[index]))
    left, pairs = list(before), {}
    for likeness in _LIKENESSES:
        alike: dict[object, deque[Record]] = {}
        for record in sorted(left, key=_weight):
            alike.setdefault(likeness(record), deque()).append(record)
        for index in waiting:
            if queue := alike.get(likeness(now[index])):
                pairs[index] = queue.popleft()
        waiting = [index for index in waiting if index not in pairs]
        left = [record for queue in alike.values() for record in queue]
    return pairs, left


def _weight(record: Record) -> tuple[int, int, int]:
    return SEVERITIES.index(record.severity), -record.count, -record.launches


def _worsening(mild: Record, grave: Record, unit: str, backwards: bool = False) -> str:
    """How `grave` is worse than `mild`, if it is. `backwards` words it as the step from `grave` to `mild`."""
    old, new = (grave, mild) if backwards else (mild, grave)
    if grave.count > mild.count:
        return f"from {old.count:,} to {new.count:,} {unit}".rstrip()
    if SEVERITIES.index(grave.severity) < SEVERITIES.index(mild.severity):
        return f"from {_an(old.severity)} to {_an(new.severity)}"
    if grave.launches > max(mild.launches, _FEW_LAUNCHES - 1):
        return f"from {old.launches:,} to {new.launches:,} launches"
    more = set(grave.releases.split() or releases.known()) - set(mild.releases.split() or releases.known())
    if more and grave.severity == mild.severity:
        return f"{'off' if backwards else 'onto'} MNN {releases.describe(more)}"
    return ""
