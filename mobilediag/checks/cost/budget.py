"""A total beyond the budget that the user set."""

from collections.abc import Iterator

from mobilediag.analysis import Analysis
from mobilediag.results import Finding, Suggestion

RULE = "budget"


def check(analysis: Analysis) -> Iterator[Finding]:
    target = analysis.target
    for unit, budget in analysis.thresholds(RULE).items():
        if not budget:
            continue
        total = analysis.memory.session_bytes if unit == "memory" else getattr(analysis.totals, unit)
        if total > budget:
            amount = f"memory totals {total:,} bytes" if unit == "memory" else f"{unit} total {total:,}"
            yield Finding(
                RULE,
                "error",
                f"The model's {amount} on {target.label} with MNN {target.mnn}, "
                f"{total - budget:,} over the budget of {budget:,}.",
                unit="bytes" if unit == "memory" else unit,
                suggestion=Suggestion(f"Cut the largest shares, which --html charts, or raise the budget of {unit}."),
            )
