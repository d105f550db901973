"""Run MNN against onnxruntime, and turn a disagreement into problems that name their nodes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np

from mobilediag.analysis import Analysis
from mobilediag.base.files import PathArg, data_path, publish, staging
from mobilediag.base.phrases import listed
from mobilediag.base.progress import Progress
from mobilediag.base.rule_pages import all_rules
from mobilediag.checks import result_findings
from mobilediag.checks.support import unanalysed_ops
from mobilediag.ir.sizes import Sizes
from mobilediag.ir.source import Node
from mobilediag.operations.loading import analyse
from mobilediag.operations.outputs import guard_outputs
from mobilediag.operations.prepared import PreparedModel
from mobilediag.operations.verify.attempts import Attempt
from mobilediag.operations.verify.judging import judge
from mobilediag.operations.verify.origins import origin
from mobilediag.operations.verify.search import FEW_NODES, Culprit, Search
from mobilediag.operations.verify.subgraphs import Cutter
from mobilediag.operations.verify.ties import only_ties_differ, picker_of
from mobilediag.results import Finding
from mobilediag.rewrites import advise
from mobilediag.run_results import Problem
from mobilediag.runtime.child import mnn_calls
from mobilediag.runtime.compare import compare_all
from mobilediag.runtime.errors import ConvertError, MnnRunError
from mobilediag.runtime.inputs import save_inputs
from mobilediag.runtime.mnn_weights import weight_storage
from mobilediag.runtime.runs import Array, Feeds

_MOST_FAULTS = 5


def repro_files(folder: PathArg) -> list[tuple[Path, Path]]:
    """The model and the inputs for each fault."""
    suffixes = ["", *(f"-{number}" for number in range(2, _MOST_FAULTS + 1))]
    return [(Path(folder, f"repro{suffix}.onnx"), Path(folder, f"inputs{suffix}.npz")) for suffix in suffixes]


@dataclass
class Divergence:
    given_file: str | None  # the user's .mnn file
    tolerance: float
    seed: int
    repro: PathArg | None
    progress: Progress
    file: str | None = None  # the .mnn file under test, once there is one
    written: int = 0  # repro graphs

    @cached_property
    def rough(self) -> bool:
        return self.given_file is not None and weight_storage(self.given_file).rounded

    def attempt(self, prepared: PreparedModel, expected: Feeds) -> Attempt:
        try:
            if self.file is None:
                self.progress("Converting")
                self.file = self.given_file or prepared.converted()
            self.progress("Running MNN")
            run = prepared.engine.run_mnn(self.file, prepared.feeds)
        except (ConvertError, MnnRunError) as error:
            return Attempt(error=error)
        outputs = judge(prepared, prepared.file, prepared.feeds, expected, run.outputs, self.tolerance, self.rough)
        for output in outputs:
            if output.differing and _holds_other_ties(prepared, output.name, run.outputs[output.name]):
                output.passed, output.rounded, output.differing = True, output.rounded + output.differing, 0
                output.max_rel_error, output.part = 0, ""
        return Attempt(outputs, run)

    def problems(self, prepared: PreparedModel, attempt: Attempt) -> list[Problem]:
        findings = _predicted_faults(prepared)
        if findings and self.given_file and not attempt.failed:
            # The file may come from a repaired copy of the graph.
            remaining = _rules_broken_by(self.given_file, prepared)
            findings = {node: finding for node, finding in findings.items() if finding.rule in remaining}
        if not attempt.failed and not findings:
            return []
        prepared.engine.restart()
        cutter = Cutter(prepared, self.seed)
        search = Search(cutter, attempt, self.tolerance, self.progress)
        # A write out of bounds may leave no trace in one run, so the nodes that a scan suspects are tried alone.
        suspects = filter(None, map(search.alone, list(findings)[:_MOST_FAULTS]))
        culprits = list(islice(search.culprits() if attempt.failed else suspects, _MOST_FAULTS))
        problems = [_problem(prepared, culprit, findings.get(culprit.node), attempt) for culprit in culprits]
        if self.repro is not None:
            for problem, culprit, files in zip(
                problems, culprits, repro_files(self.repro)[self.written :], strict=False
            ):
                with staging(files[0]) as draft:
                    subgraph = cutter.cut(culprit.nodes, culprit.fold_constants, str(draft))
                    guard_outputs(models=[prepared.path], model=files[0], with_data=data_path(draft).exists())
                    publish(draft, files[0])
                save_inputs(files[1], subgraph.feeds)
                problem.repro, self.written = str(files[0]), self.written + 1
        if not attempt.failed:
            return [
                replace(p, message=f"The whole model's outputs agree this time, but alone, {p.message}")
                for p in problems
            ]
        if problems and attempt.error and all(problem.kind != attempt.kind for problem in problems):
            problems[0].kind, problems[0].message = attempt.kind, f"{attempt.message}. Alone, {problems[0].message}"
        if not problems and self.repro is not None:
            prepared.notices.append("--repro wrote nothing, since no freshly converted part of the model fails.")
        return (
            problems
            or [self._tie(prepared, node) for node in search.ties]
            or [self._problem_in_file(prepared, attempt)]
        )

    def inner_tensors(self, prepared: PreparedModel, names: list[str]) -> tuple[Feeds, Feeds]:
        """From onnxruntime and from MNN, as far as the .mnn file has them. Raises MnnRunError."""
        assert self.file
        file = os.path.abspath(self.file)
        actual = prepared.engine.call(MnnRunError, self.file, mnn_calls.run_for_tensors, file, prepared.feeds, names)
        expected = prepared.reference(prepared.feeds, actual)
        # With another shape, the converter has reused the name for another form.
        return {name: expected[name] for name, array in actual.items() if array.shape == expected[name].shape}, actual

    def _tie(self, prepared: PreparedModel, node: Node) -> Problem:
        message = "The two runtimes pick different ones among equal values here, so the outputs differ"
        advice = "With the same picks, a fresh conversion agrees throughout. Real weights and inputs seldom tie."
        # The user's file can't be run with the same picks, so it stays unproved.
        severity: Literal["error", "warning"] = "error" if self.given_file else "warning"
        return Problem("tie", message, prepared.analysis.place(node), advice, severity, (node.name,))

    def _problem_in_file(self, prepared: PreparedModel, attempt: Attempt) -> Problem:
        """No part of the graph fails when converted here, so look inside the .mnn file itself."""
        problem = Problem(attempt.kind, attempt.message)
        if self.given_file:
            cause = (
                "its weights are in half precision or quantised"
                if self.rough
                else "other weights, another graph, or the converter's release or options"
            )
            advice = f"A fresh conversion agrees with onnxruntime, so the cause is in this .mnn file: {cause}."
            problem.advice = f"{advice} {_size_advice(attempt)}".rstrip()
        node = None
        if self.file and attempt.kind == "crash":
            node = self._crashing_node(prepared, self.file)
        elif self.file and attempt.wrong:
            node = self._first_differing_node(prepared, self.file, [output.name for output in attempt.wrong])
        if node:
            problem.place, problem.nodes = prepared.analysis.place(node), (node.name,)
        return problem

    def _crashing_node(self, prepared: PreparedModel, file: str) -> Node | None:
        try:
            prepared.engine.call(MnnRunError, file, mnn_calls.run_by_command, os.path.abspath(file), prepared.feeds)
        except MnnRunError as error:
            name = error.stage.removeprefix(mnn_calls.RUNNING_COMMAND).partition("_raster_")[0]
            return next((n for n in prepared.source.graph.nodes if name in (n.name, *n.proto.output)), None)
        return None

    def _first_differing_node(self, prepared: PreparedModel, file: str, wrong: Sequence[str]) -> Node | None:
        differs: dict[str, bool] = {}
        for group in prepared.computed_values():
            self.progress(f"Comparing inner tensors up to {group[-1].name}")
            try:
                expected, actual = self.inner_tensors(prepared, [value.name for value in group])
            except MnnRunError:
                return self._crashing_node(prepared, file)  # a write out of bounds may crash only now
            differs |= {output.name: not output.passed for output in compare_all(expected, actual, self.tolerance)}
        return origin(prepared.source.graph, differs, wrong)


def _holds_other_ties(prepared: PreparedModel, name: str, actual: Array) -> bool:
    """Whether this output is a node's picks, and MNN's are of values equal to onnxruntime's."""
    found = picker_of(next(value for value in prepared.source.graph.outputs if value.name == name))
    if not found:
        return False
    node, picks = found
    known = prepared.reference(prepared.feeds, [node.proto.input[0], picks.name])
    expected = known[picks.name]
    if actual.size != expected.size or not np.array_equal(actual, np.rint(actual)):
        return False
    return only_ties_differ(node, known[node.proto.input[0]], expected, actual.reshape(expected.shape).astype(np.int64))


