"""All that `verify` does for one model on one target."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from mobilediag.base.files import PathArg
from mobilediag.base.phrases import listed
from mobilediag.base.progress import Progress, silent
from mobilediag.checks.faults.known.gpu.backends import OPENCL
from mobilediag.errors import MobilediagError
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.converter_options import converter_words
from mobilediag.operations.prepared import PreparedModel, prepare, with_inputs_hint
from mobilediag.operations.verify.agreement import check_outputs
from mobilediag.operations.verify.blame import Blamer, Elsewhere
from mobilediag.operations.verify.consistency import check_resized, check_variants
from mobilediag.operations.verify.draws import without_randomness
from mobilediag.operations.verify.first_run import first_run, side_process_for
from mobilediag.operations.verify.host_forms import OF_INT8, ROUNDING, host_forms
from mobilediag.operations.verify.option_causes import options_shown_by
from mobilediag.operations.verify.ranges import measure_ranges
from mobilediag.operations.verify.request import Request
from mobilediag.operations.verify.trial import Trial
from mobilediag.operations.verify.variants import batch_variants, padding_variants, plan_padding
from mobilediag.run_results import VerifyResult
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import OnnxRunError
from mobilediag.runtime.opening import open_engine
from mobilediag.runtime.runs import Feeds, this_machine
from mobilediag.runtime.side_process import SideProcess
from mobilediag.target import Target

_PLAIN = Request()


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
    with side_process_for(host, path) as side:
        prepared = prepare(host, path, sizes, given, request.seed)
        return _verify(prepared, None if mnn_path is None else os.fspath(mnn_path), target, request, side, progress)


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
    emulates = request.mode == "emulate" or (target.backend == "cpu" and this_machine().x86 and request.device is None)
    runs_on = replace(target, backend="cpu", precision="high", memory="normal") if emulates else target
    result = VerifyResult(
        prepared.path, "pass", prepared.engine.version, given_file or "", request.tolerance, prepared.inputs,
        prepared.source.free_axes, prepared.notices, target=target, on_target=not emulates,
    )  # fmt: skip
    with ExitStack() as stack:
        try:
            prepared = without_randomness(prepared, request.seed, can_change=not variants and not given_file)
            prepared = prepared.on(runs_on)
            trial = stack.enter_context(_trial(prepared, runs_on, request, progress))
            trial.given_file, trial.options, trial.emulates = given_file, options, emulates
            if emulates and target.backend in OPENCL:  # which rounds large integers just as x86-64 does
                trial.spare_forms = {}
            result.ran = trial.engine.ran
            elsewhere = partial(_elsewhere, prepared, runs_on, request, progress)
            blamer = Blamer(trial, elsewhere, request.seed, request.repro)
            check_outputs(first_run(prepared, trial, target, request, side), blamer, request, result)
            if request.fp16:
                result.ranges = measure_ranges(prepared, progress)
            check_variants(prepared, variants, blamer, result)
            has_failed = any(problem.severity == "error" for problem in result.problems)
            if request.resized and not has_failed:
                check_resized(prepared, request.resized, blamer, result)
        except OnnxRunError as error:
            raise with_inputs_hint(error, seeded=len(given) < len(prepared.feeds)) from None
    result.unchecked = list(_unchecked(trial, target, result))
    result.verdict = "fail" if any(problem.severity == "error" for problem in result.problems) else "pass"
    return result


@contextmanager
def _trial(prepared: PreparedModel, runs_on: Target, request: Request, progress: Progress) -> Iterator[Trial]:
    with open_engine(prepared.engine, runs_on, tools=request.tools, device=request.device) as engine:
        forms = host_forms(prepared.on(runs_on).analysis) if engine.ran.x86 else {}
        spare = {node: forms.pop(node) for node in list(forms) if node.op_type in ROUNDING and node.inputs[1:]}
        yield Trial(engine, request.tolerance, forms=forms, spare_forms=spare, progress=progress)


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


def _unchecked(trial: Trial, target: Target, result: VerifyResult) -> Iterator[str]:
    if trial.emulates:
        if target.backend != "cpu":
            yield f"{target.label}'s own kernels, but for their known faults"
        if target.stores_half and not result.emulation:
            yield "half precision, since the model fails in floats"
        elif result.emulation and not result.emulation.outputs:
            yield "half precision, since it can't be emulated for this model"
        if target.memory != "normal":
            yield f"the memory mode {target.memory}"
    yield from trial.engine.ran.unchecked
    if trial.uses_forms:
        if trial.given_file:
            yield "this file past the ops that x86-64 gets wrong: it matches a fresh conversion, which ran in its place"
        if quantised := [node.name for node in trial.forms if node.op_type in OF_INT8]:
            yield f"the int8 kernels at {listed(quantised, 2)}, which are wrong on x86-64 alone and so ran in floats"
