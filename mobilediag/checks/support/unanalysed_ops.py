"""Ops that could not be analysed. Unknown is never a pass."""

from collections.abc import Iterator

from mobilediag.analysis import Analysis
from mobilediag.base.phrases import counted
from mobilediag.ir.plan import Skipped
from mobilediag.results import Finding, Suggestion

RULE = "unanalysed-ops"


def check(analysis: Analysis) -> Iterator[Finding]:
    if not (skipped := analysis.plan.skipped):
        return
    by_node: dict[str, Skipped] = {}
    # The places where it starts come first: they are the ones to act on.
    for item in sorted(skipped, key=lambda item: not item.starts_here):
        by_node.setdefault(item.op.origin, item)
    places = [analysis.place(item.op, detail=item.reason) for item in by_node.values()]
    risky = len({item.op.origin for item in skipped if item.could_make_regions})
    first = places[0]
    remedy = "Check these with --measure, or replace them with standard ops."
    if any("depends on data" in place.detail or "not known before" in place.detail for place in places):
        remedy = "Give real inputs with --inputs data.npz, so that a run settles their shapes."
    elif "data file" in first.detail:
        remedy = "Put the model's external data file beside it."
    yield Finding(
        RULE,
        "error" if risky else "warning",
        f"{counted(len(places), 'op')} could not be analysed, starting at {first.op_type}: {first.detail}.",
        places,
        cost=f"{risky:,} of them could make regions that the totals leave out."
        if risky
        else "None of them can make regions.",
        suggestion=Suggestion(remedy),
    )


def without_repeats(findings: list[Finding]) -> list[Finding]:
    """An op that must be replaced needn't also be called unanalysed, but only while its own error stands."""
    errors = (finding for finding in findings if finding.severity == "error" and finding.rule != RULE)
    replaced = {node for finding in errors for node in finding.nodes}
    return [finding for finding in findings if finding.rule != RULE or not replaced.issuperset(finding.nodes)]
