"""`profile`: where a model's time goes on a real MNN."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from mobilediag.analysis import Analysis
from mobilediag.base import defaults
from mobilediag.base.files import PathArg
from mobilediag.base.grouping import grouped_by
from mobilediag.base.progress import Progress, silent
from mobilediag.errors import MobilediagError
from mobilediag.ir.plan import Command, Loop, Raster
from mobilediag.ir.sizes import DimsArg, ShapesArg, Sizes, parse_sizes
from mobilediag.operations.converter_options import converter_words
from mobilediag.operations.loading import analyse
from mobilediag.operations.prepared import (
    InputsArg,
    PreparedModel,
    check_repeats,
    given_inputs,
    prepare,
    with_inputs_hint,
)
from mobilediag.operations.scan.alignment import align
from mobilediag.operations.scan.observe import observe
from mobilediag.run_results import CommandTime, ProfileResult, Share
from mobilediag.runtime.child import onnx_calls
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import MnnRunError, OnnxRunError
from mobilediag.runtime.inputs import save_inputs
from mobilediag.runtime.opening import open_engine
from mobilediag.runtime.protocol import TargetEngine
from mobilediag.runtime.runs import TracedCommand
from mobilediag.target import ConverterArg, parse_target

_MOST_COMMAND_RUNS = 10


def profile(
    path: PathArg,
    *,
    backend: str = defaults.TIMED_BACKEND,
    mnn: str | None = None,
    precision: str | None = None,
    memory: str | None = None,
    converter: ConverterArg = None,
    tools: PathArg | None = None,
    device: str | None = None,
    shapes: ShapesArg = None,
    dims: DimsArg = None,
    inputs: InputsArg = None,
    seed: int = defaults.SEED,
    threads: int | None = None,
    warmup: int = defaults.WARMUP,
    runs: int = defaults.RUNS,
    timeout: float = defaults.TIMEOUT,
    progress: Progress = silent,
) -> ProfileResult:
    """Time a .onnx or .mnn file on MNN, phase by phase and command by command.

    `inputs` is a .npz or .npy file or a mapping of arrays. The other arguments are the command's options. Raises
    MobilediagError if the model doesn't convert or run, or if the engine lacks the backend.
    """
    check_repeats(warmup, runs)
    given = given_inputs(inputs)
    target, notices = parse_target(backend, mnn, precision, memory, converter)
    target = replace(target, converter=tuple(converter_words(target.converter)))
    with Engine(timeout) as host, open_engine(host, target, tools=tools, device=device, threads=threads) as engine:
        progress("Reading the model")
        prepared = prepare(host, path, parse_sizes(shapes, dims), given, seed)
        progress("Converting")
        file, feeds = engine.convert(prepared.file) if prepared.analysis.source else prepared.file, prepared.feeds
        if target.converter and not prepared.analysis.source:
            notices.append("The file is already converted, so --converter changes nothing.")
        host.restart()  # or the converter's memory would stay taken
        progress("Timing MNN")
        try:
            timed = engine.time(file, feeds, warmup, runs)
        except MnnRunError as error:
            raise with_inputs_hint(error, seeded=len(given) < len(feeds)) from None
        result = ProfileResult(
            prepared.path, engine.ran.mnn, target.backend, timed.api, engine.device.threads, target.precision,
            timed.warmup, runs, prepared.inputs, prepared.analysis.model.free_axes, notices + prepared.notices,
            timed.startup_ms, timed.steady, engine.ran,
        )  # fmt: skip
        progress("Timing each command")
        _time_commands(engine, prepared, file, result)
        if prepared.analysis.source and device is None:  # this machine's time says nothing beside a phone's
            engine.restart()  # MNN's idle threads would compete
            progress("Timing onnxruntime")
            arguments = os.path.abspath(prepared.file), feeds, engine.device.threads, warmup, runs
            try:
                reference = host.call(OnnxRunError, path, onnx_calls.time_runs, *arguments)
            except OnnxRunError as error:
                result.notices.append(f"{error.cause}.")
            else:
                result.onnxruntime_startup_ms, result.onnxruntime = reference
    return result


def _time_commands(engine: TargetEngine, prepared: PreparedModel, file: str, result: ProfileResult) -> None:
    try:
        timed = engine.time_commands(file, prepared.feeds, min(result.runs, _MOST_COMMAND_RUNS))
    except MnnRunError as error:
        result.notices.append(f"There are no times by op: {error.message or error.cause}.")
        return
    result.commands = _attributed(_with_every_shape(prepared), timed)
    result.by_type = _shares(result.commands, lambda command: command.type)
    result.by_node = _shares(result.commands, lambda command: (*command.nodes, command.mnn_name)[0])
    if result.api == "Module" and engine.kind == "package":
        result.notices.append("The times by op leave out the ops whose output size depends on data.")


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
