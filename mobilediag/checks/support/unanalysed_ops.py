"""Ops that could not be analysed. Unknown is never a pass."""

from collections.abc import Iterator

from mobilediag.analysis import Analysis
from mobilediag.base.phrases import counted
from mobilediag.checks.faults import all_faults, fault_findings
from mobilediag.checks.support.unsupported_op import is_refused
from mobilediag.ir.plan import Skipped
from mobilediag.results import Finding, Suggestion

RULE = "unanalysed-ops"


def _is_refused(analysis: Analysis, item: Skipped) -> bool:
    node = analysis.node_of(item.op)
    return node is not None and is_refused(node.op_type, analysis.target.mnn)


def _nodes_with_errors(analysis: Analysis) -> set[str]:
    findings = fault_findings(analysis, list(all_faults().values()))
    return {node for finding in findings if finding.severity == "error" for node in finding.nodes}


def check(analysis: Analysis) -> Iterator[Finding]:
    # An op that MNN refuses or gets wrong has its own error, and whatever replaces it is analysed then.
    skipped = [item for item in analysis.plan.skipped if not _is_refused(analysis, item)]
    if skipped:
        broken = _nodes_with_errors(analysis)
        skipped = [item for item in skipped if item.op.origin not in broken]
    if not skipped:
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
