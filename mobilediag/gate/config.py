"""A project's configuration."""

import glob
import os
import re
from collections.abc import Mapping
from dataclasses import field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mobilediag.base import defaults
from mobilediag.base.records import record
from mobilediag.ir.sizes import Sizes
from mobilediag.results import FailOn
from mobilediag.target import TargetOptions

MODEL_SUFFIXES = (".onnx", ".mnn")


def resembles_our_name(word: str) -> bool:
    """True of `mobilediag`, and of typos such as `Mobile-Diag` and `mobildiag`."""
    from difflib import SequenceMatcher

    return SequenceMatcher(None, re.sub(r"[\W_]", "", word.lower()), "mobilediag").ratio() >= 0.85


@record(frozen=True)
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


@record(frozen=True)
class Settings:
    """What can be set for all models and for some."""

    sizes: Sizes = field(default_factory=Sizes)
    thresholds: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # by rule
    targets: tuple[TargetOptions, ...] = ()
    modes: TargetOptions = field(default_factory=dict)  # precision, memory and converter, for every target
    models: ModelPattern | None = None  # None for all
    inputs: str | None = None  # a .npz or .npy file, as for --inputs


@record(frozen=True, eq=False)
class Ignore:
    """Findings that the project accepts, and why."""

    rule: str
    reason: str
    kind: str = ""  # empty for all, as the next three
    nodes: tuple[str, ...] = ()
    models: tuple[ModelPattern, ...] = ()
    target: Mapping[str, object] = field(default_factory=dict)  # the fields that a Target must have
    up_to: int | None = None


class Config(NamedTuple):
    path: str = ""
    settings: tuple[Settings, ...] = ()  # a later one overrides an earlier
    ignores: tuple[Ignore, ...] = ()
    fail_on: FailOn = defaults.FAIL_ON
    baseline: str | None = None

    @property
    def model_patterns(self) -> list[ModelPattern]:
        return [settings.models for settings in self.settings if settings.models]

    def settings_for(self, path: str) -> list[Settings]:
        return [settings for settings in self.settings if not settings.models or settings.models.covers(path)]
