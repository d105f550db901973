"""What `fix` left as it was, and why."""

from collections.abc import Iterable, Iterator

from mobilediag.checks.cost.cpu_fallback import RULE as FALLBACK
from mobilediag.checks.precision.constants import RULE as HALF_RULE
from mobilediag.checks.support.unanalysed_ops import without_repeats
from mobilediag.fix_results import Left
from mobilediag.operations.fix.half_repair import half_problems
from mobilediag.operations.fix.rewriting import DOUBTFUL
from mobilediag.rewrites import actionable
from mobilediag.rewrites.engine.planner import NEEDS_STATIC
from mobilediag.rewrites.engine.repair import Revision, Scan
from mobilediag.run_results import VerifyResult
from mobilediag.target import Target

_NEEDS_HIGH = ", so the model needs precision High"


def left_by_scans(end: Revision) -> list[Left]:
    return _merged((left, scan.analysis.target) for scan in end.scans for left in _left_on(scan, end))


def left_in_half(runs: list[VerifyResult], obstacle: str) -> list[Left]:
    return _merged(
        (Left(HALF_RULE, "error", list(problem.nodes), f"{problem.message}.", obstacle + _NEEDS_HIGH), run.target)
        for problem, run in half_problems(runs)
    )


def _merged(found: Iterable[tuple[Left, Target]]) -> list[Left]:
    """What remains on several targets alike is given once."""
    distinct: dict[str, Left] = {}
    for left, target in found:
        distinct.setdefault(repr(left), left).targets.append(target)
    return list(distinct.values())


def _left_on(scan: Scan, end: Revision) -> Iterator[Left]:
    for finding in (finding for finding in without_repeats(scan.findings) if finding.severity != "note"):
        usual = "it would take more rounds; run fix again" if finding.places else "no single node causes it"
        usual = usual if actionable([finding]) else "fix has no rewrite for this rule"
        if finding.rule == "frozen-axis" or (finding.rule, finding.severity) == ("image-limit", "error"):
            usual = "it comes from a free axis, so it needs --static"
        by_reason: dict[str, list[str]] = {} if finding.places else {usual: []}
        for node in finding.nodes:
            reason = end.obstacles.get((finding.kind, node), usual)
            if finding.rule == FALLBACK and reason != NEEDS_STATIC:  # one finding holds many ops
                reason = "no form that the GPU runs costs less"
            by_reason.setdefault(reason, []).append(node)
        for reason, nodes in by_reason.items():
            is_lost = (finding.rule, finding.severity) == (HALF_RULE, "error") and reason not in DOUBTFUL.values()
            reason += _NEEDS_HIGH if is_lost else ""
            yield Left(finding.rule, finding.severity, nodes, finding.message, reason)
