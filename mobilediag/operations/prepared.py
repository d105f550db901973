"""A model made ready to run: its sizes settled, its weights present, and a value for every input."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from math import prod

import numpy as np

from mobilediag.analysis import Analysis
from mobilediag.base.files import PathArg
from mobilediag.base.phrases import listed
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.weights import missing_data_files
from mobilediag.formats.onnx.writer import save_with_weights
from mobilediag.ir.sizes import Sizes
from mobilediag.ir.source import SourceModel, Value
from mobilediag.operations.loading import read_model, sized_by
from mobilediag.results import TensorInfo
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import EngineError
from mobilediag.runtime.inputs import load_inputs, named_inputs, seeded_inputs
from mobilediag.runtime.mnn_weights import require_weights
from mobilediag.runtime.runs import Array, Feeds
from mobilediag.target import Target, releases

InputsArg = PathArg | Feeds | None

_ELEMENTS_AT_ONCE = 1 << 26
_MAKE_SEQUENCES = frozenset(
    {"SequenceEmpty", "SequenceConstruct", "SequenceInsert", "SequenceErase", "SequenceMap", "SplitToSequence"}
)
_READ_SEQUENCES = frozenset(
    {"SequenceAt", "SequenceLength", "SequenceInsert", "SequenceErase", "SequenceMap", "ConcatFromSequence"}
)


@dataclass
class PreparedModel:
    engine: Engine
    analysis: Analysis  # for the installed release
    file: str  # what the runtimes load: the user's file, or a copy with seeded weights
    feeds: dict[str, Array]
    notices: list[str]
    given: dict[str, Array]  # the user's own among the feeds

    @property
    def path(self) -> str:
        return self.analysis.model.path

    @property
    def source(self) -> SourceModel:
        assert self.analysis.source
        return self.analysis.source

    @property
    def inputs(self) -> list[TensorInfo]:
        return [TensorInfo(name, array.shape, array.dtype.name) for name, array in self.feeds.items()]

    def on(self, target: Target) -> "PreparedModel":
        """Analysed for that backend, but still for the release whose converter is installed."""
        return replace(self, analysis=self.analysis.on(replace(target, mnn=self.analysis.target.mnn, pinned=True)))

    def reference(self, feeds: Feeds, names: Iterable[str] = ()) -> dict[str, Array]:
        """The outputs and the named inner tensors, from onnxruntime as the file defines them."""
        inner = [name for name in names if name not in feeds]
        return {**feeds, **self.engine.run_onnx(self.file, feeds, inner, optimise=False).outputs}

    def computed_values(self) -> Iterator[list[Value]]:
        """The main graph's tensors that depend on the inputs, in order, in groups that fit in memory together."""
        group: list[Value] = []
        elements = 0
        for node in self.source.graph.nodes:
            for value in node.outputs:
                if node.live and is_computed(value):
                    group.append(value)
                    elements += prod(value.shape or ())
            if elements > _ELEMENTS_AT_ONCE:
                yield group
                group, elements = [], 0
        if group:
            yield group


def is_computed(value: Value) -> bool:
    """A tensor that depends on the inputs' contents: not a constant, a sequence or an output left out."""
    is_sequence = value.producer is not None and value.producer.op_type in _MAKE_SEQUENCES
    # One that comes out of a Loop or an If shows only in what reads it.
    is_sequence |= any(node.op_type in _READ_SEQUENCES and node.inputs[0] is value for node in value.consumers)
    return bool(value.name) and not value.constant and value.items is None and not is_sequence


def given_inputs(inputs: InputsArg) -> dict[str, Array]:
    if isinstance(inputs, Mapping):
        return {name: np.asarray(array) for name, array in inputs.items()}
    return {} if inputs is None else load_inputs(inputs)


def prepare(engine: Engine, path: PathArg, sizes: Sizes, given: Feeds, seed: int) -> PreparedModel:
    """The arrays in `given` set their inputs' shapes; the other inputs are seeded."""
    path = os.fspath(path)
    engine.start()
    with sized_by(given, sizes) as merged:
        model = read_model(path, merged)
    analysis = Analysis(model, Target(mnn=releases.resolve(engine.version)[0]), partial(read_model, path))
    if not analysis.source:
        require_weights(path)
    feeds = seeded_inputs(analysis.model, seed, given)
    given = named_inputs(given, list(feeds), path)
    prepared = PreparedModel(engine, analysis, path, feeds, [], given)
    if given and (seeded := [name for name in prepared.feeds if name not in given]):
        prepared.notices.append(f"--inputs has no array for {listed(seeded)}, so seeded values stand in.")
    if analysis.source and (missing := missing_data_files(analysis.source.proto, path)):
        prepared.file = engine.scratch(".onnx", standing_for=path)
        save_with_weights(analysis.source.proto, path, prepared.file, seed)
        prepared.notices.append(f"{listed([file.name for file in missing])} is missing, so seeded weights stand in.")
    return prepared


def with_inputs_hint(error: EngineError, seeded: bool) -> MobilediagError:
    """For a runtime that refused to run the model, where made-up inputs may be the reason."""
    if seeded and error.failure == "failed" and error.stage.startswith("running"):
        return MobilediagError(
            f"{error.cause} (the inputs were seeded; give --shape, or real ones with --inputs)", error.path
        )
    return error


def check_repeats(warmup: int, runs: int) -> None:
    if warmup < 0 or runs < 1:
        raise MobilediagError("--runs must be at least 1, and --warmup at least 0")
