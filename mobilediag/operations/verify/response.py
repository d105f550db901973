"""Agreement proves nothing where the outputs hardly depend on the inputs. Find inputs that move them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from math import inf

import numpy as np

from mobilediag.formats.onnx.order import names_read
from mobilediag.ir.source import Value
from mobilediag.operations.prepared import PreparedModel, is_computed
from mobilediag.operations.verify.attempts import Attempt
from mobilediag.operations.verify.trial import Trial
from mobilediag.runtime.compare import compare
from mobilediag.runtime.errors import MnnRunError, OnnxRunError
from mobilediag.runtime.inputs import colour_axis, is_mask, seeded_inputs
from mobilediag.runtime.runs import Array, Feeds

_CLEAR, _FAINT = 0.1, 1e-5  # relative changes of an output
_ABOVE_ERROR = 10
_BETTER = 2
_FEW_PICKS = 64  # fewer integers may agree by chance
_RANGES = [(0, 1), (0, 255), (-100, 100), (-0.01, 0.01), (-10, 0), (0, 10), (-32768, 32767)]
_ROUND = frozenset({"Cast", "Round", "Floor", "Ceil", "Sign"})
_BEFORE_A_STEP = 0.25  # of the tolerance, since on other inputs a small error there flips a whole value
_REDRAWS = 3


@dataclass
class Response:
    prepared: PreparedModel  # with the inputs that MNN failed on, if it did
    expected: Feeds
    attempt: Attempt
    unmoved: list[str] = field(default_factory=list)  # outputs that depend on the inputs, though no run showed it
    nothing_moved: bool = False


def check_agreement(prepared: PreparedModel, trial: Trial, expected: Feeds, seed: int) -> Response:
    """MNN must agree on the prepared model's inputs, and on others until each output has clearly moved."""
    first = trial.attempt(prepared, expected)
    response = Response(prepared, expected, first)
    if first.failed:
        return response
    deciders, scores = _compare_deciders(prepared, trial, first)
    if first.failed:
        return response
    everything = list(prepared.feeds)
    images = [name for name, array in prepared.feeds.items() if colour_axis(array.shape) is not None]
    # Another input may move the outputs while the image does nothing.
    for varied in [everything, *([images] if images and images != everything else [])]:
        moved = _vary(prepared, varied, trial, {**expected, **scores}, deciders, first, seed)
        if isinstance(moved, Response):
            return moved
        response.unmoved += [name for name, did in moved.items() if not did and name not in response.unmoved]
        response.nothing_moved |= varied is everything and bool(moved) and not any(moved.values())
    return response


def _compare_deciders(prepared: PreparedModel, trial: Trial, attempt: Attempt) -> tuple[dict[str, str], Feeds]:
    """A class may agree by chance, and a tie hides what led to it. So add the floats behind those to the comparison.

    Returns their names by output, and onnxruntime's values.
    """
    outputs, deciders = prepared.source.graph.outputs, {}
    for output in outputs:
        value: Value | None = output
        while value and value.producer and (not value.dtype.startswith("float") or value.producer.op_type in _ROUND):
            value = value.producer.input(0)
        if value and value.producer and is_computed(value) and value not in outputs:
            deciders[output.name] = value.name
    try:
        wanted, got = trial.inner_tensors(prepared, list(set(deciders.values()))) if deciders else ({}, {})
    except MnnRunError:
        return {}, {}
    attempt.outputs += trial.judged(prepared, prepared.file, prepared.feeds, wanted, got, strictness=_BEFORE_A_STEP)
    return {output: name for output, name in deciders.items() if name in wanted}, wanted


