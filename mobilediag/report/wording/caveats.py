"""What a baseline, an ignore or an assumption adds to a verdict."""

from mobilediag.base.phrases import listed
from mobilediag.report.wording.costs import QUANTITIES, measured_text
from mobilediag.report.wording.findings import amount
from mobilediag.report.wording.verdicts import assumed
from mobilediag.results import (
    Comparison,
    Finding,
    ModelResult,
)


def remarks(result: ModelResult) -> list[str]:
    """What a reader must know to weigh the verdict, for the formats without a header."""
    lines = [f"Sizes assumed: {sizes}; set them with --dim or --shape."] if (sizes := assumed(result.free_axes)) else []
    lines += result.notices
    if result.measurement:
        lines.append(f"Measured {measured_text(result.measurement)}.")
    if result.comparison:
        lines.append(f"Against {result.comparison.baseline}: {comparison_text(result.comparison, result)}.")
        improved = improvements(result.comparison)
        lines += [f"Improved: {listed(improved)}."] if improved else []
    return lines + [f"Accepted: {accepted_text(finding)}" for finding in result.accepted]


def comparison_text(comparison: Comparison, result: ModelResult) -> str:
    """`1 grew, 2 gone; regions 19 -> 40`."""
    kinds = [change.kind for change in comparison.changes]
    parts = [", ".join(f"{kinds.count(kind):,} {kind}" for kind in dict.fromkeys(kinds)) or "no finding changed"]
    parts += [f"{label} {old} -> {new}" for label, old, new in compared_totals(comparison, result) if old != new]
    return "; ".join(parts)


def compared_totals(comparison: Comparison, result: ModelResult) -> list[tuple[str, str, str]]:
    """Each total that the baseline holds: its label, its figure there, and its figure now."""
    return [
        (label, text(before), text(result.quantities[name]))
        for name, (label, text) in QUANTITIES.items()
        if (before := getattr(comparison, name, None)) is not None
    ]


def improvements(comparison: Comparison) -> list[str]:
    return [
        f"{change.rule}{change.node and f' at {change.node}'} "
        + (f"is gone ({change.detail})" if change.kind == "gone" else f"shrank {change.detail}")
        for change in comparison.changes
        if change.kind in ("shrank", "gone")
    ]


def accepted_text(finding: Finding) -> str:
    most = max((place.count for place in finding.places), default=0)
    size = f", {amount(most, finding.unit)}" if most and finding.unit else ""
    where = f" at {listed(finding.nodes, 5)}" if finding.places else ""
    why = f"ignored: {finding.reason}" if finding.accepted_by == "ignore" else "in the baseline"
    return f"{finding.rule} ({finding.severity}{size}){where}; {why}"
