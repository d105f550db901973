"""`verify`: does the converted model compute what the ONNX model does?"""

import math
import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mobilediag.base import defaults
from mobilediag.base.files import PathArg
from mobilediag.base.phrases import listed
from mobilediag.base.progress import Progress, silent
from mobilediag.errors import MobilediagError
from mobilediag.ir.sizes import DimsArg, ShapesArg, Sizes, parse_sizes
from mobilediag.operations.loading import is_mnn
from mobilediag.operations.outputs import guard_outputs
from mobilediag.operations.prepared import InputsArg, PreparedModel, given_inputs, prepare, with_inputs_hint
from mobilediag.operations.verify.divergence import Divergence, repro_files
from mobilediag.operations.verify.half_precision import check_half_precision
from mobilediag.operations.verify.leaks import compare_contained, leak_problem
from mobilediag.operations.verify.response import check_agreement
from mobilediag.operations.verify.subgraphs import Cutter
from mobilediag.operations.verify.variants import Variant, batch_variants, padding_variants, plan_padding
from mobilediag.run_results import Consistency, VerifyResult
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import OnnxRunError
from mobilediag.runtime.runs import Feeds, Run

# Two runs on one runtime differ only in the order of their sums, so they are held to more. The search for a leak's
# start is stricter again, since the difference may grow on its way to an output.
_SAME_RUNTIME, _INNER_TENSORS = 0.1, 0.01
_RANDOM_OPS = frozenset(
    {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli"}
)
_MOST_ROWS, _MOST_PADDING = 1024, 1 << 20


def verify(
    path: PathArg,
    mnn_path: PathArg | None = None,
    *,
    shapes: ShapesArg = None,
    dims: DimsArg = None,
    inputs: InputsArg = None,
    seed: int = defaults.SEED,
    tolerance: float = defaults.TOLERANCE,
    repro: PathArg | None = None,
    fp16: bool = False,
    batch: int | None = None,
    pad: Sequence[str] = (),
    mask: Sequence[str] = (),
    pad_by: int = defaults.PAD_BY,
    pad_value: float | None = None,
    timeout: float = defaults.TIMEOUT,
    progress: Progress = silent,
) -> VerifyResult:
    """Run an ONNX model on onnxruntime and on MNN, and name the node where they part.

    `mnn_path` is a file converted earlier; without it the installed MNN converts the model. `inputs` is a .npz or .npy
    file, or a mapping of arrays. The other arguments are the command's options. A crash of MNN is a result with the
    verdict "fail". Raises MobilediagError if a file or an option is at fault, if onnxruntime can't run the model, or
    if no inputs move its outputs.
    """
    pad, mask = ([texts] if isinstance(texts, str) else texts for texts in (pad, mask))
    _check_options(path, mnn_path, tolerance, batch, pad_by)
    if (mask or pad_value is not None) and not pad:
        raise MobilediagError("--mask and --pad-value need --pad INPUT:AXIS")
    if repro is not None:
        files = [file for pair in repro_files(repro) for file in pair]
        guard_outputs(models=[path, mnn_path], reads=[inputs], unnamed=files)
    given = given_inputs(inputs)
    divergence = Divergence(None if mnn_path is None else os.fspath(mnn_path), tolerance, seed, repro, progress)
    with Engine(timeout) as engine:
        progress("Reading the model")
        prepared = prepare(engine, path, parse_sizes(shapes, dims), given, seed)
        given = prepared.given
        if mnn_path is not None:
            _check_pair(prepared, mnn_path)
        result = VerifyResult(
            prepared.path, "pass", engine.version, divergence.given_file or "", tolerance, prepared.inputs,
            prepared.source.free_axes, prepared.notices,
        )  # fmt: skip
        variants = batch_variants(prepared, batch, given, seed) if batch else []
        if pad:
            variants += padding_variants(prepared, plan_padding(prepared, pad, mask), pad_by, pad_value, given, seed)
        try:
            prepared = _without_randomness(prepared, seed, can_cut=not variants and mnn_path is None)
            _report_agreement(prepared, divergence, result)
            if fp16:
                result.ranges, problems = check_half_precision(prepared, progress)
                result.problems += problems
            _check_variants(prepared, variants, divergence, result)
        except OnnxRunError as error:
            raise with_inputs_hint(error, seeded=len(given) < len(prepared.feeds)) from None
    result.verdict = "fail" if any(problem.severity == "error" for problem in result.problems) else "pass"
    return result


def _check_options(path: PathArg, mnn_path: PathArg | None, tolerance: float, batch: int | None, pad_by: int) -> None:
    if is_mnn(path) or (mnn_path is not None and not is_mnn(mnn_path)):
        raise MobilediagError("verify takes the ONNX model first, and then, if you have it, its .mnn file")
    if not 0 <= tolerance < math.inf:
        raise MobilediagError("--tolerance must be a number from 0")
    if batch is not None and not 2 <= batch <= _MOST_ROWS:
        raise MobilediagError(f"--batch must be from 2 to {_MOST_ROWS:,}")
    if not 1 <= pad_by <= _MOST_PADDING:
        raise MobilediagError(f"--pad-by must be from 1 to {_MOST_PADDING:,}")


def _check_pair(prepared: PreparedModel, mnn_path: PathArg) -> None:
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


def _reference(prepared: PreparedModel, feeds: Feeds) -> Run:
    run = prepared.engine.run_onnx(prepared.file, feeds, optimise=False)
    for name, array in run.outputs.items():
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
            raise MobilediagError(f"output {name!r} is not a tensor of numbers, so it can't be compared", prepared.path)
    return run


def _report_agreement(prepared: PreparedModel, divergence: Divergence, result: VerifyResult) -> None:
    divergence.progress("Running onnxruntime")
    expected = _reference(prepared, prepared.feeds)
    response = check_agreement(prepared, divergence, expected.outputs)
    prepared, attempt = response.prepared, response.attempt
    result.onnxruntime_ms, result.outputs = expected.seconds * 1000, attempt.outputs
    if attempt.run:
        result.api, result.mnn_ms = attempt.run.api or "", attempt.run.seconds * 1000
    result.problems += divergence.problems(prepared, attempt)
    if not result.problems and all(output.max_abs_error is None for output in attempt.outputs):
        cause = "every output is empty, NaN or infinite on these inputs, so nothing was compared"
        raise MobilediagError(f"{cause}; give real ones with --inputs", result.path)
    if not result.problems and response.nothing_moved:
        cause = "the outputs hardly respond to any inputs that were tried, so their agreement shows nothing"
        raise MobilediagError(f"{cause}; give real ones with --inputs", result.path)
    if response.unmoved:
        result.notices.append(f"No inputs that were tried move {listed(response.unmoved)}, so that is unproved.")
    if rounded := [f"{output.rounded:,} of {output.name}" for output in attempt.outputs if output.rounded]:
        result.notices.append(f"Some values differ only as far as rounding or a tie explains: {listed(rounded)}.")
    if spoilt := [output.name for output in attempt.outputs if output.nans[0]]:
        result.notices.append(f"onnxruntime itself gives NaN in {listed(spoilt)} on these inputs.")


def _check_variants(
    prepared: PreparedModel, variants: list[Variant], divergence: Divergence, result: VerifyResult
) -> None:
    """On onnxruntime a difference is the model's own. One on MNN alone is MNN's fault at one of the two sizes."""
    tolerance = divergence.tolerance
    mnn_agrees = bool(result.outputs) and all(output.passed for output in result.outputs)
    blamed: set[str] = set()
    larger_feeds, larger = None, {}
    for variant in variants:
        divergence.progress(f"Checking {variant.case}")
        if variant.larger is not larger_feeds:
            larger_feeds, larger = (
                variant.larger,
                _both_runtimes(prepared, variant.larger, divergence, result, mnn_agrees),
            )
            mnn_agrees = "MNN" in larger
        plain = _both_runtimes(prepared, variant.plain, divergence, result, mnn_agrees)
        mnn_agrees = "MNN" in plain
        for runtime, outputs in plain.items():
            allowed = tolerance if runtime == "MNN" else tolerance * _SAME_RUNTIME
            compared = compare_contained(prepared, variant, outputs, larger[runtime], allowed)
            result.consistency.append(Consistency(variant.check, runtime, variant.case, compared))
            if variant.check not in blamed and not all(output.passed for output in compared):
                blamed.add(variant.check)
                inner = tolerance * _INNER_TENSORS
                result.problems.append(leak_problem(prepared, variant, compared, inner, divergence.progress))


def _both_runtimes(
    prepared: PreparedModel, feeds: Feeds, divergence: Divergence, result: VerifyResult, with_mnn: bool
) -> dict[str, Feeds]:
    """The outputs by runtime. Where MNN disagrees with onnxruntime, that is reported in place of its outputs."""
    expected = _reference(prepared, feeds).outputs
    if with_mnn:
        attempt = divergence.attempt(replace(prepared, feeds=dict(feeds)), expected)
        if attempt.run and not attempt.failed:
            return {"onnxruntime": expected, "MNN": {name: attempt.run.outputs[name] for name in expected}}
        resized = prepare(prepared.engine, prepared.path, Sizes(), feeds, divergence.seed)
        result.problems += divergence.problems(replace(resized, notices=prepared.notices), attempt)
    return {"onnxruntime": expected}
