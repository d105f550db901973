"""Where in a repository a finding points: at the Python line that the exporter recorded, or else at the model."""

from collections.abc import Iterator
from typing import NamedTuple

from mobilediag.base.checkout import Checkout
from mobilediag.results import Finding, ModelResult, Place


class Site(NamedTuple):
    file: str  # with forward slashes; relative to the repository where it lies inside
    line: int | None  # None for a model
    places: list[Place]


class Repository(Checkout):
    def sites(self, result: ModelResult, finding: Finding) -> Iterator[Site]:
        """Twelve layers from one line of code are one site."""
        model = self.relative(result.path), None
        groups: dict[tuple[str, int | None], list[Place]] = {} if finding.places else {model: []}
        for place in finding.places:
            source = place.source and (place.source.caller if place.source.installed else place.source)
            groups.setdefault((source.file, max(source.line, 1)) if source else model, []).append(place)
        return (Site(file, line, places) for (file, line), places in groups.items())
