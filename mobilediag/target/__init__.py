"""What a model is judged for: the backend, the release, and the settings of the app and of the converter."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

from mobilediag.base.phrases import listed
from mobilediag.errors import MobilediagError
from mobilediag.target import releases
from mobilediag.target.converter import Conversion, conversion_notices, parse_conversion

ConverterArg = str | Sequence[str] | None
TargetOptions = dict[str, Any]  # those arguments of `parse_target` that were given


class Backend(NamedTuple):
    """An entry of `backends` in rules/releases/known.toml."""

    label: str
    api: str  # its name in MNN's Python API, and after MNN_FORWARD_ in C++
    forward_type: int  # the value of that constant
    half: Mapping[str, Sequence[str]]  # by release, the precisions at which it stores floats in half precision
    gpu_mode: int | None = None  # the flags that a GPU takes in place of a thread count
    aliases: Sequence[str] = ()
    platforms: Sequence[str] = ()  # whose phones have it
    to_buffers: str = "if it has such a mode"  # how an app makes it hold tensors in buffers, not in images


ALL_BACKENDS = {name: Backend(**facts) for name, facts in releases.table("known")["backends"].items()}
_ALIASES = {alias: name for name, backend in ALL_BACKENDS.items() for alias in backend.aliases}

# In each of these the default comes first.
BACKENDS = {name: backend.label for name, backend in ALL_BACKENDS.items()}
PRECISIONS = ("normal", "high", "low")
MEMORY_MODES = ("normal", "low")


@dataclass(frozen=True)
class Target:
    """Where and how the app runs the model."""

    backend: str = next(iter(BACKENDS))
    mnn: str = field(default_factory=releases.newest)
    pinned: bool = True  # False when the user named no release, so the app may link any
    precision: str = PRECISIONS[0]
    memory: str = MEMORY_MODES[0]
    converter: tuple[str, ...] = ()  # MNN's own options, a word each

    @property
    def label(self) -> str:
        return ALL_BACKENDS[self.backend].label

    @property
    def conversion(self) -> Conversion:
        return parse_conversion(self.converter)

    @property
    def changed_modes(self) -> dict[str, str]:
        """The precision, memory mode and converter options as their options take them, but for the defaults."""
        modes = {"precision": self.precision, "memory": self.memory, "converter": shlex.join(self.converter)}
        return {name: text for name, text in modes.items() if getattr(self, name) != getattr(Target, name)}

    @property
    def judged_releases(self) -> tuple[str, ...]:
        return (self.mnn,) if self.pinned else releases.known()

    @property
    def stores_half(self) -> bool:
        return self.precision in releases.at(ALL_BACKENDS[self.backend].half, self.mnn)

    def on_release(self, release: str) -> "Target":
        return self if release == self.mnn else _on_release(self, release)


@cache
def _on_release(target: Target, release: str) -> Target:
    return replace(target, mnn=release)


def parse_target(
    backend: str | None = None,
    mnn: str | None = None,
    precision: str | None = None,
    memory: str | None = None,
    converter: ConverterArg = None,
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
    return target, ([notice] if notice else []) + conversion_notices(target.converter)


def modes_text(modes: Mapping[str, str]) -> str:
    """`, precision high, converter --fp16`, to follow a backend and a release."""
    return "".join(f", {name} {text}" for name, text in modes.items())


def _choice(typed: str | None, choices: Sequence[str], what: str, aliases: Mapping[str, str] = {}) -> str:
    name = choices[0] if typed is None else typed.strip().lower().replace("_", "-")
    if (name := aliases.get(name, name)) not in choices:
        raise MobilediagError(f"unknown {what} {typed!r}; the {what}s are {listed(choices, len(choices))}")
    return name


def _words(options: ConverterArg) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(options) if isinstance(options, str) else options or ())
    except ValueError as error:
        raise MobilediagError(f"cannot read the converter's options {options!r}: {str(error).lower()}") from None
