"""The baseline as it is stored: the accepted places of each model on each target. docs/ci.md describes the format."""

import json
import os
import posixpath
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from mobilediag.base.files import locked, write_text
from mobilediag.base.phrases import shape_text
from mobilediag.base.rule_pages import all_rules
from mobilediag.errors import MobilediagError
from mobilediag.gate.stored import chosen, keyed, read_stored, typed
from mobilediag.results import SEVERITIES, Finding, ModelResult, Place
from mobilediag.target import modes_text

VERSION = 2  # version 1 is the same without `kind`, `operands` and an entry's modes
_MARK = "mobilediag-baseline"


@dataclass(frozen=True, order=True)
class Record:
    """One place of one finding. The fields are in the order that the file is sorted by: the name is late."""

    rule: str = ""
    kind: str = ""  # without one, the record accepts a fault of any kind
    module: str = ""
    op: str = ""
    between: str = ""
    shapes: str = ""
    operands: str = ""
    node: str = ""
    message: str = ""  # for a finding that blames no node
    severity: str = ""
    count: int = 0
    launches: int = 0
    releases: str = ""  # those it hits, unless that is all that were judged


class EntryKey(NamedTuple):
    path: str  # relative to the baseline, or to `~`, with forward slashes
    backend: str
    mnn: str  # "any" where none was named
    # The target's modes, each empty and left out of the file where it is the default.
    precision: str = ""
    memory: str = ""
    converter: str = ""

    @property
    def target_text(self) -> str:
        modes = _filled({name: getattr(self, name) for name in self._field_defaults})
        return f"{self.backend} with MNN {self.mnn}{modes_text(modes)}"


class Entry(NamedTuple):
    inputs: dict[str, str]
    regions: int
    launches: int
    accepted: list[Record]
    flops: int | None = None  # a file of version 1 has neither this nor the next
    session_bytes: int | None = None


@dataclass
class Baseline:
    path: str
    entries: dict[EntryKey, Entry] = field(default_factory=dict)

    def file_of(self, name: str) -> str:
        """Where the model of an entry is, if it still exists."""
        home = os.path.expanduser(name) if name.startswith("~/") else name
        return os.path.join(os.path.dirname(self.path), home)

    def key_of(self, result: ModelResult) -> EntryKey:
        """The key that this model's entry has, on whichever system it was written, or else the one it would get."""
        target, names = result.target, self._names(result.path)
        mnn = target.mnn if target.pinned else "any"
        keys = [EntryKey(name, target.backend, mnn, **target.changed_modes) for name in names]
        if stored := next((key for key in keys if key in self.entries), None):
            return stored
        for key in self.entries:
            if key[1:] == keys[0][1:] and _folded(key.path) == _folded(names[0]):
                file = self.file_of(key.path)
                if not os.path.exists(file) or (os.path.exists(result.path) and os.path.samefile(file, result.path)):
                    return key
        return keys[0]

    def _names(self, model: str) -> list[str]:
        """The ways to write a model's path, first the one that says least about this machine."""
        # The file itself may be a link into a cache, whose name changes with its contents. So may its folder.
        folder, name = os.path.split(model)
        names = []
        for resolved in (os.path.realpath, os.path.abspath):
            with suppress(ValueError):  # Windows has no relative path to another drive
                names.append(os.path.relpath(Path(resolved(folder), name), resolved(os.path.dirname(self.path))))
        names = sorted(map(_portable, names), key=lambda name: name.split("/").count(".."))
        file, home = Path(os.path.abspath(model)), Path(os.path.expanduser("~"))
        # From a baseline outside the home folder, the way to a model inside it would spell out the user's name.
        enters_home = home in file.parents and home not in Path(os.path.abspath(self.path)).parents
        if enters_home and (not names or home.name in names[0].split("/")):
            names.insert(0, f"~/{file.relative_to(home).as_posix()}")
        return names or [file.as_posix()]

    def accept(self, results: Iterable[ModelResult]) -> None:
        """Replace the entries of these results. Those of other models and targets stay."""
        for result in results:
            if result.verdict != "error":
                self.entries.pop(key := self.key_of(result), None)
                accepted, totals = sorted(record for _, _, record in records(result)), result.totals
                memory = result.memory.session_bytes
                entry = Entry(inputs_of(result), totals.regions, totals.launches, accepted, totals.flops, memory)
                self.entries[key._replace(path=self._names(result.path)[0])] = entry

    def write(self) -> None:
        models = [
            _filled(key._asdict())
            | {name: value for name, value in entry._asdict().items() if value is not None and name != "accepted"}
            | {"accepted": [_filled(vars(each)) for each in entry.accepted]}
            for key, entry in sorted(self.entries.items())
        ]
        write_text(self.path, json.dumps({_MARK: VERSION, "models": models}, indent=2, ensure_ascii=False) + "\n")


