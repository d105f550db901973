"""The verdict on the model's own inputs: what the runs show, what only a scan knows, and half precision."""

from collections.abc import Iterator

from mobilediag.base.phrases import listed, shape_text
from mobilediag.errors import MobilediagError
from mobilediag.operations.prepared import PreparedModel
from mobilediag.operations.verify.approximations import excuses
from mobilediag.operations.verify.blame import Blamer
from mobilediag.operations.verify.emulation import HalfRun
from mobilediag.operations.verify.first_run import FirstRun
from mobilediag.operations.verify.module_only import module_only
from mobilediag.operations.verify.predicted import depends_on_the_heap, unshown_faults
from mobilediag.operations.verify.request import Request
from mobilediag.operations.verify.response import Response
from mobilediag.results import Finding
from mobilediag.run_results import Comparison, Problem, VerifyResult


def check_outputs(first: FirstRun, blamer: Blamer, request: Request, result: VerifyResult) -> None:
    trial, target, response = blamer.trial, result.target, first.response
    prepared, attempt = response.prepared, response.attempt
    result.onnxruntime_ms, result.outputs = first.reference.seconds * 1000, attempt.outputs
    if attempt.run:
        result.api, result.mnn_ms = attempt.run.api or "", attempt.run.seconds * 1000
    result.problems += blamer.problems(prepared, first.findings, response.expected, attempt)
    result.growth = blamer.growth
    if (installed := prepared.analysis.target.mnn) != target.mnn:
        _blame_release(result.problems, first.findings_on_target, installed, target.mnn)
    _check_proof(response, result)
    right_in_floats = all(problem.severity != "error" for problem in result.problems)
    result.problems += _other_shapes(prepared, attempt.outputs)
    blamed = {name for problem in result.problems for name in problem.nodes}
    result.problems += unshown_faults(
        prepared, trial, target, first.findings_on_target, first.findings, blamed, request.ignores
    )
    if right_in_floats:
        result.problems += module_only(prepared, trial, attempt, target, request.ignores)
    fails = any(problem.severity == "error" for problem in result.problems)
    # Whatever another run of such a model got wrong would be put down to half precision.
    right_by_luck = fails and any(each.severity == "error" and depends_on_the_heap(each) for each in first.findings)
    if trial.emulates and target.stores_half and right_in_floats and not right_by_luck and trial.file and attempt.run:
        half = first.half or HalfRun(prepared, trial.file, target)
        result.emulation, problems = half.judged(attempt.run.outputs, trial.tolerance, trial.progress, fails)
        result.problems += problems


def _blame_release(problems: list[Problem], on_target: list[Finding], installed: str, wanted: str) -> None:
    """A known fault that only the installed release has still fails the run, which then shows nothing of the target."""
    faulty_there = {node for finding in on_target for node in finding.nodes}
    for problem in problems:
        if problem.rule and problem.place and problem.place.node not in faulty_there:
            problem.cause = "installed release"
            problem.advice = (
                f"The installed MNN {installed} has this fault, and the target's {wanted} doesn't. "
                f"Install the release that the app links, or give --mnn {installed} if it is this one."
            )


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
