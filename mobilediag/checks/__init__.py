"""The rules. `rules/a-b.md` is checked by `check(analysis)` in `<its category>/a_b.py`, and by its faults' records."""

from collections.abc import Collection, Iterable, Sequence
from importlib import import_module
from types import ModuleType

from mobilediag.analysis import Analysis
from mobilediag.base.rule_pages import all_rules
from mobilediag.checks.faults import all_faults, fault_findings
from mobilediag.checks.measure import Measure
from mobilediag.results import SEVERITIES, Finding


def run_checks(analysis: Analysis, rules: Collection[str] | None = None) -> list[Finding]:
    """The findings of the given rules or of all, worst first."""
    rules = all_rules() if rules is None else rules
    findings = rule_findings(analysis, rules)
    findings += fault_findings(analysis, [fault for fault in all_faults().values() if fault.rule in rules])
    return _grouped(findings)


def rule_findings(analysis: Analysis, rules: Iterable[str]) -> list[Finding]:
    """Those of the rules' own checks, without their faults' records."""
    findings = [finding for rule in rules if (module := _module(rule)) for finding in module.check(analysis)]
    for finding in findings:
        if all_rules()[finding.rule].evidence == "run":  # elsewhere it may depend on the backend, and the check says
            finding.evidence = "run"
    return findings


def is_about_cost(rule: str) -> bool:
    """Every other rule is about whether the model runs, and runs right."""
    return all_rules()[rule].category == "cost"


def result_findings(analysis: Analysis) -> list[Finding]:
    """The errors and warnings about whether the model runs right."""
    findings = run_checks(analysis, [rule for rule in all_rules() if not is_about_cost(rule)])
    return [finding for finding in findings if finding.severity != "note"]


def measure_of(rule: str) -> Measure | None:
    """None for a rule that counts nothing."""
    return getattr(_module(rule), "MEASURE", None)


def rewrites_for(finding: Finding) -> Sequence[str]:
    """The names of the rewrites that may cure it. Of two that cost the same, the earlier one wins."""
    fault = all_faults().get(finding.kind)
    return fault.rewrites if fault else all_rules()[finding.rule].rewrites


def _module(rule: str) -> ModuleType | None:
    category = all_rules()[rule].category
    return None if category == "faults" else import_module(f"{__name__}.{category}.{rule.replace('-', '_')}")


def _weight(finding: Finding) -> tuple[int, int, str]:
    return SEVERITIES.index(finding.severity), -max((place.count for place in finding.places), default=0), finding.rule


def _grouped(findings: Iterable[Finding]) -> list[Finding]:
    """Findings that say the same thing become one with many places, which keeps the worst place's details."""
    groups: dict[tuple[object, ...], Finding] = {}
    for finding in sorted(findings, key=_weight):
        first = groups.setdefault((finding.kind, finding.severity, finding.message, finding.releases), finding)
        if first is not finding:
            first.places += finding.places
    return list(groups.values())
