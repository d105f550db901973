"""`--measure`: convert and trace with the installed MNN, and let its counts decide the verdict for its release."""

from contextlib import suppress
from dataclasses import replace

from mobilediag.analysis import Analysis
from mobilediag.backends.winograd import CPU_THREADS
from mobilediag.base.files import PathArg
from mobilediag.base.phrases import counted
from mobilediag.base.progress import Progress
from mobilediag.checks.support import engine_failure
from mobilediag.formats.onnx.writer import with_weights
from mobilediag.ir.plan import Plan
from mobilediag.operations.converter_options import converter_words
from mobilediag.operations.scan.alignment import Pair, align, corrected
from mobilediag.results import Finding, MeasuredRaster, Measurement
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import ConvertError, MnnRunError, NeedsModuleError
from mobilediag.runtime.inputs import load_inputs, seeded_inputs
from mobilediag.runtime.mnn_weights import require_weights
from mobilediag.runtime.runs import Device, TracedCommand
from mobilediag.target import ALL_BACKENDS, releases


def measure(
    analysis: Analysis, notices: list[str], *, inputs: PathArg | None, timeout: float, progress: Progress
) -> tuple[Measurement, list[Finding]]:
    """Sets `analysis.measured` and adds to `notices`. The findings say why nothing was measured, if so."""
    with Engine(timeout) as engine:
        progress("starting MNN")
        release, inexact = releases.resolve(engine.version)
        notices += [f"The installed {inexact}"] if inexact else []
        plan = analysis.on_release(release).on_backend("cpu").plan
        measurement = Measurement(engine.version, plan.regions, None)
        if measurement.predicted_regions > analysis.thresholds(engine_failure.RULE)["max_regions"]:
            why = f"tracing {counted(measurement.predicted_regions, 'region')} could exhaust this machine's memory"
            return measurement, [engine_failure.not_measured(why)]
        try:
            path = _converted(engine, analysis, notices, progress)
            commands, representative = _trace(engine, analysis, path, notices, inputs, progress)
        except NeedsModuleError as error:
            return measurement, [engine_failure.not_measured(error.message or error.cause)]
        except (ConvertError, MnnRunError) as error:
            return measurement, [engine_failure.failed(analysis, release, error.cause, error.failure)]
        progress("measuring the session's memory")
        _measure_memory(engine, analysis.on_release(release), path, measurement)
    traced = [command for command in commands if command.type == "Raster"]
    pairs = align(analysis.on_release(release).graph, plan.rasters, traced)
    measurement.measured_regions = sum(command.regions for command in traced)
    measurement.rasters = list(map(_row, pairs))
    if representative:
        _adopt(analysis, release, pairs, _loops_foreseen(plan, commands), notices)
    return measurement, []


def _converted(engine: Engine, analysis: Analysis, notices: list[str], progress: Progress) -> str:
    path = analysis.model.path
    if analysis.source:
        progress("preparing the weights")
        complete = with_weights(path, engine.scratch(".onnx"))
        if complete != path:
            notices.append("The model's data file is missing, so it was measured with seeded weights.")
        progress(f"converting with MNN {engine.version}")
        path = engine.convert(complete, options=converter_words(analysis.target.converter))
    else:
        require_weights(path)
    return path


def _measure_memory(engine: Engine, analysis: Analysis, path: str, measurement: Measurement) -> None:
    """On the target's GPU if the installed MNN has it and counts all its memory, and otherwise on the CPU in floats."""
    target = analysis.target
    own = [target] if target.backend != "cpu" and ALL_BACKENDS[target.backend].api != "OPENCL" else []
    for each in (*own, replace(target, backend="cpu", precision="high")):
        with suppress(MnnRunError):  # shapes that depend on data leave no Session to ask
            if size := engine.session_memory(path, analysis.input_shapes, Device(each, CPU_THREADS, tuned=False)):
                measurement.memory_backend, measurement.measured_bytes = each.backend, size
                measurement.predicted_bytes = analysis.on(each).memory.session_bytes
                return


def _trace(
    engine: Engine, analysis: Analysis, path: str, notices: list[str], inputs: PathArg | None, progress: Progress
) -> tuple[list[TracedCommand], bool]:
    """MNN's commands, and whether they hold for the user's data."""
    progress("tracing MNN's commands")
    try:
        return engine.trace(path, analysis.input_shapes), True
    except NeedsModuleError:
        progress("running the model once, since its shapes depend on data")
        feeds = seeded_inputs(analysis.model, given=load_inputs(inputs) if inputs else None)
        commands = engine.trace(path, feeds=feeds)
    if not inputs:
        notices.append("Shapes depend on data, and were measured on seeded inputs. Give --inputs for that to count.")
    return commands, bool(inputs)


def _row(pair: Pair) -> MeasuredRaster:
    predicted, measured, name = pair
    nodes = next(raster.nodes for raster in (predicted, measured) if raster)
    return MeasuredRaster(nodes, name, predicted.regions if predicted else None, measured.regions if measured else None)


def _loops_foreseen(plan: Plan, commands: list[TracedCommand]) -> bool:
    """A trace doesn't show how large a Loop is, so it can't vouch for one that was not predicted."""
    return sum(command.type == "While" for command in commands) <= len(plan.loops)


def _adopt(analysis: Analysis, release: str, pairs: list[Pair], complete: bool, notices: list[str]) -> None:
    if release not in analysis.target.judged_releases:
        notices.append(f"The installed MNN is {release}, so the verdict for {analysis.target.mnn} rests on prediction.")
        return
    predicted = analysis.on_release(release).plan
    differing = sum(pair.predicted is not pair.measured for pair in pairs)
    if differing or (complete and predicted.skipped):
        analysis.measured[release] = plan = corrected(predicted, pairs)
        plan.skipped = [] if complete else plan.skipped
    if differing:
        notices.append(f"The measured counts replace the prediction for {counted(differing, 'Raster')} on {release}.")
