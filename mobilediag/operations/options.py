"""Options and the project's configuration, resolved into models with their targets, sizes and thresholds."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from mobilediag.analysis import Thresholds
from mobilediag.base.files import PathArg
from mobilediag.base.phrases import listed
from mobilediag.base.rule_pages import find_rule
from mobilediag.errors import MobilediagError
from mobilediag.gate.config import Config, Settings
from mobilediag.gate.config_search import load_config
from mobilediag.ir.sizes import DimsArg, ShapesArg, SizeError, Sizes, parse_sizes, resized
from mobilediag.operations.loading import Observed, read_model, sized_by
from mobilediag.operations.model_files import find_models
from mobilediag.target import ConverterArg, Target, TargetOptions, parse_target

T = TypeVar("T")
SizeName = tuple[str, str]  # "--shape" or "--dim", and the name of the input or axis


class SizeSource(NamedTuple):
    """The sizes from the options, or from one table of the configuration."""

    sizes: Sizes
    shared: bool  # meant for several models, so this one need not have every name

    @property
    def names(self) -> list[SizeName]:
        return [*(("--shape", name) for name in self.sizes.shapes), *(("--dim", name) for name in self.sizes.dims)]


class ModelOptions(NamedTuple):
    """All that was asked for one model."""

    path: str
    targets: dict[Target, list[str]]  # each with the notices about how it was taken
    size_sources: Sequence[SizeSource]  # a later one overrides an earlier; the last is the command's own
    thresholds: Thresholds
    problem: str = ""  # why there is no file at `path`
    inputs: str | None = None  # the configured file, unless the command gives sizes of its own

    def at_inputs(self, given: Observed, read: Callable[[Sizes], T]) -> tuple[T, frozenset[SizeName]]:
        """`at_sizes`, where the shapes of real inputs override the configuration's."""
        *configured, own = self.size_sources
        if not given:
            return self.at_sizes(read)
        arrays = SizeSource(Sizes({name: array.shape for name, array in given.items()}), shared=False)
        with sized_by(given, own.sizes):
            return self._replace(size_sources=[*configured, arrays, own]).at_sizes(read)

    def at_sizes(self, read: Callable[[Sizes], T]) -> tuple[T, frozenset[SizeName]]:
        """What `read` gives at the sizes of all sources together, and the shared names that the model doesn't have."""
        sources = self.size_sources
        shapes = {name: shape for source in sources for name, shape in source.sizes.shapes.items()}
        dims = {name: size for source in sources for name, size in source.sizes.dims.items()}
        priorities = {name: index for index, source in enumerate(sources) for name in source.names}
        latest_shape = max((priorities["--shape", name] for name in shapes), default=0)
        lacking: set[SizeName] = set()
        # Sizes are bound before a graph is read, so a refused name costs little.
        while True:
            try:
                return read(Sizes(shapes, dims)), frozenset(lacking)
            except SizeError as error:
                name, priority = error.name, priorities.pop((error.option, error.name), None)
                if priority is None:
                    raise
                if error.kind == "absent" and sources[priority].shared:
                    (shapes if error.option == "--shape" else dims).pop(name)
                    lacking.add((error.option, name))
                elif error.kind == "clash" and priority < latest_shape:
                    del dims[name]
                elif error.kind == "clash" and priority > latest_shape:
                    axis = next(axis for axis in read_model(self.path, Sizes(shapes)).free_axes if axis.name == name)
                    shapes = dict(resized(shapes, {axis: dims[name]}).shapes)
                else:
                    raise