def _portable(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


@cache
def _folded(path: str) -> str:
    """As Windows and macOS compare names."""
    return unicodedata.normalize("NFC", path).casefold()


def inputs_of(result: ModelResult) -> dict[str, str]:
    return {tensor.name: shape_text(tensor.shape) for tensor in result.inputs}


def records(result: ModelResult) -> Iterator[tuple[Finding, Place | None, Record]]:
    """All that a baseline can accept."""
    for finding in result.findings:
        if not all_rules()[finding.rule].acceptable:
            continue
        hit = "" if finding.releases == result.target.judged_releases else " ".join(finding.releases)
        if not finding.places:
            yield finding, None, Record(
                finding.rule, finding.kind, message=finding.message, severity=finding.severity, releases=hit
            )  # fmt: skip
        for place in finding.places:
            shapes = f"{' '.join(map(shape_text, place.inputs))} -> {shape_text(place.output)}".strip()
            yield finding, place, Record(
                finding.rule, finding.kind, place.module, place.op_type, place.between, shapes, place.operands,
                place.node, "", finding.severity, place.count, place.launches, hit,
            )  # fmt: skip


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def read_baseline(path: str) -> Baseline:
    if not os.path.lexists(path):
        raise MobilediagError("there is no such baseline; write it with --write-baseline", path)
    return read_stored(path, "baseline", json.loads, partial(_baseline, path))


def read_or_start_baseline(path: str) -> Baseline:
    return read_baseline(path) if os.path.exists(path) and os.path.getsize(path) else Baseline(path)


def accept_into(path: str, results: Iterable[ModelResult]) -> Baseline:
    """Store these results, beside whatever other runs have stored since this one began."""
    with locked(path):
        baseline = read_or_start_baseline(path)
        baseline.accept(results)
        baseline.write()
    return baseline


def _baseline(path: str, document: Any) -> Baseline:
    if not isinstance(document, dict) or _MARK not in document:
        raise MobilediagError("not a baseline that --write-baseline wrote")
    if not 1 <= (version := typed(document[_MARK], int, _MARK)) <= VERSION:
        raise MobilediagError(f"the baseline has version {version}, and this mobilediag reads versions 1 to {VERSION}")
    baseline, keys = Baseline(path), (*EntryKey._fields, *Entry._fields)
    optional = EntryKey._field_defaults | Entry._field_defaults
    for number, stored in enumerate(
        typed(keyed(document, (_MARK, "models"), "", ["models"])["models"], list, "models")
    ):
        where = f"model {number + 1}"
        model = keyed(stored, keys, where, required=[name for name in keys if name not in optional])
        key = EntryKey(*(typed(model.get(name, ""), str, f"{name} in {where}") for name in EntryKey._fields))
        key = key._replace(path=_portable(key.path))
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
            **{name: typed(model[name], int, f"{name} in {where}") for name in Entry._field_defaults if name in model},
        )
    return baseline


def _record(stored: object, where: str) -> Record:
    blank = vars(Record())
    fields = keyed(stored, blank, where, required=("rule", "severity"))
    chosen(fields["severity"], SEVERITIES, "severity", where)
    return Record(**{name: typed(value, type(blank[name]), f"{name} in {where}") for name, value in fields.items()})
