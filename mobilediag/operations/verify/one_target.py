"""All that `verify` does for one model on one target."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial

import numpy as np

from mobilediag.base.files import PathArg
from mobilediag.base.phrases import listed, shape_text
from mobilediag.base.progress import Progress, silent
from mobilediag.errors import MobilediagError
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.converter_options import converter_words
from mobilediag.operations.prepared import PreparedModel, prepare, with_inputs_hint
from mobilediag.operations.verify.approximations import excuses
from mobilediag.operations.verify.blame import Blamer, Elsewhere
from mobilediag.operations.verify.emulation import HalfRun
from mobilediag.operations.verify.host_forms import COMPARISONS, host_forms, is_x86
from mobilediag.operations.verify.leaks import compare_contained, leak_problem
from mobilediag.operations.verify.option_causes import options_shown_by
from mobilediag.operations.verify.predicted import fault_findings, unshown_faults
from mobilediag.operations.verify.ranges import measure_ranges
from mobilediag.operations.verify.request import Request
from mobilediag.operations.verify.response import Response, check_agreement
from mobilediag.operations.verify.subgraphs import Cutter
from mobilediag.operations.verify.trial import Trial
from mobilediag.operations.verify.variants import Variant, batch_variants, padding_variants, plan_padding
from mobilediag.run_results import Comparison, Consistency, Problem, VerifyResult
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import OnnxRunError
from mobilediag.runtime.opening import open_engine
from mobilediag.runtime.runs import Feeds, Run
from mobilediag.runtime.side_process import SideProcess
from mobilediag.target import Target

# Two runs on one runtime differ only in the order of their sums, so they are held to more. The search for a leak's
# start is stricter again, since the difference may grow on its way to an output.
_SAME_RUNTIME, _INNER_TENSORS = 0.1, 0.01
_RANDOM_OPS = frozenset(
    {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli"}
)
_PLAIN = Request()
_WORTH_A_PROCESS = 100_000  # bytes of an ONNX file; a smaller one is through before another process has started
_TOO_LARGE_TO_HOLD_TWICE = 1 << 29  # bytes of weights


def verify_target(
    host: Engine,
    path: str,
    target: Target,
    sizes: Sizes,
    given: Feeds,
    request: Request = _PLAIN,
    mnn_path: PathArg | None = None,
    progress: Progress = silent,
) -> VerifyResult:
    """`given` holds the user's arrays. It reads no configuration, and guards no output. Raises MobilediagError."""
    progress("Reading the model")
    host.start()
    with closing(SideProcess(host)) if _size(path) >= _WORTH_A_PROCESS else nullcontext() as side:
        prepared = prepare(host, path, sizes, given, request.seed)
        return _verify(prepared, None if mnn_path is None else os.fspath(mnn_path), target, request, side, progress)


def _size(*paths: str) -> int:
    return sum(os.path.getsize(path) for path in paths if os.path.isfile(path))


def _verify(
    prepared: PreparedModel,
    given_file: str | None,
    target: Target,
    request: Request,
    side: SideProcess | None,
    progress: Progress,
) -> VerifyResult:
    given, options = prepared.given, converter_words(target.converter)
    if given_file:
        _check_pair(prepared, given_file)
        options = options_shown_by(given_file)
    variants = batch_variants(prepared, request.batch, given, request.seed) if request.batch else []
    if request.pad:
        padding = plan_padding(prepared, request.pad, request.mask)
        variants += padding_variants(prepared, padding, request.pad_by, request.pad_value, given, request.seed)
    # The target's CPU is a phone's, so an x86-64 one only stands in for it.
    emulates = request.mode == "emulate" or (target.backend == "cpu" and is_x86() and request.device is None)
    runs_on = replace(target, backend="cpu", precision="high", memory="normal") if emulates else target
    result = VerifyResult(
        prepared.path, "pass", prepared.engine.version, given_file or "", request.tolerance, prepared.inputs,
        prepared.source.free_axes, prepared.notices, target=target, on_target=not emulates,
    )  # fmt: skip
    with ExitStack() as stack:
        try:
            prepared = _without_randomness(prepared, request.seed, can_cut=not variants and not given_file)
            prepared = _on(prepared, runs_on)
            trial = stack.enter_context(_trial(prepared, runs_on, request, progress))
            trial.given_file, trial.options, trial.emulates = given_file, options, emulates
            result.ran = trial.engine.ran
            elsewhere = partial(_elsewhere, prepared, runs_on, request, progress)
            blamer = Blamer(trial, elsewhere, request.seed, request.repro)
            _check_outputs(prepared, blamer, request, side, result)
            if request.fp16:
                result.ranges = measure_ranges(prepared, progress)
            _check_variants(prepared, variants, blamer, result)
        except OnnxRunError as error:
            raise with_inputs_hint(error, seeded=len(given) < len(prepared.feeds)) from None
    result.unchecked = list(_unchecked(trial, target, result))
    result.verdict = "fail" if any(problem.severity == "error" for problem in result.problems) else "pass"
    return result