class Options(NamedTuple):
    """A command's own options, which override those of `project`."""

    project: Config
    sizes: Sizes
    thresholds: Thresholds
    target: TargetOptions
    default_backend: str | None = None  # for a target that names none, in place of the usual one

    def for_models(self, paths: PathArg | Iterable[PathArg], command: str = "scan") -> list[ModelOptions]:
        """Of files, folders and patterns; without any, of the models that the configuration names."""
        named = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        models = find_models(named or self._configured_models(command))
        return [self.for_model(path, problem, shared=len(models) > 1) for path, problem in models.items()]

    def for_model(self, path: str, problem: str = "", shared: bool = False) -> ModelOptions:
        settings = self.project.settings_for(path)
        sources = [SizeSource(each.sizes, not (each.models and each.models.names_one_file)) for each in settings]
        thresholds: dict[str, dict[str, int]] = {}
        for by_rule in (*(each.thresholds for each in settings), self.thresholds):
            for rule, values in by_rule.items():
                thresholds.setdefault(rule, {}).update(values)
        targets = dict(parse_target(**target) for target in self._targets(settings))
        inputs = next((each.inputs for each in reversed(settings) if each.inputs), None)
        if inputs and (self.sizes.shapes or self.sizes.dims):
            notice = f"The configured inputs, {inputs}, are not used, since --shape or --dim gives the sizes."
            targets, inputs = {target: [*notices, notice] for target, notices in targets.items()}, None
        return ModelOptions(path, targets, [*sources, SizeSource(self.sizes, shared)], thresholds, problem, inputs)

    @contextmanager
    def configured_sizes_named(self) -> Iterator[None]:
        """An error about a size that nobody typed names the configuration, not an option."""
        try:
            yield
        except SizeError as error:
            if error.name in (*self.sizes.shapes, *self.sizes.dims) or not self.project.path:
                raise
            raise MobilediagError(f"{self.project.path} {error.problem}", error.path) from None

    def _targets(self, settings: Sequence[Settings]) -> list[TargetOptions]:
        targets: list[TargetOptions] = [{}]
        modes: TargetOptions = {}
        for each in settings:
            modes = modes | each.modes
            targets = [modes | own for own in each.targets] or [target | each.modes for target in targets]
        if "backend" in self.target:  # a backend keeps what it is configured with
            backend = parse_target(**self.target)[0].backend
            targets = [target for target in targets if parse_target(**target)[0].backend == backend] or targets
        return [{"backend": self.default_backend} | target | self.target for target in targets]

    def _configured_models(self, command: str) -> list[str]:
        if not (patterns := self.project.model_patterns):
            raise MobilediagError(f"name a model or a folder to {command}, as in `mobilediag {command} model.onnx`")
        folder = os.path.dirname(self.project.path)
        return [path for pattern in patterns for path in pattern.matches or [os.path.join(folder, pattern.text)]]


def parse_options(
    config: PathArg | bool, shapes: ShapesArg, dims: DimsArg, thresholds: Thresholds | None, **target: ConverterArg
) -> Options:
    """`target` holds the arguments of `parse_target`, with None for those that were not given."""
    given = {name: value for name, value in target.items() if value is not None}
    return Options(load_config(config), parse_sizes(shapes, dims), _checked(thresholds or {}), given)


def unused_sizes(read: Sequence[tuple[ModelOptions, frozenset[SizeName] | None]], project: Config) -> Iterator[str]:
    """`read` has each model with the names that it lacks, or with None if it could not be read.

    A name that no model has is a typing mistake, unless it is for a model that was not read.
    """
    offered: dict[SizeName, bool] = {}
    for model, lacking in read:
        if lacking is not None:
            for key in (key for source in model.size_sources for key in source.names):
                offered[key] = offered.get(key, False) or key not in lacking
    for option, name in (key for key, used in offered.items() if not used):
        typed = (option, name) in read[0][0].size_sources[-1].names
        if typed and all(lacking is not None for _, lacking in read):
            problem = f"names {name!r}, which none of the models has" if name else "needs an input's name"
            raise MobilediagError(f"{option} {problem}")
        kind = "an input" if option == "--shape" else "a free axis"
        yield f"No scanned model has {kind} named {name!r}, which {option if typed else project.path} gives a size."


def _checked(thresholds: Thresholds) -> Thresholds:
    by_rule = {find_rule(rule).name: values for rule, values in thresholds.items()}
    for rule, values in by_rule.items():
        known = list(find_rule(rule).thresholds)
        for name, value in values.items():
            if name not in known:
                raise MobilediagError(f"{rule} has no threshold {name!r}; it has {listed(known) or 'none'}")
            if not isinstance(value, int) or value < 1:
                raise MobilediagError(f"the threshold {name} of {rule} must be a whole number from 1")
    return by_rule
