"""The baseline as it is stored: the accepted places of each model on each target. docs/ci.md describes the format."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mobilediag.errors import MobilediagError
from mobilediag.files import write_text
from mobilediag.gate.stored import chosen, keyed, read_stored, typed
from mobilediag.phrases import shape_text
from mobilediag.results import SEVERITIES, Finding, ModelResult, Place

VERSION = 1
_MARK = "mobilediag-baseline"


@dataclass(frozen=True, order=True)
class Record:
    """One place of one finding. The fields are in the order that the file is sorted by: the name is late."""

    rule: str = ""
    module: str = ""
    op: str = ""
    between: str = ""
    shapes: str = ""
    node: str = ""
    message: str = ""  # for a finding that blames no node
    severity: str = ""
    count: int = 0
    launches: int = 0
    releases: str = ""  # those it hits, unless that is all that were judged


class EntryKey(NamedTuple):
    path: str  # relative to the baseline, with forward slashes
    backend: str
    mnn: str  # "any" where none was named


class Entry(NamedTuple):
    inputs: dict[str, str]
    regions: int
    launches: int
    accepted: list[Record]


@dataclass
class Baseline:
    path: str
    entries: dict[EntryKey, Entry] = field(default_factory=dict)

    @property
    def folder(self) -> str:
        return os.path.realpath(os.path.dirname(self.path))

    def key_of(self, result: ModelResult) -> EntryKey:
        # The file itself may be a link into a cache, whose name changes with its contents.
        folder, name = os.path.split(result.path)
        path = Path(os.path.relpath(os.path.realpath(folder), self.folder), name).as_posix()
        return EntryKey(path, result.target.backend, result.target.mnn if result.target.pinned else "any")

    def accept(self, results: Iterable[ModelResult]) -> None:
        """Replace the entries of these results. Those of other models and targets stay."""
        for result in results:
            if result.verdict != "error":
                accepted = sorted(record for _, _, record in records(result))
                totals = result.totals
                self.entries[self.key_of(result)] = Entry(inputs_of(result), totals.regions, totals.launches, accepted)

    def write(self) -> None:
        models = [
            {**key._asdict(), **entry._asdict(), "accepted": list(map(_filled_fields, entry.accepted))}
            for key, entry in sorted(self.entries.items())
        ]
        write_text(self.path, json.dumps({_MARK: VERSION, "models": models}, indent=2, ensure_ascii=False) + "\n")


def inputs_of(result: ModelResult) -> dict[str, str]:
    return {tensor.name: shape_text(tensor.shape) for tensor in result.inputs}


def records(result: ModelResult) -> Iterator[tuple[Finding, Place | None, Record]]:
    """All that a baseline can accept. A budget is a limit of its own."""
    for finding in result.findings:
        hit = "" if finding.releases == result.target.judged_releases else " ".join(finding.releases)
        if finding.rule != "budget" and not finding.places:
            yield finding, None, Record(finding.rule, message=finding.message, severity=finding.severity, releases=hit)
        for place in finding.places:
            shapes = f"{' '.join(map(shape_text, place.inputs))} -> {shape_text(place.output)}".strip()
            yield finding, place, Record(
                finding.rule, place.module, place.op_type, place.between, shapes, place.node, "", finding.severity,
                place.count, place.launches, hit,
            )  # fmt: skip


def _filled_fields(record: Record) -> dict[str, object]:
    return {name: value for name, value in vars(record).items() if value}


def read_baseline(path: str) -> Baseline:
    if not os.path.lexists(path):
        raise MobilediagError("there is no such baseline; write it with --write-baseline", path)
    return read_stored(path, "baseline", json.loads, partial(_baseline, path))


def _baseline(path: str, document: Any) -> Baseline:
    if not isinstance(document, dict) or _MARK not in document:
        raise MobilediagError("not a baseline that --write-baseline wrote")
    if (version := typed(document[_MARK], int, _MARK)) != VERSION:
        raise MobilediagError(f"the baseline has version {version}, and this mobilediag reads version {VERSION}")
    baseline, keys = Baseline(path), (*EntryKey._fields, *Entry._fields)
    for number, stored in enumerate(
        typed(keyed(document, (_MARK, "models"), "", ["models"])["models"], list, "models")
    ):
        where = f"model {number + 1}"
        model = keyed(stored, keys, where, required=keys)
        key = EntryKey(*(typed(model[name], str, f"{name} in {where}") for name in EntryKey._fields))
        if key in baseline.entries:
            raise MobilediagError(f"{key.path} has two entries for one target")
        baseline.entries[key] = Entry(
            typed(model["inputs"], dict, f"inputs in {where}"),
            typed(model["regions"], int, f"regions in {where}"),
            typed(model["launches"], int, f"launches in {where}"),
            [
                _record(record, f"a place of {where}")
                for record in typed(model["accepted"], list, f"accepted in {where}")
            ],
        )
    return baseline


def _record(stored: object, where: str) -> Record:
    blank = vars(Record())
    fields = keyed(stored, blank, where, required=("rule", "severity"))
    chosen(fields["severity"], SEVERITIES, "severity", where)
    return Record(**{name: typed(value, type(blank[name]), f"{name} in {where}") for name, value in fields.items()})
