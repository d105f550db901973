"""What a scan knows: the nodes to try first, and the target's faults that a run here can't show."""

from collections.abc import Collection, Iterator, Sequence

from mobilediag.analysis import Analysis
from mobilediag.base.rule_pages import all_rules
from mobilediag.checks import result_findings
from mobilediag.checks.faults import all_faults
from mobilediag.checks.faults.record import CORRUPTS, MAY_CRASH, STRAY
from mobilediag.checks.support import unanalysed_ops
from mobilediag.gate.config import Ignore
from mobilediag.gate.judge import Ignores, judge
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.loading import analyse
from mobilediag.operations.prepared import PreparedModel
from mobilediag.operations.verify.trial import Trial
from mobilediag.results import Finding, ModelResult
from mobilediag.rewrites import advise
from mobilediag.run_results import Problem
from mobilediag.target import Target, releases


def fault_findings(analysis: Analysis) -> list[Finding]:
    """The errors and the known faults. The range of half precision is left to the run."""
    findings = [
        finding
        for finding in result_findings(analysis)
        if all_rules()[finding.rule].category != "precision" and finding.rule != unanalysed_ops.RULE
    ]
    findings = [finding for finding in findings if finding.severity == "error" or finding.kind in all_faults()]
    advise(analysis, findings)
    return findings


def depends_on_the_heap(finding: Finding) -> bool:
    """Whether two runs of the same file may end differently."""
    fault = all_faults().get(finding.kind)
    return fault is not None and fault.effect in (CORRUPTS, MAY_CRASH, STRAY)


def left_in_file(findings: list[Finding], mnn_path: str, prepared: PreparedModel, target: Target) -> list[Finding]:
    """A .mnn file may come from a repaired copy of the graph."""
    if not findings:
        return []
    sizes = Sizes({port.name: prepared.feeds[port.name].shape for port in prepared.engine.ports(mnn_path)})
    kinds = {finding.kind for finding in fault_findings(analyse(mnn_path, target, sizes))}
    return [finding for finding in findings if finding.kind in kinds]


def scan_advice(finding: Finding) -> str:
    remedy = f" {finding.suggestion.summary}" if finding.suggestion else ""
    return f"`mobilediag scan` reports this node as {finding.kind}.{remedy}"


def not_ignored(
    prepared: PreparedModel, target: Target, findings: list[Finding], ignores: Sequence[Ignore]
) -> list[Finding]:
    scanned = ModelResult(prepared.path, "pass", target, findings=findings)
    judge(scanned, Ignores(ignores), None, "never")
    return scanned.findings


def unshown_faults(
    prepared: PreparedModel,
    trial: Trial,
    target: Target,
    findings: list[Finding],
    here: list[Finding],
    blamed: Collection[str],
    ignores: Sequence[Ignore],
) -> Iterator[Problem]:
    """The target's `findings`, but for those at the `blamed` nodes. `here` are those for what really ran."""
    ran, on_target = trial.engine.ran, not trial.emulates
    if trial.given_file:
        findings = left_in_file(findings, trial.given_file, prepared, target)
    same_release = bool(ran.mnn) and releases.resolve(ran.mnn)[0] == target.mnn
    present = {(finding.kind, node) for finding in here for node in finding.nodes}
    replaced = {node.name for node in trial.forms} if trial.uses_forms else set()
    for finding in not_ignored(prepared, target, findings, ignores):
        if not (places := [place for place in finding.places if place.node not in blamed]):
            continue
        fault, first = all_faults().get(finding.kind), places[0].node
        has_the_code = (on_target and same_release) or (finding.kind, first) in present
        has_the_kernel = not fault or not fault.backends or on_target
        has_the_precision = not fault or not fault.precisions or ran.half == target.stores_half
        nodes, message = tuple(dict.fromkeys(place.node for place in places)), finding.message.rstrip(".")
        problem = Problem("known-fault", "", places[0], scan_advice(finding), nodes=nodes, rule=finding.rule)
        if not (has_the_code and has_the_kernel and has_the_precision) or first in replaced:
            problem.message = (
                f"{message}. That holds for {target.label} on MNN {target.mnn}, and this run can't show it"
            )
            problem.severity = "error" if finding.severity == "error" else "warning"
            yield problem
        elif finding.severity == "error" and not blamed:
            by_luck = not on_target and depends_on_the_heap(finding)
            problem.message = f"{message}. It didn't show in this run" + (", which is luck" if by_luck else "")
            problem.severity = "error" if by_luck else "warning"
            yield problem
