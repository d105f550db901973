"""Run MNN against onnxruntime, and turn a disagreement into problems that name their nodes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Literal

from mobilediag.analysis import Analysis
from mobilediag.api.loading import analyse
from mobilediag.api.subject import Subject
from mobilediag.api.verifying.attempts import Attempt
from mobilediag.api.verifying.origins import origin
from mobilediag.api.verifying.pieces import Cutter
from mobilediag.api.verifying.search import FEW_NODES, Fault, Search
from mobilediag.checks import run_checks
from mobilediag.files import PathArg
from mobilediag.ir.source import Node
from mobilediag.phrases import listed
from mobilediag.progress import Progress
from mobilediag.results import Finding
from mobilediag.rule_pages import all_rules
from mobilediag.run_results import Problem
from mobilediag.runtime import mnn_calls
from mobilediag.runtime.compare import compare, compare_all
from mobilediag.runtime.errors import ConvertError, MnnRunError
from mobilediag.runtime.inputs import save_inputs
from mobilediag.runtime.runs import Feeds
from mobilediag.runtime.weights import move_model
from mobilediag.sizes import Sizes

_MOST_FAULTS = 5
_NOT_ABOUT_RESULTS = frozenset(
    {"region-explosion", "broadcast-loop", "high-rank-matmul", "raster-heavy", "cpu-fallback", "image-limit"}
    | {"fp16-range", "needs-module-api", "unanalysed-ops"}
)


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

    def attempt(self, subject: Subject, expected: Feeds) -> Attempt:
        try:
            if self.file is None:
                self.progress("Converting")
                self.file = self.given_file or subject.converted()
            self.progress("Running MNN")
            run = subject.engine.run_mnn(self.file, subject.feeds)
        except (ConvertError, MnnRunError) as error:
            return Attempt(error=error)
        return Attempt(compare_all(expected, run.outputs, self.tolerance), run)

    def problems(self, subject: Subject, attempt: Attempt) -> list[Problem]:
        findings = _predicted_faults(subject)
        if findings and self.given_file and not attempt.failed:
            # The file may come from a repaired copy of the graph.
            remaining = _rules_broken_by(self.given_file, subject)
            findings = {node: finding for node, finding in findings.items() if finding.rule in remaining}
        if not attempt.failed and not findings:
            return []
        subject.engine.restart()
        cutter = Cutter(subject, self.seed)
        search = Search(cutter, attempt, self.tolerance, self.progress)
        # A write out of bounds may leave no trace in one run, so the nodes that a scan suspects are tried alone.
        suspects = filter(None, map(search.alone, list(findings)[:_MOST_FAULTS]))
        faults = list(islice(search.faults() if attempt.failed else suspects, _MOST_FAULTS))
        problems = [_problem(subject, fault, findings.get(fault.node)) for fault in faults]
        if self.repro is not None:
            for problem, fault, files in zip(problems, faults, repro_files(self.repro)[self.written :], strict=False):
                piece = cutter.cut(fault.steps, fault.fold_constants)
                move_model(piece.file, files[0])
                save_inputs(files[1], piece.feeds)
                problem.repro, self.written = str(files[0]), self.written + 1
        if not attempt.failed:
            return [
                replace(p, message=f"The whole model's outputs agree this time, but alone, {p.message}")
                for p in problems
            ]
        if problems and attempt.error and all(problem.kind != attempt.kind for problem in problems):
            problems[0].kind, problems[0].message = attempt.kind, f"{attempt.message}. Alone, {problems[0].message}"
        if not problems and self.repro is not None:
            subject.notices.append("--repro wrote nothing, since no freshly converted part of the model fails.")
        return (
            problems or [self._tie(subject, node) for node in search.ties] or [self._problem_in_file(subject, attempt)]
        )

    def _tie(self, subject: Subject, node: Node) -> Problem:
        message = "The two runtimes pick different ones among equal values here, so the outputs differ"
        advice = "With the same picks, a fresh conversion agrees throughout. Real weights and inputs seldom tie."
        # The user's file can't be run with the same picks, so it stays unproved.
        severity: Literal["error", "warning"] = "error" if self.given_file else "warning"
        return Problem("tie", message, subject.analysis.place(node), advice, severity, (node.name,))

    def _problem_in_file(self, subject: Subject, attempt: Attempt) -> Problem:
        """No part of the graph fails when converted here, so look inside the .mnn file itself."""
        problem = Problem(attempt.kind, attempt.message)
        if self.given_file:
            problem.advice = (
                "A fresh conversion agrees with onnxruntime, so the cause is in this .mnn file: other weights, "
                "--fp16 or weight quantisation (raise --tolerance to allow for those), or another converter."
            )
        node = None
        if self.file and attempt.kind == "crash":
            node = self._crashing_node(subject, self.file)
        elif self.file and attempt.wrong:
            node = self._first_differing_node(subject, self.file, [output.name for output in attempt.wrong])
        if node:
            problem.place, problem.nodes = subject.analysis.place(node), (node.name,)
        return problem

    def _crashing_node(self, subject: Subject, file: str) -> Node | None:
        try:
            subject.engine.call(MnnRunError, file, mnn_calls.run_by_command, os.path.abspath(file), subject.feeds)
        except MnnRunError as error:
            name = error.stage.removeprefix(mnn_calls.RUNNING_COMMAND).partition("_raster_")[0]
            return next((n for n in subject.source.graph.nodes if name in (n.name, *n.proto.output)), None)
        return None

    def _first_differing_node(self, subject: Subject, file: str, wrong: Sequence[str]) -> Node | None:
        differs = {}
        for group in subject.computed_values():
            self.progress(f"Comparing inner tensors up to {group[-1].name}")
            names = [value.name for value in group]
            try:
                actual = subject.engine.call(
                    MnnRunError, file, mnn_calls.run_for_tensors, os.path.abspath(file), subject.feeds, names
                )
            except MnnRunError:
                return self._crashing_node(subject, file)  # a write out of bounds may crash only now
            expected = subject.reference(subject.feeds, actual)
            for name, array in actual.items():
                if array.shape == expected[name].shape:  # else the converter reused the name for another form
                    differs[name] = not compare(name, expected[name], array, self.tolerance).passed
        return origin(subject.source.graph, differs, wrong)


def _fault_findings(analysis: Analysis) -> list[Finding]:
    findings = run_checks(analysis, [rule for rule in all_rules() if rule not in _NOT_ABOUT_RESULTS])
    return [finding for finding in findings if finding.severity == "error"]


def _predicted_faults(subject: Subject) -> dict[Node, Finding]:
    nodes = subject.source.nodes
    return {nodes[name]: found for found in _fault_findings(subject.analysis) for name in found.nodes if name in nodes}


def _rules_broken_by(mnn_path: str, subject: Subject) -> set[str]:
    sizes = Sizes({port.name: subject.feeds[port.name].shape for port in subject.engine.ports(mnn_path)})
    return {finding.rule for finding in _fault_findings(analyse(mnn_path, subject.analysis.target, sizes))}


def _problem(subject: Subject, fault: Fault, finding: Finding | None) -> Problem:
    others = [step.name for step in fault.steps if step is not fault.node]
    advice = ""
    if finding:
        remedy = f" {finding.suggestion.summary}" if finding.suggestion else ""
        advice = f"`mobilediag scan` reports this node as {finding.rule}.{remedy}"
    elif len(fault.steps) > FEW_NODES:
        advice = (
            f"This node is right on its own: the error builds up over {len(fault.steps):,} nodes and passes the "
            "tolerance here. Judge it on real inputs, and raise --tolerance if it is harmless."
        )
    elif others:
        advice = f"This node is right on its own, and fails only after {listed(others)}."
    place = subject.analysis.place(fault.node)
    return Problem(fault.attempt.kind, fault.attempt.message, place, advice, nodes=(fault.node.name, *others))