def _on(prepared: PreparedModel, runs_on: Target) -> PreparedModel:
    """Analysed for the backend that runs it, and for the release whose converter is installed."""
    return replace(
        prepared, analysis=prepared.analysis.on(replace(runs_on, mnn=prepared.analysis.target.mnn, pinned=True))
    )


@contextmanager
def _trial(prepared: PreparedModel, runs_on: Target, request: Request, progress: Progress) -> Iterator[Trial]:
    with open_engine(prepared.engine, runs_on, tools=request.tools, device=request.device) as engine:
        forms = host_forms(_on(prepared, runs_on).analysis) if engine.ran.x86 else {}
        yield Trial(engine, request.tolerance, forms=forms, progress=progress)


@contextmanager
def _elsewhere(
    prepared: PreparedModel, runs_on: Target, request: Request, progress: Progress, where: Elsewhere
) -> Iterator[Trial]:
    other = replace(runs_on, precision="high", backend="cpu" if where == "on the CPU" else runs_on.backend)
    with _trial(prepared, other, request, progress) as trial:
        yield trial


def _check_pair(prepared: PreparedModel, mnn_path: str) -> None:
    """A wrong or damaged file is the user's slip, not a failed verification."""
    if prepared.file != prepared.path:
        raise MobilediagError("its data file is missing, so it can't be compared with a .mnn file", prepared.path)
    if strangers := [repr(port.name) for port in prepared.engine.ports(mnn_path) if port.name not in prepared.feeds]:
        raise MobilediagError(f"it takes {listed(strangers)}, which {prepared.path} doesn't: another model?", mnn_path)


def _without_randomness(prepared: PreparedModel, seed: int, can_cut: bool) -> PreparedModel:
    """The model with its random draws as inputs, so that both runtimes get the same."""
    drawing = [node for node in prepared.source.graph.nodes if node.live and node.op_type in _RANDOM_OPS]
    if not drawing:
        return prepared
    names = listed([node.name for node in drawing])
    if not can_cut:
        raise MobilediagError(
            f"{names} draws random numbers, so no .mnn file, --batch or --pad can be compared", prepared.path
        )
    cutter = Cutter(prepared, seed)
    subgraph = cutter.cut([node for node in cutter.cuttable if node not in drawing])
    prepared.notices.append(f"{names} draws random numbers; both runtimes get the same draw as an input.")
    return replace(prepare(prepared.engine, subgraph.file, Sizes(), subgraph.feeds, seed), notices=prepared.notices)


def _reference(prepared: PreparedModel, feeds: Feeds, known: tuple[Feeds, Run] | None = None) -> Run:
    if known and known[0].keys() == feeds.keys() and all(np.array_equal(known[0][n], feeds[n]) for n in feeds):
        names = (value.name for value in prepared.source.graph.outputs)
        run = replace(known[1], outputs={name: known[1].outputs[name] for name in names})
    else:
        run = prepared.engine.run_onnx(prepared.file, feeds, optimise=False)
    for name, array in run.outputs.items():
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
            raise MobilediagError(f"output {name!r} is not a tensor of numbers, so it can't be compared", prepared.path)
    return run


