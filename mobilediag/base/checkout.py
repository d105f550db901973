"""The user's checkout, and paths as a report may show them: never with the folders of someone's machine."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

_INSTALLED = re.compile(r".*(?:^|[/\\])(?:site|dist)-packages[/\\]+", re.IGNORECASE)
_NOT_FROM_HERE = re.compile(r"[/~]|\w+:|(.*/)?\.\./")  # a root, a home, a drive or a URL, or a way out


def project_folders() -> Iterator[Path]:
    """The working folder and those above it, up to the root of the repository."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        yield folder
        if (folder / ".git").exists():
            return


def within_library(recorded: str) -> str:
    """`transformers/models/bert.py` for a file of an installed package, and "" for any other."""
    installed = _INSTALLED.match(recorded)
    return re.sub(r"\\+", "/", recorded[installed.end() :]) if installed else ""


class Checkout:
    """The repository around the working folder, or else that folder."""

    def __init__(self) -> None:
        self._sources: dict[str, str] = {}

    @cached_property
    def root(self) -> Path:
        top = list(project_folders())[-1]
        return top if (top / ".git").exists() else Path.cwd()

    @cached_property
    def _above_homes(self) -> bool:
        """From such a root, as `/` in a container, a relative path would still name the user."""
        return self.root == self.root.parent or self.root in Path(os.path.expanduser("~")).parents

    def relative(self, path: str) -> str:
        """A file that the user named: from the root if it lies inside, else as they gave it. With forward slashes."""
        folder, name = os.path.split(path)
        for place in (Path(os.path.realpath(folder), name), Path(os.path.abspath(path))):
            if place.is_relative_to(self.root):
                return place.relative_to(self.root).as_posix()
        return Path(path).as_posix()

    def source_file(self, recorded: str) -> str:
        """A file that an exporter recorded on any system: within its library or this checkout, or else its name."""
        if recorded not in self._sources:
            self._sources[recorded] = within_library(recorded) or self._own_file(re.sub(r"\\+", "/", recorded))
        return self._sources[recorded]

    def _own_file(self, recorded: str) -> str:
        parts = [part for part in recorded.split("/") if part not in ("", ".")]
        # The export may come from another checkout, so take the longest end of the path that is a file here.
        for start in range(0 if self._above_homes else len(parts)):
            tail = "/".join(parts[start:])
            if not _NOT_FROM_HERE.match(tail) and os.path.isfile(self.root / tail):
                return tail
        return "/".join(parts[-1:] if _NOT_FROM_HERE.match(recorded) else parts)
