"""Run the model at other sizes on both runtimes: the batched and padded variants, and any that the caller gives."""

from dataclasses import replace

from mobilediag.base.phrases import listed, shape_text
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.prepared import PreparedModel, prepare
from mobilediag.operations.verify.blame import Blamer
from mobilediag.operations.verify.first_run import reference_run
from mobilediag.operations.verify.leaks import compare_contained, leak_problem
from mobilediag.operations.verify.predicted import fault_findings
from mobilediag.operations.verify.variants import Variant
from mobilediag.run_results import Consistency, VerifyResult
from mobilediag.runtime.errors import OnnxRunError
from mobilediag.runtime.runs import Feeds, Run

# Two runs on one runtime differ only in the order of their sums, so they are held to more. The search for a leak's
# start is stricter again, since the difference may grow on its way to an output.
_SAME_RUNTIME, _INNER_TENSORS = 0.1, 0.01


def check_variants(prepared: PreparedModel, variants: list[Variant], blamer: Blamer, result: VerifyResult) -> None:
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


def check_resized(prepared: PreparedModel, known: tuple[Feeds, Run], blamer: Blamer, result: VerifyResult) -> None:
    """A converter that freezes a size, or a kernel that suits only some, is right at the first sizes alone."""
    feeds = {name: known[0].get(name, array) for name, array in prepared.feeds.items()}  # some stand for random draws
    try:
        known, before = (feeds, reference_run(prepared, feeds, known)), len(result.problems)
    except OnnxRunError:
        result.notices.append("The random draws suit no second size, so MNN ran at one size.")
        return
    sizes = listed([shape_text(array.shape) for array in feeds.values()], 3)
    blamer.trial.progress(f"Checking {sizes}")
    _both_runtimes(prepared, feeds, blamer, result, with_mnn=True, known=known)
    for problem in result.problems[before:]:
        problem.message += f", with inputs of {sizes}"


def _both_runtimes(
    prepared: PreparedModel,
    feeds: Feeds,
    blamer: Blamer,
    result: VerifyResult,
    with_mnn: bool,
    known: tuple[Feeds, Run] | None = None,
) -> dict[str, Feeds]:
    """The outputs by runtime. Where MNN disagrees with onnxruntime, that is reported in place of its outputs."""
    expected, trial = reference_run(prepared, feeds, known).outputs, blamer.trial
    if with_mnn:
        attempt = trial.attempt(replace(prepared, feeds=dict(feeds)), expected)
        if attempt.run and not attempt.failed:
            return {"onnxruntime": expected, "MNN": {name: attempt.run.outputs[name] for name in expected}}
        resized = prepare(prepared.engine, prepared.path, Sizes(), feeds, blamer.seed).on(prepared.analysis.target)
        resized.notices = prepared.notices
        result.problems += blamer.problems(resized, fault_findings(resized.analysis), expected, attempt)
    return {"onnxruntime": expected}
