"""Where in a repository a finding points: at the Python line that the exporter recorded, or else at the model."""

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mobilediag.gate.config import project_folders
from mobilediag.results import Finding, ModelResult, Place

_INSTALLED = re.compile(r"[/\\](site|dist)-packages[/\\]")


class Site(NamedTuple):
    file: str  # with forward slashes; relative to the repository where it lies inside
    line: int | None  # None for a model
    places: list[Place]


class Repository:
    def __init__(self) -> None:
        top = list(project_folders())[-1]
        self.root = top if (top / ".git").exists() else Path.cwd()
        self._find = cache(self._source_file)

    def relative(self, path: str) -> str:
        absolute = Path(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        return (absolute.relative_to(self.root) if absolute.is_relative_to(self.root) else absolute).as_posix()

    def sites(self, result: ModelResult, finding: Finding) -> Iterator[Site]:
        """Twelve layers from one line of code are one site."""
        model = self.relative(result.path), None
        groups: dict[tuple[str, int | None], list[Place]] = {} if finding.places else {model: []}
        for place in finding.places:
            source = place.source if place.source and not _INSTALLED.search(place.source.file) else None
            groups.setdefault((self._find(source.file), max(source.line, 1)) if source else model, []).append(place)
        return (Site(file, line, places) for (file, line), places in groups.items())

    def _source_file(self, recorded: str) -> str:
        """The export may come from another checkout, so take the longest end of the path that is a file here."""
        parts = recorded.replace("\\", "/").split("/")
        for start in range(len(parts)):
            tail = parts[start:]
            if tail[0] and ".." not in tail and os.path.isfile(self.root.joinpath(*tail)):
                return self.relative(str(self.root.joinpath(*tail)))
        return "/".join(parts)
