"""`fix`: apply the rewrites, prove the result, and write it."""

import os
import shutil
from collections.abc import Iterator

from mobilediag.analysis import Analysis, Thresholds
from mobilediag.api.fixing.configured import configured
from mobilediag.api.fixing.proof import Proof
from mobilediag.api.fixing.writing import data_path, publish, staging, write_model
from mobilediag.api.loading import analyse, collector_paused, is_mnn, sized_by
from mobilediag.api.subject import InputsArg, given_inputs, refuse_to_overwrite
from mobilediag.api.summary import summarise
from mobilediag.checks import run_checks
from mobilediag.errors import MobilediagError
from mobilediag.files import PathArg
from mobilediag.fix_results import FixResult, Left, ReleaseCost, Rewritten
from mobilediag.ir.source import SourceModel
from mobilediag.phrases import listed
from mobilediag.progress import Progress, silent
from mobilediag.read.onnx_core import pb
from mobilediag.read.onnx_proto import inline_functions
from mobilediag.rewrites import actionable
from mobilediag.rewrites.choose import shown_release
from mobilediag.rewrites.describe import suggestion
from mobilediag.rewrites.edit import pin_sizes
from mobilediag.rewrites.repair import Repair, Scanner, Stage
from mobilediag.rewrites.samples import other_sizes
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.runs import Feeds
from mobilediag.runtime.weights import data_files, missing_data_files
from mobilediag.sizes import DimsArg, ShapesArg, parse_sizes
from mobilediag.target import parse_target


@collector_paused()
def fix(
    path: PathArg,
    output: PathArg | None = None,
    *,
    backend: str | None = None,
    mnn: str | None = None,
    shapes: ShapesArg = None,
    dims: DimsArg = None,
    thresholds: Thresholds | None = None,
    config: PathArg | bool = False,
    static: bool = False,
    dry_run: bool = False,
    proof: bool = True,
    inputs: InputsArg = None,
    seed: int = 0,
    timeout: float = 600,
    progress: Progress = silent,
) -> FixResult:
    """Rewrite an ONNX model for the target, and write it to `output` once it is proved to give the same results.

    Raises MobilediagError if a file or an option is at fault, or the proof can't be run. A proof that fails is a
    result. `static` fixes the free axes at their given sizes. `inputs` is a .npz file or a mapping of arrays.
    `config` is a configuration file, or True for the nearest: it gives the target and the sizes where no argument does.
    """
    path = os.fspath(path)
    if is_mnn(path):
        raise MobilediagError("only an ONNX model can be rewritten; give the file that this was converted from", path)
    if output is None and not dry_run:
        raise MobilediagError("say where to write the result with -o OUT.onnx, or only show the plan with --dry-run")
    project = configured(path, config)
    if project.target and mnn is None and (backend is None or parse_target(backend)[0].backend == project.target[0]):
        backend, mnn = project.target
    target, notices = parse_target(backend or "metal", mnn)
    notices += [f"Settings were read from {project.file}."] * bool(project.file)
    given = given_inputs(inputs)
    progress("Scanning the model")
    with sized_by(given, parse_sizes(shapes, dims)) as asked:
        sizes = asked if asked.shapes or asked.dims else project.sizes
        analysis = analyse(path, target, sizes, {**project.thresholds, **(thresholds or {})})
    assert analysis.source
    original = analysis.source
    if output is not None:
        _check_output(output, original.proto, path, inputs, project.file)
    scanner = Scanner(path, sizes, target, analysis.overrides)
    if original.proto.functions:
        start = scanner.scan(inline_functions(original.proto, path)[0])
    else:
        start = Stage(analysis, original, run_checks(analysis))
    end = Repair(scanner, start, static, progress).run()
    result = _result(start, end, notices)
    proto = _finished(original, end, static, notices)
    missing = listed([file.name for file in missing_data_files(original.proto, path)])
    if missing and end.applied and not dry_run:
        cause = f"nothing was written, since the weights are missing ({missing}) and the proof needs them"
        raise MobilediagError(f"{cause}; --dry-run shows the plan", path)
    if output is None or dry_run:
        result.outcome = "planned" if end.applied else "unchanged"
    elif missing:
        notices.append(f"No copy was written, since the weights are missing: {missing}.")
    else:
        with staging(output) as staged:
            progress("Writing the model")
            if end.applied or data_files(proto, path):
                write_model(proto, path, staged)
            else:
                shutil.copyfile(path, staged)
            if end.applied and proof:
                _prove(result, start, end, str(staged), given, static, seed, timeout, progress)
            if result.outcome != "disproved":
                publish(staged, output)
                result.output = result.after.path = os.fspath(output)
    return result


