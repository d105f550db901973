"""Run the converted model with the target's half-precision storage and sums, and judge its outputs."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from mobilediag.analysis import Analysis
from mobilediag.backends.half import half_traits
from mobilediag.base.progress import Progress
from mobilediag.errors import MobilediagError
from mobilediag.formats.mnn.model import MnnModel
from mobilediag.formats.onnx.weights import missing_data_files
from mobilediag.ir.graph import Graph, Op, Tensor
from mobilediag.ir.ops import OpClass, op_class
from mobilediag.ir.plan import Raster
from mobilediag.ir.sizes import SizeError, Sizes
from mobilediag.operations.loading import analyse
from mobilediag.operations.prepared import PreparedModel
from mobilediag.operations.verify.half_blame import Blame
from mobilediag.run_results import Emulation, HalfOutput, Problem
from mobilediag.runtime.child import half_calls
from mobilediag.runtime.errors import MnnRunError
from mobilediag.runtime.half.drift import drift_limit, loses_integers, measure_drift
from mobilediag.runtime.half.script import OpFacts, Script
from mobilediag.runtime.runs import Feeds
from mobilediag.target import Target, releases

_LEAST_SCALE = 1e-4  # of an output; one that is smaller is lost without failing


def emulate(
    prepared: PreparedModel, file: str, target: Target, in_floats: Feeds, tolerance: float, progress: Progress
) -> tuple[Emulation, list[Problem]]:
    """`file` is the .mnn model, and `in_floats` what MNN's CPU gives for it on the prepared model's inputs."""
    progress(f"Emulating half precision on {target.label}")
    emulation = Emulation()
    try:
        problems = _emulate(prepared, file, target, in_floats, tolerance, emulation)
    except MnnRunError as error:
        prepared.engine.restart()
        return Emulation(unchecked=[f"The model can't be run command by command: {error.cause}."]), []
    if problems and missing_data_files(prepared.source.proto, prepared.path):
        emulation.unchecked.append("The weights are seeded, so real values may have other ranges.")
        problems = [replace(problem, severity="warning") for problem in problems]
    return emulation, problems


def _emulate(
    prepared: PreparedModel, file: str, target: Target, in_floats: Feeds, tolerance: float, emulation: Emulation
) -> list[Problem]:
    engine, feeds = prepared.engine, dict(prepared.feeds)
    converted = _read(file, target, feeds)
    source = prepared.analysis.on_release(releases.resolve(engine.version)[0])
    blame = Blame(source, converted.graph, target)
    assert isinstance(converted.model, MnnModel)
    if converted.model.needed_values or any(op.bodies or op.unknown for op in converted.graph.ops):
        whole, file = file, engine.scratch(".mnn", standing_for=file)
        feeds = engine.call(MnnRunError, whole, half_calls.pin, whole, file, feeds)
        converted, in_floats = _read(file, target, feeds), engine.run_mnn(file, feeds).outputs
        kept = {op.name for op in converted.graph.ops}
        if cut := blame.names([op.name for op in blame.graph.ops if op.name not in kept and op.inputs]):
            emulation.unchecked.append(f"{cut} ran in floats, and what follows got those results.")
    script = _script(converted, _unfused_norms(source, target))
    run = engine.call(MnnRunError, file, half_calls.emulate, file, engine.scratch(".mnn"), feeds, script)
    if run.float_sums:
        emulation.unchecked.append(f"The inner steps of {blame.names(run.float_sums)} ran in floats.")
    depths = _depths(converted.graph)
    limits = {t.name: max(drift_limit(depths[t]), tolerance) for t in converted.graph.outputs if t.name in in_floats}
    emulation.outputs = _judged(in_floats, run.outputs, limits)
    if not _suspects(in_floats, run.outputs, limits):
        return []
    traced = engine.call(MnnRunError, file, half_calls.trace, file, engine.scratch(".mnn"), feeds, script)
    emulation.outputs = _judged(in_floats, traced.outputs, limits)
    emulation.growth = blame.growth(traced.changes)
    if traced.ties:
        prepared.notices.append(f"Half precision settles some near ties at {blame.names(traced.ties)} the other way.")
    suspects = _suspects(in_floats, traced.outputs, limits)
    return blame.problems(converted.graph, traced.changes, [out for out in emulation.outputs if out.name in suspects])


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
    ops = {
        op.name: OpFacts(op.type, op.params, frozenset(on_cpu[op]), not _computes(op), op.name in unfused)
        for op in converted.graph.ops
    }
    return Script(half_traits(converted.target), ops)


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
    drifts = {name: measure_drift(expected[name], actual[name], _LEAST_SCALE) for name in limits}
    return [HalfOutput(name, not drift.exceeds(limits[name]), *drift, limits[name]) for name, drift in drifts.items()]


def _suspects(expected: Feeds, actual: Feeds, limits: Mapping[str, float]) -> set[str]:
    """The outputs that fail, and those that pass with indices changed or only because they are tiny."""
    return {
        name
        for name, limit in limits.items()
        if measure_drift(expected[name], actual[name]).exceeds(limit) or loses_integers(expected[name], actual[name])
    }
