"""One .mnn file on one engine, tried against onnxruntime."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

import numpy as np

from mobilediag.base.progress import Progress, silent
from mobilediag.ir.ops import op_class
from mobilediag.ir.source import Node
from mobilediag.operations.prepared import PreparedModel
from mobilediag.operations.verify.attempts import Attempt
from mobilediag.operations.verify.host_forms import Forms, needed_on, write_with_forms
from mobilediag.operations.verify.judging import judge
from mobilediag.operations.verify.ties import holds_other_ties
from mobilediag.run_results import Comparison
from mobilediag.runtime.compare import compare, compare_all
from mobilediag.runtime.errors import ConvertError, MnnRunError
from mobilediag.runtime.half.drift import LEAST_SCALE, drift_limit, measure_drift
from mobilediag.runtime.mnn_weights import weight_storage
from mobilediag.runtime.protocol import TargetEngine
from mobilediag.runtime.runs import Array, Feeds
from mobilediag.runtime.side_process import SideProcess


@dataclass
class Trial:
    engine: TargetEngine
    tolerance: float
    given_file: str | None = None  # the user's .mnn file
    options: Sequence[str] = ()  # the converter's; for a given file, those that it shows signs of
    forms: Forms = field(default_factory=dict)  # stand in for their nodes in every conversion
    spare_forms: Forms = field(default_factory=dict)  # join them if a run goes wrong on inputs that need them
    progress: Progress = silent
    emulates: bool = False  # the engine only stands in for the target
    file: str | None = None  # the .mnn file under test, once there is one
    rounded_weights: bool = False
    _conversion: Future[str] | None = field(default=None, init=False)

    @property
    def rough(self) -> bool:
        return self.rounded_weights or self.engine.ran.half

    @property
    def uses_forms(self) -> bool:
        return bool(self.forms) and self.file not in (None, self.given_file)

    def fresh(self, options: Sequence[str] = ()) -> "Trial":
        """The same, but of a new conversion with these options.

        The one that keeps recurrent layers whole stays, since as loops they have other faults than the app meets.
        """
        kept = [word for word in self.options if word == "--useOriginRNNImpl" and word not in options]
        return replace(self, given_file=None, options=[*options, *kept], file=None, rounded_weights=False)

    def restart(self) -> None:
        self.engine.restart()
        self.engine.host.restart()

    def convert_aside(self, onnx_file: str, side: SideProcess) -> None:
        """Start the conversion that the first attempt needs."""
        if not self.given_file:
            source, options = self._with_forms(onnx_file), self.options
            self._conversion = side.submit(lambda engine: engine.convert(source, options=options))

    def file_in_advance(self) -> str | None:
        """What the first attempt will run, once `convert_aside` is through. None if the model doesn't convert."""
        if self._conversion is None:
            return self.given_file
        self.progress("Converting")
        return None if self._conversion.exception() else self._conversion.result()

    def convert(self, onnx_file: str) -> str:
        if early := self._conversion:
            self._conversion = None
            return early.result()
        return self.engine.host.convert(self._with_forms(onnx_file), options=self.options)

    def _with_forms(self, onnx_file: str) -> str:
        copy = self.engine.host.scratch(".onnx", standing_for=onnx_file)
        return copy if self.forms and write_with_forms(onnx_file, self.forms, copy) else onnx_file

    def attempt(self, prepared: PreparedModel, expected: Feeds) -> Attempt:
        attempt = self._attempt(prepared, expected)
        if attempt.wrong and (needed := needed_on(prepared, self.spare_forms)).keys() - self.forms.keys():
            self.forms = self.forms | needed
            if self.file != self.given_file:
                self.file = self.convert(prepared.file)
                attempt = self._attempt(prepared, expected)
        if attempt.wrong and attempt.run and self.forms and not self.uses_forms:
            # A given file can't take the forms. A fresh one can stand in for it, if without them it does the same.
            twin = replace(self.fresh(self.options), forms={})._attempt(prepared, expected).run
            if twin and all(output.passed for output in compare_all(twin.outputs, attempt.run.outputs, self.tolerance)):
                self.file = self.convert(prepared.file)
                return self._attempt(prepared, expected)
        return attempt

    def _attempt(self, prepared: PreparedModel, expected: Feeds) -> Attempt:
        try:
            if self.file is None:
                self.progress("Converting")
                self.file = self.given_file or self.convert(prepared.file)
                self.rounded_weights = bool(self.given_file or self.options) and weight_storage(self.file).rounded
            self.progress(f"Running MNN on {self.engine.target.label}")
            run = self.engine.run(self.file, prepared.feeds)
        except (ConvertError, MnnRunError) as error:
            return Attempt(error=error)
        run = replace(run, outputs=run.outputs_like(expected))
        actual = run.outputs | {
            name: run.outputs[name].reshape(array.shape)
            for name, array in expected.items()
            if name in run.outputs and run.outputs[name].squeeze().shape == array.squeeze().shape
        }  # axes of length 1 change neither the values that an app reads nor their order
        outputs = self.judged(prepared, prepared.file, prepared.feeds, expected, actual)
        for output in outputs:
            if output.name in actual:
                output.actual_shape = run.outputs[output.name].shape
            if output.differing and holds_other_ties(prepared, output.name, run.outputs[output.name]):
                _excuse(output)
                output.max_rel_error = 0
        return Attempt(outputs, run)

    def judged(
        self,
        prepared: PreparedModel,
        file: str,
        feeds: Feeds,
        expected: Feeds,
        actual: Feeds,
        nodes: Sequence[Node] = (),
        strictness: float = 1,
    ) -> list[Comparison]:
        """`file` holds `nodes`, or else the whole model. In half precision an output may drift by its depth."""
        outputs: dict[str, Comparison] = {}
        # To an app any integer but 0 is true. Inside the graph it isn't, since a Cast may read it.
        flags = {value.name for value in prepared.source.graph.outputs if value.dtype == "bool" and not value.consumers}
        actual = {name: array != 0 if name in flags else array for name, array in actual.items()}
        if self.engine.ran.half:
            depths = _depths(nodes or prepared.source.graph.nodes)
            for name, array in expected.items():
                output = compare(name, array, actual.get(name), self.tolerance)
                if output.passed or (output.differing and self._only_drifts(array, actual[name], depths[name])):
                    outputs[name] = _excuse(output)
        rest = {name: array for name, array in expected.items() if name not in outputs}
        tolerance = self.tolerance * (1 if self.rough else strictness)
        outputs |= {output.name: output for output in judge(prepared, file, feeds, rest, actual, tolerance, self.rough)}
        return [outputs[name] for name in expected]

    def differs(self, expected: Array, actual: Array, depth: int) -> bool:
        """A quick verdict on an inner tensor, without measuring what rounding does to it."""
        if self.engine.ran.half and self._only_drifts(expected, actual, depth):
            return False
        return not compare("", expected, actual, self.tolerance).passed

    def _only_drifts(self, expected: Array, actual: Array, depth: int) -> bool:
        limit = max(drift_limit(depth), self.tolerance)
        lost_nans = np.isfinite(actual).reshape(expected.shape) & np.isnan(expected)
        return not lost_nans.any() and not measure_drift(expected, actual, LEAST_SCALE).exceeds(limit)

    def inner_tensors(self, prepared: PreparedModel, names: list[str]) -> tuple[Feeds, Feeds]:
        """From onnxruntime and from MNN, as far as the .mnn file has them. Raises MnnRunError."""
        assert self.file
        actual = self.engine.tensors(self.file, prepared.feeds, names)
        expected = prepared.reference(prepared.feeds, actual)
        # With another shape, the converter has reused the name for another form.
        return {name: expected[name] for name, array in actual.items() if array.shape == expected[name].shape}, actual


def _excuse(output: Comparison) -> Comparison:
    output.passed, output.rounded, output.differing, output.part = True, output.rounded + output.differing, 0, ""
    return output


def _depths(nodes: Sequence[Node]) -> dict[str, int]:
    """By tensor, the computing nodes on the longest path to it."""
    depths: dict[str, int] = defaultdict(int)
    for node in nodes:
        operands = [value for value in node.inputs if value and not value.constant]
        depth = max((depths[value.name] for value in operands), default=0) + (op_class(node) is None)
        depths.update((value.name, depth) for value in node.outputs)
    return depths
