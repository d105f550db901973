"""A file for each rewrite, named after it. `scan`'s advice and `fix`'s new nodes both come from its `REWRITE`."""

from collections.abc import Sequence

from mobilediag.analysis import Analysis
from mobilediag.checks import is_about_cost, rewrites_for
from mobilediag.checks.faults import all_faults
from mobilediag.results import Finding


def actionable(findings: Sequence[Finding]) -> list[Finding]:
    """The errors and warnings that rewrites exist for, wrong results first. A note needs no action."""
    wanted = [finding for finding in findings if finding.severity != "note" and rewrites_for(finding)]
    return sorted(wanted, key=lambda finding: is_about_cost(finding.rule))


def advise(analysis: Analysis, findings: Sequence[Finding]) -> None:
    """Give each place its count after `fix`, and each finding the rewrite that `fix` would choose."""
    for finding in findings:
        if analysis.source and (fault := all_faults().get(finding.kind)) and fault.cured_whole:
            for place in finding.places:
                place.count_after_fix = 0
    if wanted := actionable(findings):
        from mobilediag.rewrites.engine.advice import add_advice

        add_advice(analysis, wanted)