def _emulation_aside(prepared: PreparedModel, trial: Trial, target: Target, side: SideProcess) -> HalfRun | None:
    file = trial.file_in_advance()
    if not file or _size(file, f"{file}.weight") > _TOO_LARGE_TO_HOLD_TWICE:
        return None
    half = HalfRun(prepared, file, target)
    half.start_aside(side)
    return half


def _check_outputs(
    prepared: PreparedModel, blamer: Blamer, request: Request, side: SideProcess | None, result: VerifyResult
) -> None:
    """The side process converts during onnxruntime's run and the scan, and emulates during the runs in floats."""
    trial, target, half = blamer.trial, result.target, None
    emulates_half = trial.emulates and target.stores_half
    if side:
        trial.convert_aside(prepared.file, side)
    with prepared.engine.keeping_onnx_loaded():
        trial.progress("Running onnxruntime")
        expected = _reference(prepared, prepared.feeds, request.reference)
        findings = fault_findings(prepared.analysis)
        on_target = findings if prepared.analysis.target == target else fault_findings(prepared.analysis.on(target))
        if side and emulates_half and all(finding.severity != "error" for finding in findings):
            half = _emulation_aside(prepared, trial, target, side)
        if side and not half:
            trial.file_in_advance()
            side.close()  # or the converter's memory would stay taken
        response = check_agreement(prepared, trial, expected.outputs, request.seed)
    if response.attempt.failed:
        half = None
    elif half:
        half.wait()
    if side:
        side.close()  # a search for the node needs the cores, and clears the folder
    prepared, attempt = response.prepared, response.attempt
    result.onnxruntime_ms, result.outputs = expected.seconds * 1000, attempt.outputs
    if attempt.run:
        result.api, result.mnn_ms = attempt.run.api or "", attempt.run.seconds * 1000
    result.problems += blamer.problems(prepared, findings, response.expected, attempt)
    result.growth = blamer.growth
    _check_proof(response, result)
    right_in_floats = all(problem.severity != "error" for problem in result.problems)
    result.problems += _other_shapes(prepared, attempt.outputs)
    blamed = {name for problem in result.problems for name in problem.nodes}
    result.problems += unshown_faults(prepared, trial, target, on_target, findings, blamed, request.ignores)
    if emulates_half and right_in_floats and trial.file and attempt.run:
        if not half or half.file != trial.file:
            half = HalfRun(prepared, trial.file, target)
        result.emulation, problems = half.judged(attempt.run.outputs, trial.tolerance, trial.progress)
        result.problems += problems


def _check_proof(response: Response, result: VerifyResult) -> None:
    """Raises MobilediagError where agreement shows nothing, and says where it shows less than it seems to."""
    prepared, attempt = response.prepared, response.attempt
    seeded = len(prepared.given) < len(prepared.feeds)
    if not result.problems and all(output.max_abs_error is None for output in attempt.outputs):
        cause = "every output is empty, NaN or infinite on these inputs, so nothing was compared"
        raise MobilediagError(f"{cause}; give {'real' if seeded else 'other'} ones with --inputs", result.path)
    if not result.problems and response.nothing_moved and seeded:
        cause = "the outputs hardly respond to any inputs that were tried, so their agreement shows nothing"
        raise MobilediagError(f"{cause}; give real ones with --inputs", result.path)
    if response.unmoved:
        result.notices.append(f"No inputs that were tried move {listed(response.unmoved)}, so that is unproved.")
    result.notices += excuses(prepared.analysis, attempt.outputs)
    if spoilt := [output.name for output in attempt.outputs if output.nans[0]]:
        result.notices.append(f"onnxruntime itself gives NaN in {listed(spoilt)} on these inputs.")


