"""What a model is judged for: the backend, the release, and the settings of the app and of the converter."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mobilediag.base.phrases import listed
from mobilediag.errors import MobilediagError
from mobilediag.target import releases

_BACKEND_TABLE: Mapping[str, Mapping[str, Any]] = releases.table("known")["backends"]
_ALIASES = {alias: name for name, facts in _BACKEND_TABLE.items() for alias in facts.get("aliases", ())}

# In each of these the default comes first.
BACKENDS: dict[str, str] = {name: facts["label"] for name, facts in _BACKEND_TABLE.items()}
PRECISIONS = ("normal", "high", "low")
MEMORY_MODES = ("normal", "low")


@dataclass(frozen=True)
class Target:
    backend: str = next(iter(BACKENDS))
    mnn: str = field(default_factory=releases.newest)
    pinned: bool = True  # False when the user named no release, so the app may link any
    precision: str = PRECISIONS[0]
    memory: str = MEMORY_MODES[0]
    converter: tuple[str, ...] = ()  # MNN's own options, a word each

    @property
    def label(self) -> str:
        return BACKENDS[self.backend]

    @property
    def judged_releases(self) -> tuple[str, ...]:
        return (self.mnn,) if self.pinned else releases.known()

    @property
    def stores_half(self) -> bool:
        return self.precision in releases.at(_BACKEND_TABLE[self.backend]["half"], self.mnn)

    def on_release(self, release: str) -> "Target":
        return self if release == self.mnn else replace(self, mnn=release)


def parse_target(
    backend: str | None = None,
    mnn: str | None = None,
    precision: str | None = None,
    memory: str | None = None,
    converter: str | Iterable[str] | None = None,
) -> tuple[Target, list[str]]:
    """The target for options as typed, with any notices about how they were taken. None stands for the default."""
    release, notice = (releases.newest(), None) if mnn is None else releases.resolve(mnn)
    target = Target(
        _choice(backend, list(BACKENDS), "backend", _ALIASES),
        release,
        mnn is not None,
        _choice(precision, PRECISIONS, "precision"),
        _choice(memory, MEMORY_MODES, "memory mode"),
        _words(converter),
    )
    return target, [notice] if notice else []


def _choice(typed: str | None, choices: Sequence[str], what: str, aliases: Mapping[str, str] = {}) -> str:
    name = choices[0] if typed is None else typed.strip().lower().replace("_", "-")
    if (name := aliases.get(name, name)) not in choices:
        raise MobilediagError(f"unknown {what} {typed!r}; the {what}s are {listed(choices, len(choices))}")
    return name


def _words(options: str | Iterable[str] | None) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(options) if isinstance(options, str) else options or ())
    except ValueError as error:
        raise MobilediagError(f"cannot read the converter's options {options!r}: {str(error).lower()}") from None
