"""One model on one target, as part of a run over many: it gives a result whatever is wrong with the file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from mobilediag.api.loading import analyse, collector_paused, read_model
from mobilediag.api.scan import scan
from mobilediag.checks.matrix import cost_matrix
from mobilediag.errors import MobilediagError
from mobilediag.progress import Progress, silent
from mobilediag.results import ModelResult
from mobilediag.sizes import Sizes, resized
from mobilediag.target import parse_target

MatrixArg = bool | Literal["if-quick"]
QUICK_MATRIX_NODES = 10_000  # the matrix lowers a model for every release, which takes about ten scans
SizeName = tuple[str, str]  # "--shape" or "--dim", and the name of the input or axis


class Layer(NamedTuple):
    """The sizes from one source: the options, or a table of the configuration."""

    sizes: Sizes
    shared: bool  # meant for several models, so this one need not have every name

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
    matrix: MatrixArg
    options: Mapping[str, Any]  # further arguments of `scan`
    problem: str = ""  # why there is no file to scan

    def failure(self, cause: str) -> Outcome:
        target, notices = parse_target(self.backend, self.mnn)
        return Outcome(ModelResult(self.path, "error", target, error=cause, notices=notices))

    def run(self, progress: Progress = silent) -> Outcome:
        try:
            return self.failure(self.problem) if self.problem else self._scan(progress)
        except MobilediagError as error:
            return self.failure(error.cause if error.path == self.path else str(error))
        except Exception as error:
            return self.failure(f"mobilediag has a fault that this file brings out: {type(error).__name__}: {error}")

    def _scan(self, progress: Progress) -> Outcome:
        shapes = {name: shape for layer in self.layers for name, shape in layer.sizes.shapes.items()}
        dims = {name: size for layer in self.layers for name, size in layer.sizes.dims.items()}
        source = {name: index for index, layer in enumerate(self.layers) for name in layer.names}
        latest_shape = max((source["--shape", name] for name in shapes), default=0)
        lacking: set[SizeName] = set()
        # Sizes are bound before a graph is read, so a refused name costs little.
        while True:
            try:
                return Outcome(self._scan_at(Sizes(shapes, dims), progress), frozenset(lacking))
            except MobilediagError as error:
                absent = next((name for name in source if error.cause.startswith(_refusal(*name))), None)
                clash = next((name for name in dims if error.cause.startswith(f"--shape gives {name} the size")), None)
                if absent and self.layers[source.pop(absent)].shared:
                    (shapes if absent[0] == "--shape" else dims).pop(absent[1])
                    lacking.add(absent)
                elif clash and (layer := source.pop(("--dim", clash), latest_shape)) != latest_shape:
                    if layer < latest_shape:
                        del dims[clash]
                    else:
                        shapes = self._with_axis(shapes, clash, dims[clash])
                else:
                    raise

    def _scan_at(self, sizes: Sizes, progress: Progress) -> ModelResult:
        arguments = {
            "backend": self.backend,
            "mnn": self.mnn,
            "shapes": sizes.shapes,
            "dims": sizes.dims,
            **self.options,
        }
        # A scan that runs the model is slow already, and its matrix must show what the run settled.
        deferred = self.matrix == "if-quick" and not self.options["measure"] and self.options["inputs"] is None
        result = scan(self.path, matrix=bool(self.matrix) and not deferred, progress=progress, **arguments)
        if deferred and result.totals.nodes <= QUICK_MATRIX_NODES:
            progress("costing every backend and release")
            with collector_paused():
                result.matrix = cost_matrix(analyse(self.path, result.target, sizes, self.options["thresholds"]))
        return result

    def _with_axis(self, shapes: dict[str, tuple[int, ...]], name: str, size: int) -> dict[str, tuple[int, ...]]:
        axis = next(axis for axis in read_model(self.path, Sizes(shapes)).free_axes if axis.name == name)
        return dict(resized(shapes, axis, size).shapes)


def _refusal(option: str, name: str) -> str:
    """How `sizes.bind` starts to say that a model lacks a name."""
    return f"{option} names {name!r}," if name else "--shape needs an input's name"
