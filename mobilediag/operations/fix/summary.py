"""From the scans before and after, and the proof, to what `fix` returns."""

from collections.abc import Iterator

from mobilediag.analysis import Analysis
from mobilediag.base.phrases import bytes_text
from mobilediag.checks.cost.cpu_fallback import RULE as FALLBACK
from mobilediag.checks.precision.constants import RULE as HALF_RULE
from mobilediag.fix_results import FixResult, Left, OtherTarget, Outcome, ReleaseCost, Rewritten
from mobilediag.operations.fix.half_repair import NEEDS_HIGH, left_in_half
from mobilediag.operations.fix.on_mnn import converter_commands
from mobilediag.operations.fix.proving import Proved
from mobilediag.operations.fix.quantised_proof import REQUANTISING
from mobilediag.operations.scan.summary import summarise
from mobilediag.rewrites import actionable
from mobilediag.rewrites.engine.choose import shown_target
from mobilediag.rewrites.engine.describe import suggestion
from mobilediag.rewrites.engine.planner import NEEDS_STATIC
from mobilediag.rewrites.engine.repair import Revision, Scan
from mobilediag.target import Target

_NOTICED_BYTES = 16_000_000  # of growth in memory
# Rewrites that hold on most inputs only. Where the proof fails with them, the others are still worth having.
DOUBTFUL = {
    "finite-mask": "a finite mask changes rows that the proof's inputs close whole, as left padding does; "
    "give --inputs without such rows if the app ignores them"
}


def add_proof(result: FixResult, proved: Proved) -> None:
    result.proof, result.large_values, result.on_mnn = proved.proof, proved.large_values, proved.on_mnn
    result.notices += proved.notices
    result.left += left_in_half(proved.on_mnn, proved.obstacle)
    verdicts = {result.verdict, *(run.verdict for run in proved.on_mnn)}
    if not proved.is_equal:
        result.outcome, result.verdict = "disproved", "fail"
    elif verdicts != {"pass"}:
        result.verdict = "fail" if "fail" in verdicts else "error"


def name_output(result: FixResult, output: str, requantised: set[Target]) -> None:
    scans = [result.after, *(other.after for other in result.other_targets)]
    result.output = output
    for scan in scans:
        scan.path = output
    for run in result.on_mnn:
        run.path = output
    if result.verdict == "pass":
        options = [scan.target.converter + (REQUANTISING if scan.target in requantised else ()) for scan in scans]
        result.commands = converter_commands(output, options)


def fix_result(start: Revision, end: Revision, notices: list[str], if_changed: Outcome) -> FixResult:
    pairs = list(zip(start.scans, end.scans, strict=True))
    first, *others = (OtherTarget(summarise(*old), summarise(*new)) for old, new in pairs)
    passes = all(scans.after.verdict == "pass" for scans in (first, *others))
    outcome = "unchanged" if end.model.proto is start.model.proto else if_changed
    result = FixResult(first.before.path, None, "pass" if passes else "fail", outcome, first.before, first.after)
    result.notices, result.left, result.other_targets = notices, _left(end), others
    for finding, place, choice, origin, _ in end.applied:
        result.rewrites.append(
            Rewritten(
                origin.name, origin.op_type, finding.rule, choice.rewrite, finding.unit, place.count, choice.left,
                choice.draft.exact, suggestion(choice.draft), place.source,
            )
        )  # fmt: skip
    for old, new in pairs:
        target = old.analysis.target
        shown = [shown_target(item.finding, old.analysis.target).mnn for item in end.applied if item.target == target]
        for release in dict.fromkeys((*shown, target.mnn)):
            regions, launches, buffers, on_cpu, memory = zip(
                _totals(old.analysis, release), _totals(new.analysis, release), strict=True
            )
            result.costs.append(ReleaseCost(release, regions, launches, buffers, on_cpu, target.backend, memory))
        if notice := _memory_notice(old.analysis, new.analysis):
            result.notices.append(notice)
    return result


def _totals(analysis: Analysis, release: str) -> tuple[int, ...]:
    there = analysis.on_release(release)
    totals = there.totals
    return totals.regions, totals.launches, totals.buffers, totals.on_cpu, there.memory.session_bytes


def _memory_notice(old: Analysis, new: Analysis) -> str:
    """Unanalysed ops make the first figure a lower bound, so then a larger one shows no growth."""
    before, after = old.memory.session_bytes, new.memory.session_bytes
    if old.totals.unanalysed or after - before <= max(before // 4, _NOTICED_BYTES):
        return ""
    return f"The rewrites raise the memory on {old.target.label} from {bytes_text(before)} to {bytes_text(after)}."


def _left(end: Revision) -> list[Left]:
    """What remains on several targets alike is given once."""
    distinct: dict[str, Left] = {}
    for scan in end.scans:
        for left in _left_on(scan, end):
            distinct.setdefault(repr(left), left).targets.append(scan.analysis.target)
    return list(distinct.values())


def _left_on(scan: Scan, end: Revision) -> Iterator[Left]:
    for finding in (finding for finding in scan.findings if finding.severity != "note"):
        usual = (
            "it would take more rounds; run fix again" if actionable([finding]) else "fix has no rewrite for this rule"
        )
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
            reason += NEEDS_HIGH if is_lost else ""
            yield Left(finding.rule, finding.severity, nodes, finding.message, reason)