def _other_shapes(prepared: PreparedModel, outputs: list[Comparison]) -> Iterator[Problem]:
    producers = {value.name: value.producer for value in prepared.source.graph.outputs}
    for output in outputs:
        shapes = output.actual_shape, output.shape
        if (
            output.passed
            and len(set(shapes)) == 2
            and set(shapes) != {(), (1,)}
            and (node := producers.get(output.name))
        ):
            message = (
                f"{output.name!r} has the right values, as {shape_text(shapes[0])} and not {shape_text(shapes[1])}"
            )
            advice = "Only axes of length 1 differ. Have the app take the shape from the ONNX model."
            yield Problem("wrong-shape", message, prepared.analysis.place(node), advice, "warning", (node.name,))


def _unchecked(trial: Trial, target: Target, result: VerifyResult) -> Iterator[str]:
    if trial.emulates:
        if target.backend != "cpu":
            yield f"{target.label}'s own kernels, but for their known faults"
        if target.stores_half and not result.emulation:
            yield "half precision, since the model fails in floats"
        if target.memory != "normal":
            yield f"the memory mode {target.memory}"
    yield from trial.engine.ran.unchecked
    if trial.uses_forms:
        if trial.given_file:
            yield "this file past the ops that x86-64 gets wrong: it matches a fresh conversion, which ran in its place"
        if quantised := [node.name for node in trial.forms if node.op_type not in COMPARISONS]:
            yield f"the int8 kernels at {listed(quantised, 2)}, which are wrong on x86-64 alone and so ran in floats"


def _check_variants(prepared: PreparedModel, variants: list[Variant], blamer: Blamer, result: VerifyResult) -> None:
    """On onnxruntime a difference is the model's own. One on MNN alone is MNN's fault at one of the two sizes."""
    tolerance, progress = blamer.trial.tolerance, blamer.trial.progress
    # In half precision two runs may differ by more than the tolerance. Each is still held to onnxruntime's.
    runtimes = ["onnxruntime"] if blamer.trial.engine.ran.half else ["onnxruntime", "MNN"]
    mnn_agrees = bool(result.outputs) and all(output.passed for output in result.outputs)
    blamed: set[str] = set()
    larger_feeds, larger = None, {}
    for variant in variants:
        progress(f"Checking {variant.case}")
        if variant.larger is not larger_feeds:
            larger_feeds, larger = variant.larger, _both_runtimes(prepared, variant.larger, blamer, result, mnn_agrees)
            mnn_agrees = "MNN" in larger
        plain = _both_runtimes(prepared, variant.plain, blamer, result, mnn_agrees)
        mnn_agrees = "MNN" in plain
        for runtime in (runtime for runtime in runtimes if runtime in plain):
            allowed = tolerance if runtime == "MNN" else tolerance * _SAME_RUNTIME
            compared = compare_contained(prepared, variant, plain[runtime], larger[runtime], allowed)
            result.consistency.append(Consistency(variant.check, runtime, variant.case, compared))
            if variant.check not in blamed and not all(output.passed for output in compared):
                blamed.add(variant.check)
                result.problems.append(leak_problem(prepared, variant, compared, tolerance * _INNER_TENSORS, progress))


def _both_runtimes(
    prepared: PreparedModel, feeds: Feeds, blamer: Blamer, result: VerifyResult, with_mnn: bool
) -> dict[str, Feeds]:
    """The outputs by runtime. Where MNN disagrees with onnxruntime, that is reported in place of its outputs."""
    expected, trial = _reference(prepared, feeds).outputs, blamer.trial
    if with_mnn:
        attempt = trial.attempt(replace(prepared, feeds=dict(feeds)), expected)
        if attempt.run and not attempt.failed:
            return {"onnxruntime": expected, "MNN": {name: attempt.run.outputs[name] for name in expected}}
        resized = _on(prepare(prepared.engine, prepared.path, Sizes(), feeds, blamer.seed), prepared.analysis.target)
        resized.notices = prepared.notices
        result.problems += blamer.problems(resized, fault_findings(resized.analysis), expected, attempt)
    return {"onnxruntime": expected}
