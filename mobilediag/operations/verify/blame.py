"""Turn a disagreement between MNN and onnxruntime into problems that name their nodes."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Literal

from mobilediag.base.files import PathArg, data_path, publish, staging
from mobilediag.base.phrases import counted, listed
from mobilediag.checks.support import unsupported_op
from mobilediag.ir.source import Node
from mobilediag.operations.outputs import guard_outputs
from mobilediag.operations.prepared import PreparedModel
from mobilediag.operations.verify.attempts import Attempt
from mobilediag.operations.verify.option_causes import option_advice
from mobilediag.operations.verify.output_names import only_numbered_are_wrong, taken_names
from mobilediag.operations.verify.predicted import left_in_file, scan_advice
from mobilediag.operations.verify.search import FEW_NODES, Culprit, Search
from mobilediag.operations.verify.subgraphs import Cutter
from mobilediag.operations.verify.tracing import Trace
from mobilediag.operations.verify.trial import Trial
from mobilediag.results import Finding
from mobilediag.run_results import InnerError, Problem
from mobilediag.runtime.child import mnn_calls
from mobilediag.runtime.errors import ConvertError, MnnRunError
from mobilediag.runtime.inputs import save_inputs
from mobilediag.runtime.runs import Feeds

Elsewhere = Literal["in floats", "on the CPU"]
_MOST_FAULTS = 5
_MOST_MISSES = 4  # suspects that turn out right alone


def repro_files(folder: PathArg) -> list[tuple[Path, Path]]:
    """The model and the inputs for each fault."""
    suffixes = ["", *(f"-{number}" for number in range(2, _MOST_FAULTS + 1))]
    return [(Path(folder, f"repro{suffix}.onnx"), Path(folder, f"inputs{suffix}.npz")) for suffix in suffixes]


@dataclass
class Blamer:
    trial: Trial
    elsewhere: Callable[[Elsewhere], AbstractContextManager[Trial]]  # a plain conversion on another engine
    seed: int
    repro: PathArg | None
    written: int = 0  # repro graphs
    growth: list[InnerError] = field(default_factory=list)  # of the first run that was traced

    def problems(
        self, prepared: PreparedModel, findings: list[Finding], expected: Feeds, attempt: Attempt
    ) -> list[Problem]:
        """`findings` are the scan's for the backend that ran."""
        trial = self.trial
        findings = [finding for finding in findings if attempt.failed or finding.severity == "error"]
        if trial.given_file and not attempt.failed:
            findings = left_in_file(findings, trial.given_file, prepared, prepared.analysis.target)
        if not attempt.failed and not findings:
            return []
        cutter = Cutter(prepared, self.seed)
        if isinstance(attempt.error, ConvertError) and (refused := list(self._unsupported(cutter, findings))):
            return refused
        if attempt.failed:
            trial.restart()
        if trial.given_file or trial.options:
            trial = trial.fresh()
            if attempt.failed and not (plain := trial.attempt(prepared, expected)).failed:
                return [self._problem_in_file(cutter, expected, attempt)]
            attempt = plain if attempt.failed else attempt
        nodes = prepared.source.nodes
        suspects = {nodes[name]: finding for finding in reversed(findings) for name in finding.nodes if name in nodes}
        search = Search(cutter, trial, attempt)
        culprits = self._culprits(search, suspects)
        # This converts the whole model again, so it waits until no node is to blame, or only for an output's number.
        if all(only_numbered_are_wrong(culprit.attempt) for culprit in culprits) and (
            misnamed := taken_names(prepared, trial, expected, attempt)
        ):
            return [misnamed]
        if attempt.failed and not culprits:
            culprits = list(islice(search.without_heirs(search.bisected()), _MOST_FAULTS))
        problems = [self._problem(cutter, culprit, suspects.get(culprit.node), attempt) for culprit in culprits]
        self._tell_apart(cutter, culprits, problems, attempt)
        if not attempt.failed:
            return [
                replace(p, message=f"The whole model's outputs agree this time, but alone, {p.message}")
                for p in problems
            ]
        if problems and attempt.error and all(problem.kind != attempt.kind for problem in problems):
            problems[0].kind, problems[0].message = attempt.kind, f"{attempt.message}. Alone, {problems[0].message}"
        problems = problems or [self._tie(prepared, node) for node in search.ties]
        return problems or [self._located(cutter, trial, attempt, Problem(attempt.kind, attempt.message))]

    def _unsupported(self, cutter: Cutter, findings: list[Finding]) -> Iterator[Problem]:
        """The scan knows them all, so nothing is converted again."""
        for finding in findings:
            if finding.kind == unsupported_op.RULE and finding.severity == "error":
                nodes, message = tuple(finding.nodes), finding.message.rstrip(".")
                message += f", which {counted(len(nodes), 'node')} use" if len(nodes) > 1 else ""
                problem = Problem("does-not-convert", message, finding.places[0], scan_advice(finding), nodes=nodes)
                problem.rule = finding.rule
                if (node := cutter.prepared.source.nodes.get(nodes[0])) and node in cutter.position:
                    self._write_repro(cutter, problem, [node], fold_constants=True)
                yield problem

    def _culprits(self, search: Search, suspects: dict[Node, Finding]) -> list[Culprit]:
        """Those that the quick ways find: the scan's suspects, and one run's inner tensors."""
        whole, cutter = search.whole, search.cutter
        upstream = cutter.ancestors([output.name for output in whole.wrong]) if whole.wrong else cutter.position
        # A write out of bounds may leave no trace in one run, so suspects are tried even when the outputs agree.
        by_severity = sorted(
            suspects, key=lambda node: (suspects[node].severity != "error", cutter.position.get(node, 0))
        )
        windows = [[node] for node in by_severity if node in upstream and cutter.can_stand_alone(node)][:_MOST_FAULTS]
        if whole.error:
            windows += [[node] for node in self._named_by_error(cutter, search.trial, whole)]
        # The trace comes first, since it leaves the cutter with onnxruntime's values.
        trace = self._trace(search.trial, cutter, whole) if whole.wrong else None
        found = {culprit.node: culprit for culprit in filter(None, map(search.within, windows))}
        misses = 0
        for window in trace.suspects() if trace else ():
            if misses == _MOST_MISSES or len(found) >= _MOST_FAULTS:
                break
            if search.inherits_from(found, window):
                continue
            if culprit := search.within(window) or search.within(cutter.with_producers(window)):
                search.blame_constant(culprit, suspects)
                found.setdefault(culprit.node, culprit)
            misses += culprit is None
        return list(search.without_heirs(found[node] for node in sorted(found, key=cutter.position.__getitem__)))

    def _trace(self, trial: Trial, cutter: Cutter, attempt: Attempt) -> Trace:
        trace = Trace(trial, cutter, [output.name for output in attempt.wrong])
        self.growth = self.growth or trace.growth()
        return trace

    def _named_by_error(self, cutter: Cutter, trial: Trial, whole: Attempt) -> list[Node]:
        """The command that crashed, or the ops in MNN's last words."""
        assert whole.error
        said = whole.error.message
        if (
            whole.kind == "crash"
            and trial.file
            and trial.engine.target.backend == "cpu"
            and trial.engine.kind == "package"
        ):
            try:
                arguments = os.path.abspath(trial.file), cutter.prepared.feeds
                trial.engine.host.call(MnnRunError, trial.file, mnn_calls.run_by_command, *arguments)
            except MnnRunError as error:
                said = error.stage.removeprefix(mnn_calls.RUNNING_COMMAND)
        names = {word.partition("_raster_")[0] for word in re.split(r"[\s,;=]+", said)}
        return [node for node in cutter.cuttable if not names.isdisjoint((node.name, *node.proto.output))][
            :_MOST_FAULTS
        ]

    def _problem(self, cutter: Cutter, culprit: Culprit, finding: Finding | None, whole: Attempt) -> Problem:
        others = [node.name for node in culprit.nodes if node is not culprit.node]
        advice = ""
        if finding:
            advice = scan_advice(finding)
        elif len(culprit.nodes) > FEW_NODES:
            advice = (
                f"This node is right on its own, and fails only after {len(others):,} others. {_size_advice(whole)}"
            )
        elif others:
            advice = f"This node is right on its own, and fails only after {listed(others)}."
        place, failure = cutter.prepared.analysis.place(culprit.node), culprit.attempt
        problem = Problem(failure.kind, failure.message, place, advice.rstrip(), nodes=(culprit.node.name, *others))
        problem.rule = finding.rule if finding else ""
        self._write_repro(cutter, problem, culprit.nodes, culprit.fold_constants)
        return problem

    def _tell_apart(self, cutter: Cutter, culprits: list[Culprit], problems: list[Problem], whole: Attempt) -> None:
        """Run each failing graph in floats and on MNN's CPU as well, to say which part of MNN is at fault."""
        engine = self.trial.engine
        pending = [pair for pair in zip(culprits, problems, strict=True) if pair[1].kind != "does-not-convert"]

        def right(where: Elsewhere) -> list[Problem]:
            with self.elsewhere(where) as trial:
                search = Search(cutter, trial, whole)
                return [problem for culprit, problem in pending if search.passes(culprit.nodes, culprit.fold_constants)]

        def explain(problem: Problem, cause: str, text: str) -> None:
            problem.cause, problem.advice = cause, f"{text} {problem.advice}".rstrip()

        for problem in right("in floats") if pending and engine.ran.half else ():
            explain(problem, "half precision", "At precision high the same backend gets this right.")
            if problem.kind == "wrong-values":
                problem.kind = "fp16-loss"
        pending = [pair for pair in pending if not pair[1].cause]
        if pending and engine.target.backend != "cpu":
            for problem in right("on the CPU"):
                text = f"MNN's CPU gets the same graph right, so the fault is in its {engine.target.label} backend."
                explain(problem, "backend", text)
            for problem in (problem for _, problem in pending if not problem.cause):
                text = (
                    "MNN's CPU gets it wrong too, so the fault is in the converter or in code that all backends share."
                )
                explain(problem, "all backends", text)

    def _write_repro(self, cutter: Cutter, problem: Problem, nodes: list[Node], fold_constants: bool) -> None:
        if self.repro is None or self.written == _MOST_FAULTS:
            return
        model, inputs = repro_files(self.repro)[self.written]
        with staging(model) as draft:
            subgraph = cutter.cut(nodes, fold_constants, str(draft))
            guard_outputs(models=[cutter.prepared.path], model=model, with_data=data_path(draft).exists())
            publish(draft, model)
        if subgraph.feeds:
            save_inputs(inputs, subgraph.feeds)
        else:
            inputs.unlink(missing_ok=True)  # an earlier reproducer's
        problem.repro, self.written = str(model), self.written + 1

    def _tie(self, prepared: PreparedModel, node: Node) -> Problem:
        message = "The two runtimes pick different ones among equal values here, so the outputs differ"
        advice = "With the same picks, a fresh conversion agrees throughout. Real weights and inputs seldom tie."
        # The user's file can't be run with the same picks, so it stays unproved.
        severity: Literal["error", "warning"] = "error" if self.trial.given_file else "warning"
        return Problem("tie", message, prepared.analysis.place(node), advice, severity, (node.name,))

    def _problem_in_file(self, cutter: Cutter, expected: Feeds, attempt: Attempt) -> Problem:
        """A plain conversion agrees, so the cause is an option of the converter, or else in the user's file."""
        cause, advice = option_advice(cutter.prepared, self.trial, expected)
        problem = Problem(
            attempt.kind, attempt.message, advice=f"{advice} {_size_advice(attempt)}".rstrip(), cause=cause
        )
        return self._located(cutter, self.trial, attempt, problem)

    def _located(self, cutter: Cutter, trial: Trial, attempt: Attempt, problem: Problem) -> Problem:
        """No part of the graph fails when converted alone, so look inside the .mnn file itself."""
        node = None
        if attempt.error:
            node = next(iter(self._named_by_error(cutter, trial, attempt)), None)
        else:
            trace = self._trace(trial, cutter, attempt)
            windows = () if attempt.drifts else trace.suspects()
            node = next((window[-1] for window in windows if window[-1] not in trial.forms), None)
            node = node or trace.first_beyond_tolerance()
        if node:
            problem.place, problem.nodes = cutter.prepared.analysis.place(node), (node.name,)
        if self.repro is not None:
            cutter.prepared.notices.append("--repro wrote nothing, since no plainly converted part of the model fails.")
        return problem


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
