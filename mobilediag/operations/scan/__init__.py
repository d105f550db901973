"""`scan`: predict how MNN lowers one model, and judge it."""

import os
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from mobilediag.analysis import Analysis, Thresholds
from mobilediag.base import defaults
from mobilediag.base.files import PathArg
from mobilediag.base.progress import Progress, silent
from mobilediag.checks import run_checks
from mobilediag.checks.support.unanalysed_ops import without_repeats
from mobilediag.ir.sizes import DimsArg, ShapesArg, Sizes
from mobilediag.operations.loading import analyse, collector_paused
from mobilediag.operations.options import ModelOptions, parse_options
from mobilediag.operations.scan.memory import memory_summary
from mobilediag.operations.scan.summary import summarise
from mobilediag.results import Finding, ModelResult
from mobilediag.rewrites import advise
from mobilediag.target import ConverterArg, Target, releases


class Extras(NamedTuple):
    """The arguments of `scan` that ask for more than the prediction on one target."""

    matrix: bool
    measure: bool
    inputs: PathArg | None
    timeout: float
    has_spare_core: bool = False


def scan(
    path: PathArg,
    *,
    backend: str | None = None,
    mnn: str | None = None,
    precision: str | None = None,
    memory: str | None = None,
    converter: ConverterArg = None,
    shapes: ShapesArg = None,
    dims: DimsArg = None,
    thresholds: Thresholds | None = None,
    matrix: bool = False,
    measure: bool = False,
    inputs: PathArg | None = None,
    timeout: float = defaults.TIMEOUT,
    progress: Progress = silent,
) -> ModelResult:
    """Scan a .onnx or .mnn file. Raises MobilediagError if the file or an option is at fault.

    Without `mnn` the target is the newest known release, and `region-explosion` is judged on every release.
    `converter` holds the options of MNN's converter, as one string or as its words.
    `matrix` adds the cost on every backend and release. `measure` also converts and traces with the installed MNN, for
    at most `timeout` seconds a step. `inputs` names a .npz file that settles the shapes that depend on data.
    """
    options = parse_options(
        False,
        shapes,
        dims,
        thresholds,
        backend=backend,
        mnn=mnn,
        precision=precision,
        memory=memory,
        converter=converter,
    )
    model = options.for_model(os.fspath(path))
    (target,) = model.targets
    result = scan_target(model, target, Extras(matrix, measure, inputs, timeout), progress, options.sizes)
    result.findings = without_repeats(result.findings)
    return result


def scan_target(model: ModelOptions, target: Target, extras: Extras, progress: Progress, sizes: Sizes) -> ModelResult:
    matrix, measure, inputs, timeout, has_spare_core = extras
    notices, observed = list(model.targets[target]), None
    if inputs is not None:
        from mobilediag.operations.scan.observe import observe

        sizes, observed = observe(model.path, sizes, inputs, timeout=timeout, progress=progress)
    with collector_paused():
        analysis = analyse(model.path, target, sizes, model.thresholds, observed)
    measurement = None
    failures: list[Finding] = []
    if measure:
        from mobilediag.operations.scan.measure import measure as trace

        # Sets `analysis.measured`, and may add to the notices.
        measurement, failures = trace(analysis, notices, inputs=inputs, timeout=timeout, progress=progress)
    with collector_paused(), ExitStack() as stack:
        if matrix:
            from mobilediag.operations.scan.matrix import conclusions, matrix_under_way

            finish_matrix = stack.enter_context(matrix_under_way(analysis, has_spare_core))
        findings = failures + run_checks(analysis)
        advise(analysis, findings)
        result = summarise(analysis, findings, os.fspath(inputs or ""))
        result.notices, result.measurement = notices, measurement
        result.upgrade = _curing_release(analysis, findings)
        result.memory = memory_summary(analysis, findings, with_growth=matrix)
        if matrix:
            result.matrix = finish_matrix()
            result.conclusions = conclusions(analysis, result.matrix)
    return result


def _curing_release(analysis: Analysis, findings: list[Finding]) -> str:
    """A later release may bring faults of its own, so the model is checked on the one that is offered."""
    target, errors = analysis.target, [finding for finding in findings if finding.severity == "error"]
    if not errors or not all(finding.upgrade for finding in errors):
        return ""
    if not target.pinned:  # the newest is the target, and an error that an upgrade cures doesn't hit it
        return target.mnn
    earliest = max((finding.upgrade for finding in errors), key=releases.known().index)
    for release in dict.fromkeys((releases.newest(), earliest)):
        if all(finding.severity != "error" for finding in run_checks(analysis.on(replace(target, mnn=release)))):
            return release
    return ""
