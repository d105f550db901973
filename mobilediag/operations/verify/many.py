"""`verify_many`: verify files and folders for every target of the project's configuration."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mobilediag.base import defaults
from mobilediag.base.files import PathArg
from mobilediag.base.phrases import listed
from mobilediag.base.progress import Progress, silent
from mobilediag.errors import MobilediagError, faults_reported
from mobilediag.ir.sizes import DimsArg, ShapesArg
from mobilediag.operations.loading import is_mnn
from mobilediag.operations.options import ModelOptions, Options, SizeName, parse_options, unused_sizes
from mobilediag.operations.outputs import guard_outputs
from mobilediag.operations.prepared import InputsArg, given_inputs
from mobilediag.operations.verify import ONNX_FIRST
from mobilediag.operations.verify.blame import repro_files
from mobilediag.operations.verify.one_target import verify_target
from mobilediag.operations.verify.request import Request, mode_of, texts
from mobilediag.run_results import VerifyResult, VerifyRun
from mobilediag.runtime.engine import Engine
from mobilediag.target import ConverterArg, Target


@dataclass
class _Job:
    model: ModelOptions
    mnn_path: str | None
    target: Target
    repro: PathArg | None = None


def verify_many(
    paths: PathArg | Iterable[PathArg] = (),
    *,
    backend: str | None = None,
    mnn: str | None = None,
    precision: str | None = None,
    memory: str | None = None,
    converter: ConverterArg = None,
    emulate: bool = False,
    tools: PathArg | None = None,
    device: str | None = None,
    shapes: ShapesArg = None,
    dims: DimsArg = None,
    inputs: InputsArg = None,
    config: PathArg | bool = True,
    timeout: float = defaults.TIMEOUT,
    outputs: Iterable[PathArg | None] = (),
    progress: Progress = silent,
    **checks: Any,
) -> VerifyRun:
    """Verify models and folders of them; without any, those that the configuration names.

    A .mnn file is compared with the ONNX model of the same name. A model that can't be verified gets the verdict
    "error". `config` and `outputs` are as for `scan_many`. The rest are as for `verify`, whose arguments from `seed`
    to `pad_value` are the `checks`.
    """
    named = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    options = parse_options(
        config, shapes, dims, None, backend=backend, mnn=mnn, precision=precision, memory=memory, converter=converter
    )
    checks |= {name: texts(checks[name]) for name in ("pad", "mask") if name in checks}
    mode = mode_of(backend, emulate, tools, device)
    request = Request(mode=mode, tools=tools, device=device, ignores=options.project.ignores, **checks)
    if mode == "run":
        options = options._replace(default_backend="cpu")  # the one backend that every build has
    run = VerifyRun([])
    pairs = _pairs(options, named, run.notices)
    jobs = [_Job(model, mnn_path, target) for model, mnn_path in pairs for target in model.targets]
    if request.repro is not None:
        _give_folders(jobs, request.repro)
    guard_outputs(
        models=[path for job in jobs for path in (job.model.path, job.mnn_path)],
        reads=[inputs, *(job.model.inputs for job in jobs)],
        config=options.project,
        reports=outputs,
        unnamed=[file for job in jobs if job.repro is not None for pair in repro_files(job.repro) for file in pair],
    )
    lacking: list[tuple[ModelOptions, frozenset[SizeName] | None]] = []
    for number, job in enumerate(jobs, 1):
        told = progress if len(jobs) == 1 else _counting(progress, f"{number} of {len(jobs)}, {job.model.path}")
        result, names = _run(job, options, replace(request, repro=job.repro), inputs, timeout, told)
        result.notices += job.model.targets[job.target]
        result.config = options.project.path
        run.models.append(result)
        lacking.append((job.model, names))
    run.notices += unused_sizes(lacking, options.project)
    return run


def _counting(progress: Progress, start: str) -> Progress:
    return lambda message: progress(f"{start}: {message}")


def _pairs(options: Options, paths: Sequence[str], notices: list[str]) -> list[tuple[ModelOptions, str | None]]:
    """Each ONNX model with each .mnn file that was converted from it, or else with None."""
    if len(paths) > 1 and all(map(is_mnn, paths[1:])) and not is_mnn(paths[0]) and not os.path.isdir(paths[0]):
        return [(options.for_model(paths[0]), mnn_path) for mnn_path in paths[1:]]
    found = options.for_models(paths, "verify")
    sources = [model for model in found if not is_mnn(model.path)]
    converted: dict[str, list[str | None]] = {model.path: [] for model in sources}
    strays = []
    for path in (model.path for model in found if is_mnn(model.path)):
        namesakes = [source for source in converted if Path(source).stem == Path(path).stem]
        namesakes = [source for source in namesakes if Path(source).parent == Path(path).parent] or namesakes
        if len(namesakes) == 1:
            converted[namesakes[0]].append(path)
        elif path in paths:
            raise MobilediagError(ONNX_FIRST, path)
        else:
            strays.append(path)
    if not sources:
        raise MobilediagError(f"verify needs the ONNX models that {listed(strays)} came from")
    if strays:
        notices.append(f"Not verified, for lack of one ONNX model of the same name: {listed(strays)}.")
    return [(model, mnn_path) for model in sources for mnn_path in converted[model.path] or [None]]


def _give_folders(jobs: Sequence[_Job], top: PathArg) -> None:
    taken: Counter[str] = Counter()
    for job in jobs:
        name = f"{Path(job.model.path).stem}-{job.target.backend}"
        taken[name.casefold()] += 1
        suffix = f"-{count}" if (count := taken[name.casefold()]) > 1 else ""
        job.repro = top if len(jobs) == 1 else Path(top, name + suffix)


def _run(
    job: _Job, options: Options, request: Request, inputs: InputsArg, timeout: float, progress: Progress
) -> tuple[VerifyResult, frozenset[SizeName] | None]:
    """The result, and the shared size names that the model lacks; None if it could not be verified."""
    model, cause = job.model, job.model.problem
    try:
        if not cause:
            with faults_reported(model.path), options.configured_sizes_named(), Engine(timeout) as host:
                given = given_inputs(model.inputs if inputs is None else inputs)
                return model.at_inputs(
                    given,
                    lambda sizes: verify_target(
                        host, model.path, job.target, sizes, given, request, job.mnn_path, progress
                    ),
                )
    except MobilediagError as error:
        cause = error.cause if error.path in (model.path, None) else str(error)
    failed = VerifyResult(model.path, "error", "", job.mnn_path or "", request.tolerance, [], [], [], target=job.target)
    failed.error, failed.on_target = cause, False
    return failed, None
