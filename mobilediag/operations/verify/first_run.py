"""Run the whole model on both runtimes, with what doesn't depend on each other at the same time."""

from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, replace

import numpy as np

from mobilediag.errors import MobilediagError
from mobilediag.operations.prepared import PreparedModel
from mobilediag.operations.verify.emulation import HalfRun
from mobilediag.operations.verify.predicted import fault_findings
from mobilediag.operations.verify.request import Request
from mobilediag.operations.verify.response import Response, check_agreement
from mobilediag.operations.verify.trial import Trial
from mobilediag.results import Finding
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.runs import Feeds, Run
from mobilediag.runtime.side_process import TOO_LARGE_TO_HOLD_TWICE, SideProcess, size_of
from mobilediag.target import Target

_WORTH_A_PROCESS = 100_000  # bytes of an ONNX file; a smaller one is through before another process has started


@dataclass
class FirstRun:
    reference: Run
    response: Response
    findings: list[Finding]  # the scan's, for what ran
    findings_on_target: list[Finding]
    half: HalfRun | None  # if it ran meanwhile, on the file and the inputs that passed


def side_process_for(host: Engine, path: str) -> AbstractContextManager[SideProcess | None]:
    return closing(SideProcess(host)) if size_of(path) >= _WORTH_A_PROCESS else nullcontext()


def first_run(
    prepared: PreparedModel, trial: Trial, target: Target, request: Request, side: SideProcess | None
) -> FirstRun:
    """`side` converts during onnxruntime's run and the scan, and emulates during the runs in floats. It ends closed."""
    half = None
    if side:
        trial.convert_aside(prepared.file, side)
    with prepared.engine.keeping_onnx_loaded():
        trial.progress("Running onnxruntime")
        reference = reference_run(prepared, prepared.feeds, request.reference)
        findings = fault_findings(prepared.analysis)
        on_target = findings if prepared.analysis.target == target else fault_findings(prepared.analysis.on(target))
        if side:
            file, may_pass = trial.file_in_advance(), all(finding.severity != "error" for finding in findings)
            is_needed = trial.emulates and target.stores_half and may_pass
            if file and is_needed and size_of(file, f"{file}.weight") < TOO_LARGE_TO_HOLD_TWICE:
                half = HalfRun(prepared, file, target)
                half.start_aside(side)
            else:
                side.close()  # or the converter's memory would stay taken
        response = check_agreement(prepared, trial, reference.outputs, request.seed)
    if half and half.file == trial.file and not response.attempt.failed:
        half.wait()
    else:
        half = None
    if side:
        side.close()  # a search for the node needs the cores, and clears the folder
    return FirstRun(reference, response, findings, on_target, half)


def reference_run(prepared: PreparedModel, feeds: Feeds, known: tuple[Feeds, Run] | None = None) -> Run:
    """On onnxruntime, unless `known` is a run on these very inputs."""
    if known and known[0].keys() == feeds.keys() and all(np.array_equal(known[0][n], feeds[n]) for n in feeds):
        names = (value.name for value in prepared.source.graph.outputs)
        run = replace(known[1], outputs={name: known[1].outputs[name] for name in names})
    else:
        run = prepared.engine.run_onnx(prepared.file, feeds, optimise=False)
    for name, array in run.outputs.items():
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
            raise MobilediagError(f"output {name!r} is not a tensor of numbers, so it can't be compared", prepared.path)
    return run
