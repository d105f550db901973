"""Run the converted model with the target's half-precision storage and sums, and judge its outputs."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from mobilediag.analysis import Analysis
from mobilediag.backends.half import half_traits
from mobilediag.base.phrases import listed
from mobilediag.base.progress import Progress
from mobilediag.errors import MobilediagError
from mobilediag.formats.mnn.model import MnnModel
from mobilediag.formats.onnx.weights import missing_data_files
from mobilediag.ir.graph import Graph, Op, Tensor
from mobilediag.ir.ops import OpClass, mnn_ops, op_class
from mobilediag.ir.plan import Raster
from mobilediag.ir.sizes import SizeError, Sizes
from mobilediag.operations.loading import analyse
from mobilediag.operations.prepared import PreparedModel
from mobilediag.operations.verify.half_blame import Blame
from mobilediag.run_results import Emulation, HalfOutput, Problem
from mobilediag.runtime.child import half_calls
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import MnnRunError
from mobilediag.runtime.half.drift import LEAST_SCALE, drift_limit, loses_integers, measure_drift
from mobilediag.runtime.half.script import Emulated, OpFacts, Script
from mobilediag.runtime.runs import Feeds
from mobilediag.runtime.side_process import SideProcess
from mobilediag.target import Target, releases

T = TypeVar("T")

_HAND_ON = {"ReLU6", *mnn_ops(OpClass.CAST, OpClass.RESHAPE, OpClass.LAYOUT, OpClass.TRANSPOSE, OpClass.BLOCK_SHUFFLE)}


class HalfRun:
    """The .mnn model `file` on these inputs, in the target's half precision."""

    def __init__(self, prepared: PreparedModel, file: str, target: Target) -> None:
        self.prepared, self.file, self.target = prepared, file, target
        self._early: Future[Emulated] | None = None

    def start_aside(self, side: SideProcess) -> None:
        """Before it is known whether the model is right in floats. What goes wrong is left for `judged` to meet."""
        with suppress(MnnRunError):
            if not self._needs_pinning:
                self._early = side.submit(self._call(half_calls.emulate))

    def wait(self) -> None:
        wait(filter(None, [self._early]))

    def judged(
        self, in_floats: Feeds, tolerance: float, progress: Progress, fails_anyway: bool = False
    ) -> tuple[Emulation, list[Problem]]:
        """`in_floats` is what MNN's CPU gives for the file. Raises MobilediagError if that leaves no verdict."""
        progress(f"Emulating half precision on {self.target.label}")
        prepared, emulation = self.prepared, Emulation()
        try:
            blame, run = Blame(self._source, self._converted.graph, self.target), self
            if self._needs_pinning:
                run = self._pinned(blame, emulation)
                in_floats = prepared.engine.run_mnn(run.file, run.prepared.feeds).outputs
            problems = run._problems(blame, in_floats, tolerance, emulation)
        except MnnRunError as error:
            if fails_anyway:
                return Emulation(), []
            cause = f"it is right in floats, but half precision can't be emulated: {error.cause}"
            remedy = "run it on the target, or give --precision high if the app does"
            raise MobilediagError(f"{cause}; {remedy}", prepared.path) from error
        if problems and missing_data_files(prepared.source.proto, prepared.path):
            emulation.unchecked.append("The weights are seeded, so real values may have other ranges.")
            problems = [replace(problem, severity="warning") for problem in problems]
        return emulation, problems

    @cached_property
    def _converted(self) -> Analysis:
        return _read(self.file, self.target, self.prepared.feeds)

    @cached_property
    def _source(self) -> Analysis:
        return self.prepared.analysis.on_release(releases.resolve(self.prepared.engine.version)[0])

    @property
    def _needs_pinning(self) -> bool:
        model = self._converted.model
        assert isinstance(model, MnnModel)
        return bool(model.needed_values) or any(op.bodies or op.unknown for op in model.graph.ops)

    def _pinned(self, blame: Blame, emulation: Emulation) -> "HalfRun":
        """Without the ops that a Session can't run, whose results become inputs."""
        engine = self.prepared.engine
        file = engine.scratch(".mnn", standing_for=self.file)
        whole = os.path.abspath(self.file)
        feeds = engine.call(MnnRunError, self.file, half_calls.pin, whole, file, self.prepared.feeds)
        pinned = HalfRun(replace(self.prepared, feeds=feeds), file, self.target)
        kept = {op.name for op in pinned._converted.graph.ops}
        if cut := blame.names([op.name for op in blame.graph.ops if op.name not in kept and op.inputs]):
            emulation.unchecked.append(f"{cut} ran in floats, and what follows got those results.")
        outputs = {tensor.name for tensor in blame.graph.outputs}
        if inner := [tensor.name for tensor in pinned._converted.graph.outputs if tensor.name not in outputs]:
            emulation.unchecked.append(f"What comes before was judged at {listed(inner)}, as if at an output.")
        return pinned

    def _call(self, function: Callable[[str, str, Feeds, Script], T]) -> Callable[[Engine], T]:
        script = _script(self._converted, _unfused_norms(self._source, self.target))
        arguments = os.path.abspath(self.file), self.prepared.engine.scratch(".mnn"), self.prepared.feeds, script
        return lambda engine: engine.call(MnnRunError, self.file, function, *arguments)

    def _problems(self, blame: Blame, in_floats: Feeds, tolerance: float, emulation: Emulation) -> list[Problem]:
        engine, graph = self.prepared.engine, self._converted.graph
        run = self._early.result() if self._early else self._call(half_calls.emulate)(engine)
        if run.float_sums:
            emulation.unchecked.append(f"The inner steps of {blame.names(run.float_sums)} ran in floats.")
        depths = _depths(graph)
        limits = {t.name: max(drift_limit(depths[t]), tolerance) for t in graph.outputs if t.name in in_floats}
        emulation.outputs = _judged(in_floats, run.outputs, limits)
        if not _suspects(in_floats, run.outputs, limits):
            return []
        traced = self._call(half_calls.trace)(engine)
        in_floats = traced.in_floats  # an ordinary run has other kernels, whose last bits may decide a tie otherwise
        emulation.outputs = _judged(in_floats, traced.outputs, limits)
        emulation.growth = blame.growth(traced.changes)
        if traced.ties:
            ties = blame.names(traced.ties)
            self.prepared.notices.append(f"Half precision settles some near ties at {ties} the other way.")
        suspects = _suspects(in_floats, traced.outputs, limits)
        return blame.problems(graph, traced.changes, [out for out in emulation.outputs if out.name in suspects])


