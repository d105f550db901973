"""A session's memory as the plain data that reports show."""

from mobilediag.analysis import Analysis
from mobilediag.backends.memory import Footprint
from mobilediag.checks.cost.memory import RULE, growth_lines, live_at_peak
from mobilediag.results import Finding, Memory, MemoryPoint

_MOST_BLOCKS = 8
_MOST_POINTS = 200


def memory_summary(analysis: Analysis, findings: list[Finding], with_growth: bool) -> Memory:
    """The growth costs one more reading of the model for each free axis, which a finding has paid for already."""
    held = analysis.memory
    return Memory(
        held.session_bytes, held.gpu_bytes, held.weights, held.activations, held.scratch,
        largest=live_at_peak(analysis, _MOST_BLOCKS),
        peak_node=held.moments[held.peak].command.op.origin if held.moments else "",
        timeline=_timeline(held),
        growth=growth_lines(analysis) if with_growth or any(each.rule == RULE for each in findings) else [],
        evidence=held.evidence,
        complete=not analysis.plan.skipped,
    )  # fmt: skip


def _timeline(held: Footprint) -> list[MemoryPoint]:
    step = max(-(-len(held.moments) // _MOST_POINTS), 1)
    stretches = (held.moments[start : start + step] for start in range(0, len(held.moments), step))
    fullest = ((max(stretch, key=lambda moment: moment.live), stretch[-1]) for stretch in stretches)
    return [MemoryPoint(moment.command.op.origin, moment.live, last.held) for moment, last in fullest]