def _vary(
    prepared: PreparedModel,
    varied: list[str],
    trial: Trial,
    expected: Feeds,
    deciders: dict[str, str],
    first: Attempt,
    seed: int,
) -> dict[str, bool] | Response:
    """Whether each output that depends on `varied` moved by much more than MNN's error, or else how MNN failed."""
    changes = dict.fromkeys(_dependent_outputs(prepared, varied), 0.0)
    errors = {output.name: output.max_rel_error or 0 for output in first.outputs}
    few_picks = any(expected[name].dtype.kind != "f" and expected[name].size < _FEW_PICKS for name in changes)
    tried: set[str] = set()  # a mask or a length has no other values to try
    for alike, described, feeds in _other_inputs(prepared, varied, seed):
        if all(change >= _CLEAR for change in changes.values()) and not (few_picks and alike):
            break
        trial.progress(f"Running onnxruntime on {described}")
        try:
            outputs = prepared.engine.run_onnx(prepared.file, feeds, list(deciders.values()), optimise=False).outputs
        except OnnxRunError:
            continue
        tried.update(name for name in varied if not np.array_equal(feeds[name], prepared.feeds[name]))
        if not alike and any(_non_finite(outputs[name]) > _non_finite(expected[name]) for name in changes):
            continue  # outside what the model is made for
        # One flipped integer is a large change, though the floats behind it may have hardly moved.
        now = {name: _change(expected[deciders.get(name, name)], outputs[deciders.get(name, name)]) for name in changes}
        better = any(before < _CLEAR and now[name] > max(_BETTER * before, _FAINT) for name, before in changes.items())
        if (better and not alike) or (few_picks and alike):
            other = replace(prepared, feeds=feeds)
            results = {value.name: outputs[value.name] for value in prepared.source.graph.outputs}
            attempt = trial.attempt(other, results)
            if not attempt.failed:
                _compare_deciders(other, trial, attempt)
            if attempt.failed:
                prepared.notices.append(f"The first inputs showed too little, so this is a run on {described}.")
                return Response(other, results, attempt)
        if better or alike:
            changes = {name: max(before, now[name]) for name, before in changes.items()}
    least = {name: min(_CLEAR, max(_FAINT, _ABOVE_ERROR * errors[deciders.get(name, name)])) for name in changes}
    return {name: changes[name] >= least[name] for name in _dependent_outputs(prepared, tried)}


def _other_inputs(
    prepared: PreparedModel, varied: list[str], seed: int
) -> Iterator[tuple[bool, str, dict[str, Array]]]:
    """Whether they are like the prepared model's own, words for them, and the feeds."""
    feeds, seen = prepared.feeds, [prepared.feeds]
    draws: list[tuple[float, float] | None] = [*[None] * _REDRAWS, *_RANGES]
    for number, span in enumerate(draws, seed + 1):
        fresh = seeded_inputs(prepared.source, number, span=span)
        other = dict(feeds)
        for name in varied:
            array = feeds[name]
            if name not in prepared.given or (span and array.dtype.kind == "f" and not is_mask(name)):
                other[name] = fresh[name] if fresh[name].shape == array.shape else array
            elif array.size > _FEW_PICKS or array.dtype.kind == "f":  # a few integers may be sizes
                other[name] = np.random.default_rng(number).permutation(array.ravel()).reshape(array.shape)
        if span and not any(feeds[name].dtype.kind == "f" for name in varied):
            return
        if not any(all(np.array_equal(other[name], old[name]) for name in varied) for old in seen):
            seen = [feeds, other]
            yield span is None, f"inputs seeded from {span[0]:g} to {span[1]:g}" if span else "other such inputs", other


def _dependent_outputs(prepared: PreparedModel, inputs: Iterable[str]) -> list[str]:
    graph, reached = prepared.source.graph, set(inputs)
    for node in graph.nodes:
        if not all(value.constant for value in node.outputs) and not reached.isdisjoint(names_read(node.proto)):
            reached.update(filter(None, node.proto.output))
    return [value.name for value in graph.outputs if value.name in reached and 0 not in (value.shape or ())]


def _non_finite(array: Array) -> float:
    return float((~np.isfinite(array)).mean()) if array.size else 0


def _change(before: Array, after: Array) -> float:
    compared = compare("", before, after, inf)
    return inf if not compared.passed else compared.max_rel_error or 0
