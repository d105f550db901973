"""`scan_many`: scan files and folders under the project's configuration, and judge them as CI does."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, get_args

from mobilediag.analysis import Thresholds
from mobilediag.base import defaults
from mobilediag.base.files import PathArg, destination
from mobilediag.base.phrases import counted, listed
from mobilediag.base.progress import Progress, silent
from mobilediag.errors import MobilediagError
from mobilediag.gate.config import Config
from mobilediag.gate.judge import Ignores, judge
from mobilediag.ir.sizes import DimsArg, ShapesArg
from mobilediag.operations.options import parse_options, unused_sizes
from mobilediag.operations.outputs import guard_outputs
from mobilediag.operations.scan import Extras
from mobilediag.operations.scan.job import Job, JobResult
from mobilediag.results import FailOn, ScanRun
from mobilediag.target import ConverterArg

if TYPE_CHECKING:
    from mobilediag.gate.baseline_file import Baseline


def scan_many(
    paths: PathArg | Iterable[PathArg] = (),
    *,
    backend: str | None = None,
    mnn: str | None = None,
    precision: str | None = None,
    memory: str | None = None,
    converter: ConverterArg = None,
    shapes: ShapesArg = None,
    dims: DimsArg = None,
    thresholds: Thresholds | None = None,
    config: PathArg | bool = True,
    fail_on: FailOn | None = None,
    baseline: PathArg | None = None,
    write_baseline: PathArg | None = None,
    matrix: bool = False,
    measure: bool = False,
    inputs: PathArg | None = None,
    timeout: float = defaults.TIMEOUT,
    jobs: int = 1,
    outputs: Iterable[PathArg | None] = (),
    progress: Progress = silent,
) -> ScanRun:
    """Scan models and folders of them; without any, those that the configuration names.

    A file that can't be scanned gets the verdict "error". A fault in an argument, the configuration or the baseline
    raises MobilediagError. `config` is a file, True for the nearest or False for none, and the other arguments override
    it. `jobs` is the number of processes. `outputs` are files that the caller will write: if one would replace an
    input, that is refused before the work starts. The rest are as for `scan`.
    """
    if baseline is not None and write_baseline is not None:
        raise MobilediagError("give --baseline or --write-baseline, not both: a scan always passes its own baseline")
    if fail_on not in (None, *get_args(FailOn)):
        raise MobilediagError(f"unknown value {fail_on!r} of fail_on; the choices are {listed(get_args(FailOn))}")
    if write_baseline is not None:
        write_baseline = destination(write_baseline, "mobilediag-baseline.json")
    options = parse_options(
        config,
        shapes,
        dims,
        thresholds,
        backend=backend,
        mnn=mnn,
        precision=precision,
        memory=memory,
        converter=converter,
    )
    project, models = options.project, options.for_models(paths)
    compared = None if write_baseline is not None else project.baseline if baseline is None else baseline
    files = [model.path for model in models]
    reads = [compared, inputs, *(model.inputs for model in models)]
    guard_outputs(models=files, reads=reads, config=project, reports=outputs, baseline=write_baseline)
    accepted = _open_baseline(compared, write_baseline)

    scans = sum(len(model.targets) for model in models)
    extras = Extras(matrix, measure, inputs, timeout, has_spare_core=jobs > 1 and scans == 1)
    work = [Job(model, target, extras) for model in models for target in model.targets]
    finished = _run(work, jobs, progress)

    run = ScanRun([scanned.result for scanned in finished])
    lacking = [None if scanned.result.verdict == "error" else scanned.lacking for scanned in finished]
    run.notices += unused_sizes(list(zip((job.model for job in work), lacking, strict=True)), project)
    missing = [pattern.text for pattern in project.model_patterns if not pattern.matches]
    run.notices += [f"No file is {text}, which {project.path} names." for text in missing]
    if accepted and write_baseline is not None:
        accepted = _rewrite(accepted, run)
    _judge(run, project, accepted, fail_on or project.fail_on)
    return run


def _open_baseline(compared: PathArg | None, written: PathArg | None) -> "Baseline | None":
    if (path := compared if written is None else written) is None:
        return None
    from mobilediag.gate.baseline_file import read_baseline, read_or_start_baseline

    return (read_baseline if written is None else read_or_start_baseline)(os.fspath(path))


def _run(work: Sequence[Job], processes: int, progress: Progress) -> list[JobResult]:
    if len(work) == 1:
        return [work[0].run(progress)]
    if processes > 1:
        from mobilediag.operations.scan.workers import run_in_parallel

        return run_in_parallel(work, processes, progress)
    finished = []
    for done, job in enumerate(work):
        progress(f"Scanned {done} of {len(work)}; at {job.model.path}")
        finished.append(job.run_and_free())
    return finished


def _rewrite(baseline: "Baseline", run: ScanRun) -> "Baseline":
    from mobilediag.gate.baseline_file import accept_into

    if all(result.verdict == "error" for result in run.models):
        run.notices.append(f"Did not write {baseline.path}: no model could be scanned.")
        return baseline
    baseline = accept_into(baseline.path, run.models)
    places = counted(sum(len(entry.accepted) for entry in baseline.entries.values()), "place")
    models = counted(len({key.path for key in baseline.entries}), "model")
    run.notices.append(f"Wrote {baseline.path}, which accepts {places} in {models}.")
    return baseline


def _judge(run: ScanRun, project: Config, baseline: "Baseline | None", fail_on: FailOn) -> None:
    ignores = Ignores(project.ignores)
    if baseline:
        from mobilediag.gate.baseline import compare, renamings

        renamed = renamings(run.models, baseline)
    for result in run.models:
        result.config = project.path
        if result.verdict != "error":
            judge(result, ignores, compare(result, baseline, renamed) if baseline else None, fail_on)
    run.notices += ignores.unused()
