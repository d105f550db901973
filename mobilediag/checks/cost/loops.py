"""What the two rules about large Loops share."""

from collections.abc import Callable, Iterator, Set
from functools import partial
from typing import Literal, NamedTuple

from mobilediag.analysis import Analysis
from mobilediag.backends import backend_traits
from mobilediag.base.phrases import product_text
from mobilediag.checks.cost.counting import batches, growth, severity_of, up_to
from mobilediag.checks.measure import Measure
from mobilediag.ir.plan import Loop, LoopKind
from mobilediag.results import Finding, Place, Severity, Suggestion


class LoopRule(NamedTuple):
    rule: str
    kind: LoopKind
    unit: Literal["commands", "iterations"]  # the field of a Loop that it counts
    message: Callable[[Loop, str, str], str]  # from the worst Loop, its op type, and the count with its arithmetic
    cost: Callable[[Analysis, Loop], str]
    remedy: str
    counts: Callable[[Analysis, Loop], bool] = lambda *_: True  # whether a Loop of that kind is its concern
    cheap_on_cpu: bool = False  # its cost lies in launches and crossings, so without a GPU it is only a note

    @property
    def measure(self) -> Measure:
        return Measure(self._largest, lambda analysis: self._severities(analysis).values())

    def _severities(self, analysis: Analysis) -> dict[Loop, Severity | None]:
        thresholds = analysis.thresholds(self.rule)
        if self.cheap_on_cpu and not backend_traits(analysis.target).is_gpu:
            thresholds = {"note": thresholds["error"]}
        loops = (loop for loop in analysis.plan.loops if loop.kind == self.kind and self.counts(analysis, loop))
        return {loop: severity_of(getattr(loop, self.unit), thresholds) for loop in loops}

    def _largest(self, analysis: Analysis, nodes: Set[str]) -> int:
        loops = (loop for loop in analysis.plan.loops if loop.kind == self.kind and not nodes.isdisjoint(loop.nodes))
        return max((getattr(loop, self.unit) for loop in loops), default=0)

    def check(self, analysis: Analysis) -> Iterator[Finding]:
        found = [
            (level, loop, self._place(analysis, loop)) for loop, level in self._severities(analysis).items() if level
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
                growth=growth(analysis, partial(self._largest, nodes={first.node})),
                suggestion=Suggestion(self.remedy),
            )

    def _place(self, analysis: Analysis, loop: Loop) -> Place:
        count = getattr(loop, self.unit)
        return analysis.place(loop.op, count=count, detail=product_text(loop.factors or [count]), mnn_name=loop.name)
