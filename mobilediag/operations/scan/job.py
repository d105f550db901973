"""One model on one target, as part of a run over many: it gives a result whatever is wrong with the file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from mobilediag.base.progress import Progress, silent
from mobilediag.errors import MobilediagError, faults_reported
from mobilediag.gate.config import Settings
from mobilediag.ir.sizes import SizeError, Sizes, resized
from mobilediag.operations.loading import read_model
from mobilediag.operations.scan import scan
from mobilediag.results import ModelResult
from mobilediag.target import parse_target

T = TypeVar("T")
SizeName = tuple[str, str]  # "--shape" or "--dim", and the name of the input or axis


class Layer(NamedTuple):
    """The sizes from one source: the options, or a table of the configuration."""

    sizes: Sizes
    shared: bool  # meant for several models, so this one need not have every name

    @classmethod
    def of(cls, settings: Settings) -> "Layer":
        return cls(settings.sizes, shared=not (settings.models and settings.models.names_one_file))

    @property
    def names(self) -> list[SizeName]:
        return [*(("--shape", name) for name in self.sizes.shapes), *(("--dim", name) for name in self.sizes.dims)]


class Outcome(NamedTuple):
    result: ModelResult
    lacking: frozenset[SizeName] = frozenset()  # the shared names that the model doesn't have


@dataclass(frozen=True)
class Job:
    path: str
    backend: str
    mnn: str | None
    layers: Sequence[Layer]  # a later one overrides an earlier
    options: Mapping[str, Any]  # further arguments of `scan`
    problem: str = ""  # why there is no file to scan

    def failure(self, cause: str) -> Outcome:
        target, notices = parse_target(self.backend, self.mnn)
        return Outcome(ModelResult(self.path, "error", target, error=cause, notices=notices))

    def run(self, progress: Progress = silent) -> Outcome:
        try:
            with faults_reported(self.path):
                return self.failure(self.problem) if self.problem else self._scan(progress)
        except MobilediagError as error:
            return self.failure(error.cause if error.path == self.path else str(error))

    def _scan(self, progress: Progress) -> Outcome:
        def scanned(sizes: Sizes) -> ModelResult:
            options = {"backend": self.backend, "mnn": self.mnn, "progress": progress, **self.options}
            return scan(self.path, shapes=sizes.shapes, dims=sizes.dims, **options)

        return Outcome(*with_layered_sizes(self.path, self.layers, scanned))


def with_layered_sizes(path: str, layers: Sequence[Layer], read: Callable[[Sizes], T]) -> tuple[T, frozenset[SizeName]]:
    """What `read` gives at the sizes of all layers together, and the shared names that the model doesn't have."""
    shapes = {name: shape for layer in layers for name, shape in layer.sizes.shapes.items()}
    dims = {name: size for layer in layers for name, size in layer.sizes.dims.items()}
    source = {name: index for index, layer in enumerate(layers) for name in layer.names}
    latest_shape = max((source["--shape", name] for name in shapes), default=0)
    lacking: set[SizeName] = set()
    # Sizes are bound before a graph is read, so a refused name costs little.
    while True:
        try:
            return read(Sizes(shapes, dims)), frozenset(lacking)
        except SizeError as error:
            name, layer = error.name, source.pop((error.option, error.name), None)
            if layer is None:
                raise
            if error.kind == "absent" and layers[layer].shared:
                (shapes if error.option == "--shape" else dims).pop(name)
                lacking.add((error.option, name))
            elif error.kind == "clash" and layer < latest_shape:
                del dims[name]
            elif error.kind == "clash" and layer > latest_shape:
                axis = next(axis for axis in read_model(path, Sizes(shapes)).free_axes if axis.name == name)
                shapes = dict(resized(shapes, axis, dims[name]).shapes)
            else:
                raise