def _check_output(output: PathArg, proto: "pb.ModelProto", path: str, *read: InputsArg) -> None:
    data = data_files(proto, path)
    for written in (output, data_path(output)) if data else (output,):
        refuse_to_overwrite(written, path, *read, *data)
        if os.path.realpath(written) in map(os.path.realpath, data):  # also where that file is missing for now
            raise MobilediagError("this is the input's data file, so it won't be overwritten", written)
        if os.path.exists(written) and not os.path.isfile(written):
            raise MobilediagError("cannot write: not a regular file", written)
    if is_mnn(output):
        raise MobilediagError("the result is an ONNX model, so don't name it .mnn", output)


def _finished(original: SourceModel, end: Stage, static: bool, notices: list[str]) -> "pb.ModelProto":
    if not end.applied:
        return original.proto
    if original.proto.functions:
        notices.append("The model's local functions were inlined, so that the nodes in them could be rewritten.")
    if static and original.free_axes:
        graph = end.model.graph
        pin_sizes(end.model.proto, {value.name: value.shape for value in (*graph.inputs, *graph.outputs)})
        pinned = [f"{axis.name}={axis.size}" for axis in original.free_axes]
        notices.append(f"--static: the result takes only {listed(pinned, len(pinned))}, and its inputs say so.")
    return end.model.proto


def _prove(
    result: FixResult, start: Stage, end: Stage, staged: str, given: Feeds, static: bool, seed: int, timeout: float,
    progress: Progress,
) -> None:  # fmt: skip
    with Engine(timeout) as engine:
        proof = Proof(engine, start, end, staged, seed, progress)
        result.proof = proof.runs(given, None if static else other_sizes(start.analysis))
    result.notices += proof.notices
    if not all(check.passed for run in result.proof for check in run.checks):
        result.outcome, result.verdict = "disproved", "fail"


def _result(start: Stage, end: Stage, notices: list[str]) -> FixResult:
    before, after = summarise(start.analysis, start.findings), summarise(end.analysis, end.findings)
    verdict, outcome = after.verdict == "pass", bool(end.applied)
    result = FixResult(
        before.path, None, "pass" if verdict else "fail", "fixed" if outcome else "unchanged", before, after
    )
    result.notices, result.left = notices, list(_left(end))
    for finding, place, choice, origin in end.applied:
        result.rewrites.append(
            Rewritten(
                origin.name, origin.op_type, finding.rule, choice.rewrite, finding.unit, place.count, choice.left,
                choice.draft.exact, suggestion(choice.draft), place.source,
            )
        )  # fmt: skip
    shown = [shown_release(item.finding, start.analysis) for item in end.applied]
    for release in dict.fromkeys((*shown, start.analysis.target.mnn)):
        pairs = zip(_totals(start.analysis, release), _totals(end.analysis, release), strict=True)
        result.costs.append(ReleaseCost(release, *pairs))
    return result


def _totals(analysis: Analysis, release: str) -> tuple[int, ...]:
    costs = analysis.costs_on(release, analysis.target.backend).values()
    regions = sum(raster.regions for raster in analysis.plan_on(release).rasters)
    return regions, sum(c.launches for c in costs), sum(c.buffers for c in costs), sum(bool(c.refusal) for c in costs)


def _left(end: Stage) -> Iterator[Left]:
    for finding in (finding for finding in end.findings if finding.severity != "note"):
        usual = (
            "it would take more rounds; run fix again" if actionable([finding]) else "fix has no rewrite for this rule"
        )
        by_reason: dict[str, list[str]] = {} if finding.places else {usual: []}
        for node in finding.nodes:
            by_reason.setdefault(end.obstacles.get((finding.rule, node), usual), []).append(node)
        for reason, nodes in by_reason.items():
            yield Left(finding.rule, finding.severity, nodes, finding.message, reason)
