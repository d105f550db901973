"""A MatMul that becomes a Loop of very many tiny products."""

from math import prod

from mobilediag.analysis import Analysis
from mobilediag.backends import backend_traits
from mobilediag.base.phrases import counted, shape_text
from mobilediag.checks.cost.loops import LoopRule
from mobilediag.ir.plan import Loop

RULE = "high-rank-matmul"


def _is_tiny(analysis: Analysis, loop: Loop) -> bool:
    return prod(loop.size) <= analysis.thresholds(RULE)["tiny_product"]


def _message(loop: Loop, op_type: str, amount: str) -> str:
    left, right = shape_text(loop.size[:2]), shape_text(loop.size[1:])
    return f"{op_type} becomes a Loop of {amount}, each a tiny product of {left} by {right}."


def _cost_text(analysis: Analysis, loop: Loop) -> str:
    target, cost = analysis.target, analysis.costs[loop]
    work = counted(prod(loop.size), "multiplication")
    if not backend_traits(target).is_gpu:
        return f"The CPU sets up every iteration for just {work}."
    if cost.refusal:
        return f"{target.label} leaves it to the CPU, which sets up every iteration for just {work}."
    return (
        f"{target.label} runs it as {counted(cost.launches, 'kernel')} that does just {work} per iteration, on every "
        "release; the CPU backend sets up each iteration on its own."
    )


_REMEDY = "Fold repeated batch axes into the rows, or multiply and sum."
_RULE = LoopRule(RULE, "matmul", "iterations", _message, _cost_text, _REMEDY, _is_tiny)
check, MEASURE = _RULE.check, _RULE.measure
