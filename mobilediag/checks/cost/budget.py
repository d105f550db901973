"""A total beyond the budget that the user set."""

from collections.abc import Iterator

from mobilediag.analysis import Analysis
from mobilediag.results import Finding, Suggestion

RULE = "budget"


def check(analysis: Analysis) -> Iterator[Finding]:
    target = analysis.target
    for unit, budget in analysis.thresholds(RULE).items():
        if budget and (total := getattr(analysis.totals, unit)) > budget:
            yield Finding(
                RULE,
                "error",
                f"The model's {unit} total {total:,} on {target.label} with MNN {target.mnn}, "
                f"{total - budget:,} over the budget of {budget:,}.",
                unit=unit,
                suggestion=Suggestion(f"Cut the largest shares, which --html charts, or raise the budget of {unit}."),
            )