def _read(file: str, target: Target, feeds: Feeds) -> Analysis:
    shapes = {name: array.shape for name, array in feeds.items()}
    while True:
        try:
            return analyse(file, target, Sizes(shapes))
        except SizeError as error:  # the converter drops inputs that nothing reads
            if shapes.pop(error.name, None) is None:
                raise MnnRunError(error.cause) from None
        except MobilediagError as error:  # MNN ran it, so the file is sound
            raise MnnRunError(error.cause) from None


def _script(converted: Analysis, unfused: set[str]) -> Script:
    on_cpu = defaultdict(set)
    for command, cost in converted.costs.items():
        if cost.refusal:
            on_cpu[command.trigger if isinstance(command, Raster) else command.op].add(command.type)
    limits = _output_limits(converted.graph)
    ops = {
        op.name: OpFacts(
            op.type, op.params, frozenset(on_cpu[op]), not _computes(op), op.name in unfused, limits.get(op, 0)
        )
        for op in converted.graph.ops
    }
    return Script(half_traits(converted.target), ops)


def _output_limits(graph: Graph) -> dict[Op, float]:
    """The drift that passes, for the ops whose results are only cast, clipped and rearranged into outputs."""
    depths, limits = _depths(graph), {}
    operands: set[Tensor] = set()
    for op in reversed(graph.ops):
        if is_final := bool(op.outputs) and operands.isdisjoint(op.outputs):
            limits[op] = drift_limit(depths[op.outputs[0]])
        operands.update(op.inputs[1:] if is_final and op.type in _HAND_ON else op.inputs)
    return limits


def _unfused_norms(source: Analysis, target: Target) -> set[str]:
    """The LayerNorms that the installed converter makes, and that of the target's release would not."""
    if source.target.mnn == target.mnn or not source.source:
        return set()
    fused = {node for op in source.on_release(target.mnn).ops_by_type.get("LayerNorm", ()) for node in op.nodes}
    return {op.name for op in source.ops_by_type.get("LayerNorm", ()) if fused.isdisjoint(op.nodes)}


def _computes(op: Op) -> bool:
    return op_class(op) in (None, OpClass.CAST)


def _depths(graph: Graph) -> Mapping[Tensor, int]:
    """The computing ops on the longest path to each tensor."""
    depths: dict[Tensor, int] = defaultdict(int)
    for op in graph.ops:
        depth = max((depths[tensor] for tensor in op.inputs), default=0) + _computes(op)
        depths.update((output, depth) for output in op.outputs if not output.constant)
    return depths


def _judged(expected: Feeds, actual: Feeds, limits: Mapping[str, float]) -> list[HalfOutput]:
    drifts = {name: measure_drift(expected[name], actual[name], LEAST_SCALE) for name in limits}
    return [HalfOutput(name, not drift.exceeds(limits[name]), *drift, limits[name]) for name, drift in drifts.items()]


def _suspects(expected: Feeds, actual: Feeds, limits: Mapping[str, float]) -> set[str]:
    """The outputs that fail, and those that pass with indices changed or only because they are tiny."""
    return {
        name
        for name, limit in limits.items()
        if measure_drift(expected[name], actual[name]).exceeds(limit) or loses_integers(expected[name], actual[name])
    }
