"""`scan_many`: scan files and folders under the project's configuration, and judge them as CI does."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, get_args

from mobilediag.analysis import Thresholds
from mobilediag.base.files import PathArg, destination
from mobilediag.base.phrases import counted, listed
from mobilediag.base.progress import Progress, silent
from mobilediag.base.rule_pages import find_rule
from mobilediag.errors import MobilediagError
from mobilediag.gate.config import Config, Settings, chosen_targets, load_config, merged_thresholds
from mobilediag.gate.judge import Ignores, judge
from mobilediag.ir.sizes import DimsArg, ShapesArg, parse_sizes
from mobilediag.operations.model_files import find_models
from mobilediag.operations.outputs import guard_outputs
from mobilediag.operations.scan import MatrixArg
from mobilediag.operations.scan.job import Job, Layer, Outcome, SizeName
from mobilediag.results import FailOn, ScanRun

if TYPE_CHECKING:
    from mobilediag.gate.baseline_file import Baseline


def scan_many(
    paths: PathArg | Iterable[PathArg] = (),
    *,
    backend: str | None = None,
    mnn: str | None = None,
    shapes: ShapesArg = None,
    dims: DimsArg = None,
    thresholds: Thresholds | None = None,
    config: PathArg | bool = True,
    fail_on: FailOn | None = None,
    baseline: PathArg | None = None,
    write_baseline: PathArg | None = None,
    matrix: MatrixArg = False,
    measure: bool = False,
    inputs: PathArg | None = None,
    timeout: float = 600,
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
    project = load_config(config)
    given = Settings(parse_sizes(shapes, dims), {find_rule(rule).name: v for rule, v in (thresholds or {}).items()})
    models = find_models(([paths] if isinstance(paths, str | os.PathLike) else list(paths)) or _named_models(project))
    compared = None if write_baseline is not None else project.baseline if baseline is None else baseline
    guard_outputs(models=models, reads=[compared, inputs], config=project, reports=outputs, baseline=write_baseline)
    accepted = _open_baseline(compared, write_baseline)

    options = {"matrix": matrix, "measure": measure, "inputs": inputs, "timeout": timeout}
    work = []
    for path, problem in models.items():
        settings = project.settings_for(path)
        layers = list(map(Layer.of, settings))
        layers.append(Layer(given.sizes, shared=len(models) > 1))
        arguments = {**options, "thresholds": merged_thresholds([*settings, given])}
        work += [Job(path, *target, layers, arguments, problem) for target in chosen_targets(settings, backend, mnn)]
    outcomes = _run(work, jobs, progress)

    run = ScanRun([outcome.result for outcome in outcomes])
    run.notices += _unused_sizes(work, outcomes, project)
    run.notices += [f"No file is {text}, which {project.path} names." for text in _missing_models(project)]
    if accepted and write_baseline is not None:
        accepted = _rewrite(accepted, run)
    _judge(run, project, accepted, fail_on or project.fail_on)
    return run


def _missing_models(project: Config) -> list[str]:
    return [settings.models.text for settings in project.settings if settings.models and not settings.models.matches]


def _named_models(project: Config) -> list[str]:
    patterns = [settings.models for settings in project.settings if settings.models]
    if not patterns:
        raise MobilediagError("name a model or a folder to scan, as in `mobilediag scan model.onnx`")
    folder = os.path.dirname(project.path)
    return [path for pattern in patterns for path in pattern.matches or [os.path.join(folder, pattern.text)]]


def _open_baseline(compared: PathArg | None, written: PathArg | None) -> "Baseline | None":
    if (path := compared if written is None else written) is None:
        return None
    from mobilediag.gate.baseline_file import read_baseline, read_or_start_baseline

    return (read_baseline if written is None else read_or_start_baseline)(os.fspath(path))


def _run(work: Sequence[Job], processes: int, progress: Progress) -> list[Outcome]:
    if len(work) == 1:
        return [work[0].run(progress)]
    if processes > 1:
        from mobilediag.operations.scan.workers import run_in_parallel

        return run_in_parallel(work, processes, progress)
    outcomes = []
    for done, job in enumerate(work):
        progress(f"Scanned {done} of {len(work)}; at {job.path}")
        outcomes.append(job.run())
    return outcomes


def _unused_sizes(work: Sequence[Job], outcomes: Sequence[Outcome], project: Config) -> Iterator[str]:
    """A name that no model has is a typing mistake, unless it is for a model that was not scanned."""
    offered: dict[SizeName, bool] = {}
    for job, outcome in zip(work, outcomes, strict=True):
        for key in (key for layer in job.layers for key in layer.names if outcome.result.verdict != "error"):
            offered[key] = offered.get(key, False) or key not in outcome.lacking
    complete = all(outcome.result.verdict != "error" for outcome in outcomes)
    for option, name in (key for key, used in offered.items() if not used):
        typed = (option, name) in work[0].layers[-1].names
        if typed and complete:
            problem = f"names {name!r}, which none of the models has" if name else "needs an input's name"
            raise MobilediagError(f"{option} {problem}")
        kind = "an input" if option == "--shape" else "a free axis"
        yield f"No scanned model has {kind} named {name!r}, which {option if typed else project.path} gives a size."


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
