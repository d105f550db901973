"""Repair what only a run in half precision shows: activations that overflow, and sums that lose their terms."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from mobilediag.checks.precision.constants import RULE
from mobilediag.ir.half import HALF_MAX
from mobilediag.ir.source import Node
from mobilediag.results import Finding
from mobilediag.rewrites.engine import rescale
from mobilediag.rewrites.engine.choose import Choice
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.lookup import find_rewrite
from mobilediag.rewrites.engine.planner import unsteady_values
from mobilediag.rewrites.engine.repair import Applied, Repair, Revision
from mobilediag.rewrites.engine.samples import Samples, other_sizes
from mobilediag.run_results import HALF_PROBLEMS, Problem, VerifyResult

Magnitudes = Callable[[], Mapping[str, float]]  # runs the model for the largest value of each tensor


class HalfProblem(NamedTuple):
    problem: Problem
    run: VerifyResult


def half_problems(runs: list[VerifyResult]) -> list[HalfProblem]:
    errors = (HalfProblem(problem, run) for run in runs for problem in run.problems if problem.severity == "error")
    return [each for each in errors if each.problem.kind in HALF_PROBLEMS]


def repaired(repair: Repair, revision: Revision, found: HalfProblem, magnitudes: Magnitudes) -> Revision:
    """With one more rewrite, and those that its nodes call for. Raises DeclinedError."""
    problem, run = found
    node = revision.model.nodes.get(problem.place.node) if problem.place else None
    if problem.place and node and node in revision.model.graph.nodes:
        finding = Finding(RULE, "error", problem.message, [problem.place])
        for choice in _choices(repair, revision, node, problem, magnitudes):
            item = Applied(finding, problem.place, choice, repair.origin(revision, node), run.target)
            if after := repair.applied(revision, [item]):
                after = repair.run(after)
                if all(new.errors <= old.errors for old, new in zip(revision.scans, after.scans, strict=True)):
                    return after
    raise DeclinedError(f"no rewrite keeps the values{f' at {node.name}' if node else ''}")


def _choices(
    repair: Repair, revision: Revision, node: Node, problem: Problem, magnitudes: Magnitudes
) -> Iterator[Choice]:
    model, largest, in_steps = revision.model, magnitudes(), find_rewrite("stepped-mean")
    fits = all(largest.get(value.name, 0) <= HALF_MAX for value in (*node.inputs, *node.outputs) if value)
    if in_steps.takes(node) and fits and node.outputs[0] not in unsteady_values(model):
        samples = Samples(model, [] if repair.static else other_sizes(revision.analysis))
        with suppress(DeclinedError):  # a short sum overflows only through its terms, which a scale shrinks
            yield Choice(in_steps.name, in_steps.drafted(samples, node), 0)
    if problem.kind == "fp16-overflow":
        op = next((op for op in revision.analysis.graph.ops if node.name in op.nodes), None)
        # A fused normalisation squares in floats, so only the other ops' inner tensors count.
        fused = [model.nodes[name] for name in op.nodes] if op and op.type != "LayerNorm" else []
        yield Choice(rescale.NAME, rescale.rescaled(Samples(model), node, fused, largest), 0)
