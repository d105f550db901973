"""A result against the baseline: which places it holds, and which are new, grew, shrank or are gone."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mobilediag.base.phrases import listed
from mobilediag.base.rule_pages import all_rules
from mobilediag.gate.baseline_file import Baseline, Entry, EntryKey, Record, inputs_of, records
from mobilediag.gate.pairing import paired, unnumbered
from mobilediag.results import SEVERITIES, Change, Comparison, Finding, ModelResult, Place
from mobilediag.target import releases

_FEW_LAUNCHES = 100  # below this, a node's launches move with its neighbours' layouts and harm nothing
_REPEATERS = ("Tile", "Expand", "BroadcastTo")  # smaller operands make less work; of a Slice, nobody can say
_NUMBER = re.compile(r"\d+")
_KINDS = ("new", "grew", "shrank", "gone")


class PlaceChange(NamedTuple):
    change: Change
    record: Record  # the earlier one only for a place that is gone, which has neither of the rest
    finding: Finding | None = None
    place: Place | None = None


def compare(result: ModelResult, baseline: Baseline, renamed: Mapping[EntryKey, EntryKey]) -> dict[int, Change]:
    """Set the result's comparison. Returns what the baseline doesn't accept, by the id of the place or bare finding.

    `renamed` is from `renamings`, for all the models of this run.
    """
    entry = _entry(result, baseline, renamed)
    changes = changes_since(result, entry.accepted if entry else [])
    result.comparison = held = Comparison(baseline.path, None, None, [each.change for each in changes])
    if entry:
        held.regions, held.launches = entry.regions, entry.launches
        held.flops, held.session_bytes = entry.flops, entry.session_bytes
    return {id(each.place or each.finding): each.change for each in changes if each.change.kind in ("new", "grew")}


def changes_since(result: ModelResult, before: Sequence[Record]) -> list[PlaceChange]:
    """Those for the worse first."""
    now = list(records(result))
    earlier, gone = paired([record for _, _, record in now], before, result.modules)
    if any(now[index][2].operands and not record.operands for index, record in earlier.items()):
        result.notices.append("The baseline lacks the sizes of unanalysed ops. Write it again, to see when they grow.")
    changes = []
    for index, (finding, place, record) in enumerate(now):
        size = f"{record.count:,} {finding.unit}" if record.count and finding.unit else record.severity
        if index not in earlier:
            change = Change("new", record.rule, record.node, size)
        elif worse := _worsening(earlier[index], record, finding.unit) or _unmeasured_change(earlier[index], record):
            change = Change("grew", record.rule, record.node, worse)
        elif better := _worsening(record, earlier[index], finding.unit, backwards=True):
            change = Change("shrank", record.rule, record.node, better)
        else:
            continue
        changes.append(PlaceChange(change, record, finding, place))
    for record in gone:
        was = f"was {_an(record.severity)}" + (f", with a count of {record.count:,}" if record.count else "")
        changes.append(PlaceChange(Change("gone", record.rule, record.node, was), record))
    return sorted(changes, key=lambda each: _KINDS.index(each.change.kind))


def _an(severity: str) -> str:
    return f"{'an' if severity == 'error' else 'a'} {severity}"


def _entry(result: ModelResult, baseline: Baseline, renamed: Mapping[EntryKey, EntryKey]) -> Entry | None:
    key = baseline.key_of(result)
    if key not in baseline.entries:
        if others := [other.target_text for other in baseline.entries if other.path == key.path]:
            result.notices.append(f"The baseline holds this model only for {listed(others)}, so it accepts nothing.")
            return None
        if key not in renamed:
            result.notices.append(f"The baseline has no entry for {key.path}, so it accepts nothing.")
            return None
        result.notices.append(
            f"The baseline has no entry for {key.path}; that of {renamed[key].path} stands in for it."
        )
        key = renamed[key]
    entry = baseline.entries[key]
    if list(entry.inputs.values()) != list(inputs_of(result).values()):
        shapes = listed([f"{name} {shape}" for name, shape in entry.inputs.items()])
        result.notices.append(f"The baseline was written for other inputs: {shapes}.")
    return entry


def renamings(results: Sequence[ModelResult], baseline: Baseline) -> dict[EntryKey, EntryKey]:
    """The former key of each model that has no entry, where it alone can be the one whose file is gone."""
    keys = [baseline.key_of(result) for result in results]
    orphans = [key for key in baseline.entries.keys() - keys if not os.path.lexists(baseline.file_of(key.path))]
    former = {}
    for key, result in zip(keys, results, strict=True):
        if key not in baseline.entries:
            inputs = list(map(unnumbered, inputs_of(result)))
            alike = [
                old
                for old in orphans
                if old[1:] == key[1:] and list(map(unnumbered, baseline.entries[old].inputs)) == inputs
            ]
            # A folder of models that moved keeps their names.
            alike = [old for old in alike if os.path.basename(old.path) == os.path.basename(key.path)] or alike
            if len(alike) == 1:
                former[key] = alike[0]
    heirs = Counter(former.values())
    return {key: old for key, old in former.items() if heirs[old] == 1}


def _unmeasured_change(old: Record, new: Record) -> str:
    """How an op without a count changed. That may have raised its cost, unless it only got smaller."""
    if not all_rules()[new.rule].compares_operands:
        return ""
    if old.operands not in ("", new.operands) and not (new.op in _REPEATERS and _within(new.operands, old.operands)):
        return f"or changed, from {old.operands} to {new.operands or 'no constants'}"
    return "" if _within(new.shapes, old.shapes) else f"or changed, from ({old.shapes}) to ({new.shapes})"


def _within(new: str, old: str) -> bool:
    """Whether two texts differ only in numbers, none of which rose."""
    numbers = zip(_NUMBER.findall(new), _NUMBER.findall(old), strict=True)
    return _NUMBER.split(new) == _NUMBER.split(old) and all(float(now) <= float(before) for now, before in numbers)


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
