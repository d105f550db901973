"""What the two rules about large Loops share."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from mobilediag.analysis import Analysis
from mobilediag.base.phrases import product_text
from mobilediag.checks.cost.counting import batches, culprit, growth, severity_of, up_to
from mobilediag.ir.plan import Loop
from mobilediag.results import Finding, Place, Suggestion


@dataclass(frozen=True)
class LoopRule:
    rule: str
    unit: Literal["commands", "iterations"]  # the field of a Loop that it counts
    message: Callable[[Loop, str, str], str]  # from the worst Loop, its op type, and the count with its arithmetic
    cost: Callable[[Analysis, Loop], str]
    remedy: str

    def findings(self, analysis: Analysis, loops: Iterable[Loop]) -> Iterator[Finding]:
        thresholds = analysis.thresholds(self.rule)
        found = [
            (severity, loop, self._place(analysis, loop))
            for loop in loops
            if (severity := severity_of(getattr(loop, self.unit), thresholds))
        ]
        # Those that would read alike but for their count are one finding.
        for group in batches(found, lambda f: (f[0], self.message(f[1], f[2].op_type, "")), lambda f: f[2].count):
            severity, loop, first = group[0]
            places = [place for _, _, place in group]
            arithmetic = f" ({first.detail})" if " x " in first.detail else ""
            amount = f"{up_to([place.count for place in places])} {self.unit}{arithmetic}"
            yield Finding(
                self.rule,
                severity,
                self.message(loop, first.op_type, amount),
                places,
                unit=self.unit,
                cost=self.cost(analysis, loop),
                releases=analysis.target.judged_releases,
                growth=growth(analysis, partial(self._count_at, first.node)),
                suggestion=Suggestion(self.remedy),
            )

    def _place(self, analysis: Analysis, loop: Loop) -> Place:
        count = getattr(loop, self.unit)
        return analysis.place(loop.op, count=count, detail=product_text(loop.factors or [count]), mnn_name=loop.name)

    def _count_at(self, node: str, analysis: Analysis) -> int:
        return max((getattr(loop, self.unit) for loop in analysis.plan.loops if culprit(loop.op) == node), default=0)
