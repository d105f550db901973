"""A project's configuration, and where it is found."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path

from mobilediag.base.checkout import project_folders
from mobilediag.base.files import PathArg
from mobilediag.errors import MobilediagError
from mobilediag.ir.sizes import Sizes
from mobilediag.results import FailOn
from mobilediag.target import parse_target

MODEL_SUFFIXES = (".onnx", ".mnn")
TargetOptions = tuple[str, str | None]  # backend and release, as `scan` takes them


@dataclass(frozen=True)
class ModelPattern:
    """A file, a folder or a glob, relative to the configuration."""

    text: str
    matches: tuple[str, ...]

    @classmethod
    def expand(cls, text: str, folder: str) -> "ModelPattern":
        if os.path.exists(exact := os.path.normpath(os.path.join(folder, text))):
            return cls(text, (exact,))
        found = map(os.path.normpath, glob.glob(os.path.join(glob.escape(folder), text), recursive=True))
        return cls(text, tuple(sorted(p for p in found if p.lower().endswith(MODEL_SUFFIXES) or os.path.isdir(p))))

    @property
    def names_one_file(self) -> bool:
        return "*" not in self.text and len(self.matches) == 1 and os.path.isfile(self.matches[0])

    def covers(self, path: str) -> bool:
        model = Path(os.path.abspath(path))
        places = {os.path.realpath(place) for place in (model, *model.parents)}
        return not self._real_matches.isdisjoint(places)

    @cached_property
    def _real_matches(self) -> set[str]:
        return set(map(os.path.realpath, self.matches))


@dataclass(frozen=True)
class Settings:
    """What can be set for all models and for some."""

    sizes: Sizes = field(default_factory=Sizes)
    thresholds: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # budgets are those of `budget`
    targets: tuple[TargetOptions, ...] = ()
    models: ModelPattern | None = None  # None for all


@dataclass(frozen=True, eq=False)
class Ignore:
    rule: str
    reason: str
    nodes: tuple[str, ...] = ()  # empty for all, as the next three
    models: tuple[ModelPattern, ...] = ()
    backend: str = ""
    mnn: str = ""
    up_to: int | None = None


@dataclass(frozen=True)
class Config:
    path: str = ""
    settings: tuple[Settings, ...] = ()  # a later one overrides an earlier
    ignores: tuple[Ignore, ...] = ()
    fail_on: FailOn = "error"
    baseline: str | None = None

    def settings_for(self, path: str) -> list[Settings]:
        return [settings for settings in self.settings if not settings.models or settings.models.covers(path)]


def last_targets(settings: Sequence[Settings]) -> list[TargetOptions]:
    return next((list(each.targets) for each in reversed(settings) if each.targets), [])


def chosen_targets(settings: Sequence[Settings], backend: str | None, mnn: str | None) -> list[TargetOptions]:
    """The configured targets as the options override them. A backend keeps the release that it is configured with."""
    targets = last_targets(settings) or [("metal", None)]
    if backend is not None:
        name = parse_target(backend)[0].backend
        targets = [target for target in targets if target[0] == name] or [(name, release) for _, release in targets]
    targets = [(name, release if mnn is None else mnn) for name, release in targets]
    return list({parse_target(*target)[0]: target for target in targets}.values())


def merged_thresholds(settings: Iterable[Settings]) -> dict[str, dict[str, int]]:
    merged: dict[str, dict[str, int]] = {}
    for rule, values in (item for each in settings for item in each.thresholds.items()):
        merged.setdefault(rule, {}).update(values)
    return merged


def resembles_our_name(word: str) -> bool:
    """True of `mobilediag`, and of slips such as `Mobile-Diag` and `mobildiag`."""
    return SequenceMatcher(None, re.sub(r"[\W_]", "", word.lower()), "mobilediag").ratio() >= 0.85


def load_config(config: PathArg | bool) -> Config:
    """The named file, the nearest one if True, or none if False."""
    paths = [os.fspath(config)] if not isinstance(config, bool) else _candidates() if config else []
    for path in paths:
        from mobilediag.gate.config_file import read_config

        if found := read_config(path):
            return found
        if config is not True:
            raise MobilediagError("has no [tool.mobilediag] table", path)
    return Config()


def _candidates() -> Iterator[str]:
    for folder in project_folders():
        own, shared = (os.path.relpath(folder / name) for name in ("mobilediag.toml", "pyproject.toml"))
        if os.path.lexists(own):
            yield own
        # Another tool's settings are not ours to find fault with.
        elif os.path.isfile(shared) and os.access(shared, os.R_OK) and _mentions_us(shared):
            yield shared


def _mentions_us(path: str) -> bool:
    words = re.findall(r"\bm[\w-]{7,12}", Path(path).read_text(encoding="utf-8", errors="replace"), re.IGNORECASE)
    return any(map(resembles_our_name, set(words)))
