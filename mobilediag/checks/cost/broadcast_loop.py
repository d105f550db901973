"""A broadcast that becomes a Loop of many commands."""

from mobilediag.analysis import Analysis
from mobilediag.backends import backend_traits, command_cost
from mobilediag.base.phrases import counted
from mobilediag.checks.cost.loops import LoopRule
from mobilediag.ir.plan import Loop
from mobilediag.target import releases


def _message(_: Loop, op_type: str, amount: str) -> str:
    return f"{op_type} broadcasts along separate axes, and becomes a Loop of {amount}."


def _cost_text(analysis: Analysis, loop: Loop) -> str:
    target, cost = analysis.target, analysis.costs[loop]
    if not backend_traits(target).is_gpu:
        return "The CPU prepares each command in createSession, and runs them one after another."
    refused = [release for release in releases.known() if command_cost(loop, target.on_release(release)).refusal]
    on_cpu = f"On MNN {releases.describe(refused)}, {target.label} leaves it to the CPU, with a copy each way."
    if cost.refusal:
        return on_cpu if refused else f"{target.label} leaves it to the CPU, with a copy each way."
    launches = f"{target.label} launches {counted(cost.launches, 'kernel')} for it on every run."
    return f"{launches} {on_cpu}" if refused else launches


_REMEDY = "Expand the smaller operand along one of the broadcast axes first."
_RULE = LoopRule("broadcast-loop", "broadcast", "commands", _message, _cost_text, _REMEDY, cheap_on_cpu=True)
check, MEASURE = _RULE.check, _RULE.measure
