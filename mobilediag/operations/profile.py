"""`profile`: where a model's time goes on the installed MNN."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

from mobilediag.analysis import Analysis
from mobilediag.base import defaults
from mobilediag.base.files import PathArg
from mobilediag.base.grouping import grouped_by
from mobilediag.base.progress import Progress, silent
from mobilediag.errors import MobilediagError
from mobilediag.ir.plan import Command, Loop, Raster
from mobilediag.ir.sizes import DimsArg, ShapesArg, Sizes, parse_sizes
from mobilediag.operations.loading import analyse
from mobilediag.operations.prepared import (
    InputsArg,
    PreparedModel,
    check_repeats,
    choose_device,
    given_inputs,
    prepare,
    with_inputs_hint,
)
from mobilediag.operations.scan.alignment import align
from mobilediag.operations.scan.observe import observe
from mobilediag.run_results import CommandTime, ProfileResult, Share
from mobilediag.runtime.child import timing_calls
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import MnnRunError, OnnxRunError
from mobilediag.runtime.inputs import save_inputs
from mobilediag.runtime.runs import TracedCommand

_MOST_COMMAND_RUNS = 10


def profile(
    path: PathArg,
    *,
    backend: str = defaults.TIMED_BACKEND,
    shapes: ShapesArg = None,
    dims: DimsArg = None,
    inputs: InputsArg = None,
    seed: int = defaults.SEED,
    threads: int | None = None,
    precision: str | None = None,
    warmup: int = defaults.WARMUP,
    runs: int = defaults.RUNS,
    timeout: float = defaults.TIMEOUT,
    progress: Progress = silent,
) -> ProfileResult:
    """Time a .onnx or .mnn file on the installed MNN, phase by phase and command by command.

    `inputs` is a .npz or .npy file or a mapping of arrays. Raises MobilediagError if the model doesn't convert or
    run, or if the installed MNN lacks the backend.
    """
    check_repeats(warmup, runs)
    given = given_inputs(inputs)
    with Engine(timeout) as engine:
        device = choose_device(engine, backend, threads, precision)
        progress("Reading the model")
        prepared = prepare(engine, path, parse_sizes(shapes, dims), given, seed)
        progress("Converting")
        file, feeds = os.path.abspath(prepared.converted()), prepared.feeds
        engine.restart()  # start-up is timed as an app meets it, without the converter's warm heap
        progress("Timing MNN")
        try:
            mnn = engine.call(MnnRunError, path, timing_calls.time_mnn, file, feeds, device, warmup, runs)
        except MnnRunError as error:
            raise with_inputs_hint(error, seeded=len(given) < len(feeds)) from None
        result = ProfileResult(
            prepared.path, engine.version, device.target.backend, mnn.api, device.threads, device.target.precision,
            warmup, runs, prepared.inputs, prepared.analysis.model.free_axes, prepared.notices,
            mnn.startup_ms, mnn.steady,
        )  # fmt: skip
        progress("Timing each command")
        try:
            repeats = min(runs, _MOST_COMMAND_RUNS)
            timed = engine.call(MnnRunError, path, timing_calls.time_commands, file, feeds, device, repeats)
        except MnnRunError as error:
            result.notices.append(f"There are no times by op: {error.message or error.cause}.")
        else:
            result.commands = _attributed(_with_every_shape(prepared), timed)
            result.by_type = _shares(result.commands, lambda command: command.type)
            result.by_node = _shares(result.commands, lambda command: (*command.nodes, command.mnn_name)[0])
            if mnn.api == "Module":
                result.notices.append("The times by op leave out the ops whose output size depends on data.")
        if prepared.analysis.source:
            engine.restart()  # MNN's idle threads would compete
            progress("Timing onnxruntime")
            try:
                arguments = os.path.abspath(prepared.file), feeds, device.threads, warmup, runs
                reference = engine.call(OnnxRunError, path, timing_calls.time_onnx, *arguments)
            except OnnxRunError as error:
                result.notices.append(f"{error.cause}.")
            else:
                result.onnxruntime_startup_ms, result.onnxruntime = reference.startup_ms, reference.steady["total"]
    return result


def _with_every_shape(prepared: PreparedModel) -> Analysis:
    """The analysis, carried past the shapes that depend on data where a run can settle them."""
    if not prepared.analysis.plan.skipped:
        return prepared.analysis
    save_inputs(inputs := prepared.engine.scratch(".npz"), prepared.feeds)
    try:
        sizes, observed = observe(prepared.file, Sizes(), inputs, timeout=prepared.engine.timeout)
        return analyse(prepared.file, prepared.analysis.target, sizes, observed=observed)
    except MobilediagError:
        return prepared.analysis  # the commands are still named, from their neighbours


def _attributed(analysis: Analysis, timed: Sequence[tuple[TracedCommand, float]]) -> list[CommandTime]:
    """MNN names a Raster after its consumer. The predicted plan knows the node that made it."""
    total = sum(ms for _, ms in timed) or 1
    rows = []
    for (traced, ms), nodes in zip(timed, _nodes(analysis, [traced for traced, _ in timed]), strict=True):
        node = analysis.source.nodes.get(nodes[0]) if analysis.source and nodes else None
        kind = "Loop" if traced.type == "While" else traced.type
        rows.append(CommandTime(traced.name, kind, ms, ms / total, traced.regions, nodes, node.op_type if node else ""))
    return rows


def _nodes(analysis: Analysis, commands: Sequence[TracedCommand]) -> list[tuple[str, ...]]:
    graph, plan = analysis.graph, analysis.on_backend("cpu").plan
    rasters = iter(align(graph, plan.rasters, [command for command in commands if command.type == "Raster"]))
    nodes = analysis.source.graph.nodes if analysis.source else []
    by_name: dict[str, tuple[str, ...]] = {value.name: (node.name,) for node in nodes for value in node.outputs}
    by_name |= {op.name: op.nodes for op in graph.ops if op.nodes}
    # The converter makes up names for some ops, so those go by their type and shape, in order.
    seen = {command.name.partition("_raster_")[0] for command in commands}
    unnamed: dict[object, deque[Command]] = defaultdict(deque)
    for predicted in plan.commands:
        if not isinstance(predicted, Raster) and predicted.op.name not in seen and predicted.outputs:
            kind = "While" if isinstance(predicted, Loop) else predicted.type
            unnamed[kind, predicted.outputs[0].shape].append(predicted)
    found = []
    for command in commands:
        name, alike = command.name.partition("_raster_")[0], unnamed[command.type, command.shape]
        if command.type == "Raster":
            raster = next(rasters).measured
            found.append(raster.nodes if raster else ())
        else:
            found.append(by_name.get(name) or (alike.popleft().nodes if alike else ()))
    return found


def _shares(commands: Sequence[CommandTime], key: Callable[[CommandTime], str]) -> list[Share]:
    shares = [
        Share(name, len(group), sum(command.ms for command in group), sum(command.share for command in group))
        for name, group in grouped_by(key, commands).items()
    ]
    return sorted(shares, key=lambda share: -share.ms)
