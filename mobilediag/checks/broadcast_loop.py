"""A broadcast that becomes a Loop of many commands."""

from collections.abc import Iterator
from functools import partial

from mobilediag import releases
from mobilediag.analysis import Analysis
from mobilediag.backends import command_cost
from mobilediag.checks.counting import batches, culprit, growth, severity_of, up_to
from mobilediag.ir.plan import Loop
from mobilediag.phrases import counted, product_text
from mobilediag.results import Finding, Suggestion

RULE = "broadcast-loop"


def check(analysis: Analysis) -> Iterator[Finding]:
    thresholds = analysis.thresholds(RULE)
    found = [
        (
            severity,
            loop,
            analysis.place(loop.op, count=loop.commands, detail=product_text(loop.factors), mnn_name=loop.name),
        )
        for loop in analysis.plan.loops
        if loop.kind == "broadcast" and (severity := severity_of(loop.commands, thresholds))
    ]
    for group in batches(found, lambda f: (f[0], f[2].op_type), lambda f: f[1].commands):
        severity, loop, first = group[0]
        arithmetic = f" ({first.detail})" if len(loop.factors) > 1 else ""
        yield Finding(
            RULE,
            severity,
            f"{first.op_type} broadcasts along separate axes, and becomes a Loop of "
            f"{up_to([place.count for _, _, place in group])} commands{arithmetic}.",
            [place for _, _, place in group],
            unit="commands",
            cost=_cost_text(analysis, loop),
            releases=analysis.target.judged_releases,
            growth=growth(analysis, partial(_commands_of, culprit(loop.op))),
            suggestion=Suggestion("Expand the smaller operand along one of the broadcast axes first."),
        )


def _commands_of(node: str, analysis: Analysis) -> int:
    return max((loop.commands for loop in analysis.plan.loops if culprit(loop.op) == node), default=0)


def _cost_text(analysis: Analysis, loop: Loop) -> str:
    target, cost = analysis.target, analysis.costs[loop]
    refused = [release for release in releases.known() if command_cost(loop, target.backend, release).refusal]
    on_cpu = f"On MNN {releases.describe(refused)}, {target.label} leaves it to the CPU, with a copy each way."
    if cost.refusal:
        return on_cpu if refused else f"{target.label} leaves it to the CPU, with a copy each way."
    launches = f"{target.label} launches {counted(cost.launches, 'kernel')} for it on every run."
    return f"{launches} {on_cpu}" if refused else launches
