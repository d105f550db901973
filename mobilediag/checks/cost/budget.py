"""A total beyond the budget that the user set."""

from collections.abc import Iterator

from mobilediag.analysis import Analysis
from mobilediag.results import Finding, Suggestion

RULE = "budget"


def check(analysis: Analysis) -> Iterator[Finding]:
    target = analysis.target
    for unit, budget in analysis.thresholds(RULE).items():
        if budget and (total := _total(analysis, unit)) > budget:
            yield Finding(
                RULE,
                "error",
                f"The model's {unit} total {total:,} on {target.label} with MNN {target.mnn}, "
                f"{total - budget:,} over the budget of {budget:,}.",
                unit=unit,
                suggestion=Suggestion(f"Cut the largest shares, which --html charts, or raise the budget of {unit}."),
            )


def _total(analysis: Analysis, unit: str) -> int:
    if unit == "regions":
        return sum(raster.regions for raster in analysis.plan.rasters)
    return sum(cost.launches for cost in analysis.costs.values())
