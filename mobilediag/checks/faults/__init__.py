"""Graphs that MNN gets wrong. Each fault is one `Fault` at the top level of some file under `known/`."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from importlib import import_module

from mobilediag.analysis import Analysis
from mobilediag.checks.faults import known
from mobilediag.checks.faults.record import Fault
from mobilediag.checks.faults.triggers import Blame
from mobilediag.checks.upgrades import reach
from mobilediag.results import Finding, Suggestion
from mobilediag.target import Target


@cache
def all_faults() -> dict[str, Fault]:
    modules = map(import_module, _module_names(known.__path__[0], known.__name__))
    faults = dict.fromkeys(item for module in modules for item in vars(module).values() if isinstance(item, Fault))
    by_kind = {fault.kind: fault for fault in faults}
    assert len(by_kind) == len(faults), "two faults have one kind"
    return by_kind


def _module_names(folder: str, package: str) -> Iterator[str]:
    for entry in sorted(name for name in os.listdir(folder) if name[0].isalpha()):
        name, suffix = os.path.splitext(entry)
        if suffix == ".py":
            yield f"{package}.{name}"
        elif not suffix:
            yield from _module_names(os.path.join(folder, entry), f"{package}.{name}")


def fault_findings(analysis: Analysis, faults: Iterable[Fault]) -> Iterator[Finding]:
    for fault, runner in _affecting(analysis, (each for each in faults if each.trigger.has_sites(analysis))):
        yield from _findings(analysis, fault, runner)


def fault_kinds(analysis: Analysis) -> set[str]:
    """The kinds of the faults that are errors. Quick on one target after another, since few are left to look for."""
    errors = (fault for fault in all_faults().values() if fault.severity == "error")
    suspects = analysis.shared_by(
        analysis.plan, "suspects", lambda: [f for f in errors if f.trigger.may_fire(analysis)]
    )
    return {
        fault.kind
        for fault, runner in _affecting(analysis, suspects)
        if any(not blame.unless for blame in _places(analysis, fault, runner is not analysis.target))
    }


def _affecting(analysis: Analysis, faults: Iterable[Fault]) -> Iterator[tuple[Fault, Target]]:
    target = analysis.target
    fallback = replace(target, backend="cpu", precision="high")  # what a GPU leaves to the CPU runs in floats
    runners = (target, fallback) if analysis.totals.on_cpu else (target,)
    return ((fault, runner) for fault in faults for runner in runners if fault.affects(runner))


def _findings(analysis: Analysis, fault: Fault, runner: Target) -> Iterator[Finding]:
    on_cpu = runner is not analysis.target
    blamed: dict[str, Finding] = {}
    for blame in _places(analysis, fault, on_cpu):
        finding = _finding(analysis, fault, runner, blame)
        blamed.setdefault(finding.places[0].node, finding)  # a node can become several commands
    batches = [axis for axis in analysis.model.free_axes if axis.assumed and axis.size == 1]
    for axis in batches if batches and fault.trigger.may_start_with_batch(analysis) else ():
        if larger := analysis.with_size(axis, 2):
            for blame in _places(larger, fault, on_cpu):
                finding = _finding(larger, fault, runner, blame)
                finding.severity = "warning"
                finding.message = f"Correct at the assumed {axis.name} of 1, but not from 2 on. {finding.message}"
                finding.growth = [f"starts at {axis.name} = 2; the shapes shown are for that size"]
                blamed.setdefault(finding.places[0].node, finding)
    yield from blamed.values()


def _places(analysis: Analysis, fault: Fault, on_cpu: bool) -> list[Blame]:
    places = fault.trigger.places(analysis, fault.kind, on_cpu)
    return analysis.shared_by(fault.trigger.basis(analysis), (fault, on_cpu), lambda: list(places))


def _finding(analysis: Analysis, fault: Fault, runner: Target, blame: Blame) -> Finding:
    place = analysis.place(blame.node, detail=blame.detail)
    hit, upgrade = reach(runner, fault.releases_on(runner.backend).__contains__)
    message = fault.message.format(op=place.op_type, backend=analysis.target.label)
    return Finding(
        fault.rule,
        "warning" if blame.unless else fault.severity,
        f"{message} It is right if {blame.unless}, which the file doesn't record." if blame.unless else message,
        [place],
        cost=fault.effect,
        releases=hit,
        suggestion=fault.remedy if isinstance(fault.remedy, Suggestion) else fault.workarounds.get(place.op_type),
        upgrade=upgrade,
        kind=fault.kind,
        evidence=fault.evidence_on(runner.backend),
    )
