"""A MatMul that becomes a Loop of very many tiny products."""

from collections.abc import Iterator
from functools import partial
from math import prod

from mobilediag.analysis import Analysis
from mobilediag.checks.counting import batches, culprit, growth, severity_of, up_to
from mobilediag.ir.plan import Loop
from mobilediag.phrases import counted, product_text
from mobilediag.results import Finding, Suggestion

RULE = "high-rank-matmul"


def check(analysis: Analysis) -> Iterator[Finding]:
    thresholds = analysis.thresholds(RULE)
    found = [
        (
            severity,
            loop,
            analysis.place(loop.op, count=loop.iterations, detail=product_text(loop.factors), mnn_name=loop.name),
        )
        for loop in analysis.plan.loops
        if loop.kind == "matmul"
        and prod(loop.size) <= thresholds["tiny_product"]
        and (severity := severity_of(loop.iterations, thresholds))
    ]
    for group in batches(found, lambda f: (f[0], f[2].op_type, f[1].size), lambda f: f[1].iterations):
        severity, loop, first = group[0]
        rows, depth, columns = loop.size
        arithmetic = f" ({first.detail})" if " x " in first.detail else ""
        yield Finding(
            RULE,
            severity,
            f"{first.op_type} becomes a Loop of {up_to([place.count for _, _, place in group])} iterations"
            f"{arithmetic}, each a tiny product of [{rows},{depth}] by [{depth},{columns}].",
            [place for _, _, place in group],
            unit="iterations",
            cost=_cost_text(analysis, loop),
            releases=analysis.target.judged_releases,
            growth=growth(analysis, partial(_iterations_of, culprit(loop.op))),
            suggestion=Suggestion("Fold repeated batch axes into the rows, or multiply and sum."),
        )


def _iterations_of(node: str, analysis: Analysis) -> int:
    return max((loop.iterations for loop in analysis.plan.loops if culprit(loop.op) == node), default=0)


def _cost_text(analysis: Analysis, loop: Loop) -> str:
    target, cost = analysis.target, analysis.costs[loop]
    work = counted(prod(loop.size), "multiplication")
    if cost.refusal:
        return f"{target.label} leaves it to the CPU, which sets up every iteration for just {work}."
    return (
        f"{target.label} runs it as {counted(cost.launches, 'kernel')} that does just {work} per iteration, on every "
        "release; the CPU backend sets up each iteration on its own."
    )
