"""A MatMul that becomes a Loop of very many tiny products."""

from collections.abc import Iterator
from math import prod

from mobilediag.analysis import Analysis
from mobilediag.base.phrases import counted, shape_text
from mobilediag.checks.cost.loops import LoopRule
from mobilediag.ir.plan import Loop
from mobilediag.results import Finding

RULE = "high-rank-matmul"


def check(analysis: Analysis) -> Iterator[Finding]:
    tiny = analysis.thresholds(RULE)["tiny_product"]
    loops = (loop for loop in analysis.plan.loops if loop.kind == "matmul" and prod(loop.size) <= tiny)
    remedy = "Fold repeated batch axes into the rows, or multiply and sum."
    return LoopRule(RULE, "iterations", _message, _cost_text, remedy).findings(analysis, loops)


def _message(loop: Loop, op_type: str, amount: str) -> str:
    left, right = shape_text(loop.size[:2]), shape_text(loop.size[1:])
    return f"{op_type} becomes a Loop of {amount}, each a tiny product of {left} by {right}."


def _cost_text(analysis: Analysis, loop: Loop) -> str:
    target, cost = analysis.target, analysis.costs[loop]
    work = counted(prod(loop.size), "multiplication")
    if cost.refusal:
        return f"{target.label} leaves it to the CPU, which sets up every iteration for just {work}."
    return (
        f"{target.label} runs it as {counted(cost.launches, 'kernel')} that does just {work} per iteration, on every "
        "release; the CPU backend sets up each iteration on its own."
    )
