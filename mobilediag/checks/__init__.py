"""The rules. `rules/a-b.md` is checked by `check(analysis)` in `checks/<its category>/a_b.py`."""

from collections.abc import Iterable
from importlib import import_module

from mobilediag.analysis import Analysis
from mobilediag.base.rule_pages import all_rules
from mobilediag.results import SEVERITIES, Finding


def run_checks(analysis: Analysis, rules: Iterable[str] | None = None) -> list[Finding]:
    """The findings of the given rules or of all, worst first."""
    names = (f"{all_rules()[rule].category}.{rule.replace('-', '_')}" for rule in rules or all_rules())
    checks = [import_module(f"{__name__}.{name}").check for name in names]
    return grouped(finding for check in checks for finding in check(analysis))


def _weight(finding: Finding) -> tuple[int, int]:
    return SEVERITIES.index(finding.severity), -max((place.count for place in finding.places), default=0)


def grouped(findings: Iterable[Finding]) -> list[Finding]:
    """Findings that say the same thing become one with many places, which keeps the worst place's details."""
    groups: dict[tuple[object, ...], Finding] = {}
    for finding in sorted(findings, key=_weight):
        first = groups.setdefault((finding.rule, finding.severity, finding.message, finding.releases), finding)
        if first is not finding:
            first.places += finding.places
    return list(groups.values())