def _size_advice(attempt: Attempt) -> str:
    if attempt.error or not all(output.differing for output in attempt.wrong) or not attempt.wrong:
        return ""
    if not attempt.drifts:
        return "The difference is far beyond rounding: these are other values, so don't ship this conversion."
    worst = max(output.max_rel_error or 0 for output in attempt.wrong)
    return (
        f"This is drift: no part of an output is off by more than {worst:.2g} of its scale. Judge it on real inputs, "
        "and raise --tolerance if it is harmless."
    )


def _fault_findings(analysis: Analysis) -> list[Finding]:
    findings = [found for found in result_findings(analysis) if all_rules()[found.rule].category != "precision"]
    errors = [found for found in findings if found.severity == "error" and found.rule != unanalysed_ops.RULE]
    advise(analysis, errors)
    return errors


def _predicted_faults(prepared: PreparedModel) -> dict[Node, Finding]:
    nodes = prepared.source.nodes
    return {nodes[name]: found for found in _fault_findings(prepared.analysis) for name in found.nodes if name in nodes}


def _rules_broken_by(mnn_path: str, prepared: PreparedModel) -> set[str]:
    sizes = Sizes({port.name: prepared.feeds[port.name].shape for port in prepared.engine.ports(mnn_path)})
    return {finding.rule for finding in _fault_findings(analyse(mnn_path, prepared.analysis.target, sizes))}


def _problem(prepared: PreparedModel, culprit: Culprit, finding: Finding | None, whole: Attempt) -> Problem:
    others = [node.name for node in culprit.nodes if node is not culprit.node]
    advice = ""
    if finding:
        remedy = f" {finding.suggestion.summary}" if finding.suggestion else ""
        advice = f"`mobilediag scan` reports this node as {finding.rule}.{remedy}"
    elif len(culprit.nodes) > FEW_NODES:
        advice = f"This node is right on its own, and fails only after {len(others):,} others. {_size_advice(whole)}"
    elif others:
        advice = f"This node is right on its own, and fails only after {listed(others)}."
    place = prepared.analysis.place(culprit.node)
    return Problem(
        culprit.attempt.kind, culprit.attempt.message, place, advice.rstrip(), nodes=(culprit.node.name, *others)
    )
