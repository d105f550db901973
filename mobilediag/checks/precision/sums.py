"""For `fp16-range`: means of so many values that the target's half-precision sum can't hold them."""

from collections.abc import Callable, Iterator
from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.backends.half import SumKind, half_traits
from mobilediag.checks.precision.constants import HIGH_PRECISION, RULE
from mobilediag.checks.upgrades import reach
from mobilediag.ir.half import HALF_MAX, HALF_MAX_EXACT_INTEGER, HALF_OVERFLOW
from mobilediag.ir.plan import Kernel
from mobilediag.results import Finding, Severity, Suggestion
from mobilediag.target import Target

_STALLS = 2 * HALF_MAX_EXACT_INTEGER  # terms in one lane; of equal ones, half are lost
_CROWDED = HALF_MAX // 2  # terms whose total overflows if they average 2
_TROUBLES: dict[str, tuple[Severity, str, str]] = {
    "count": (
        "error",
        f"A mean of more than {HALF_MAX:,} values is taken in half precision, which can't hold their count.",
        "The result is 0 or NaN, whatever the values.",
    ),
    "stall": (
        "warning",
        "A mean of thousands of values is summed one by one in half precision.",
        "The total stops growing after about 2,048 values of one sign: 4,096 ones give 0.5.",
    ),
    "total": (
        "warning",
        "A mean of tens of thousands of values is summed in half precision before it is divided.",
        "The total is infinite once the values average 1 or 2.",
    ),
}
_REMEDY = Suggestion(
    f"Take the mean in steps of at most 1,024 values, such as one axis at a time, {HIGH_PRECISION}.",
    "y = ReduceMean(ReduceMean(x, axes=[-1]), axes=[-2])",
    "x.mean(-1, keepdim=True).mean(-2, keepdim=True)",
)


def sum_findings(analysis: Analysis) -> Iterator[Finding]:
    target = analysis.target
    for kernel in (*analysis.commands_by_type.get("Reduction", ()), *analysis.commands_by_type.get("Pooling", ())):
        if not isinstance(kernel, Kernel) or not (mean := _mean(kernel)) or mean[1] < _STALLS:
            continue
        trouble_on = partial(_trouble, target, *mean, kernel.outputs[0].size)
        if (trouble := trouble_on(target.mnn)) and not analysis.costs[kernel].refusal:
            severity, message, cost = _TROUBLES[trouble]
            hit, upgrade = reach(target, partial(_is_hit, trouble_on))
            places = [analysis.place(kernel.op, detail=f"{mean[1]:,} values")]
            yield Finding(RULE, severity, message, places, cost=cost, releases=hit, suggestion=_REMEDY, upgrade=upgrade)


def _is_hit(trouble_on: Callable[[str], str], release: str) -> bool:
    return bool(trouble_on(release))


def _mean(kernel: Kernel) -> tuple[SumKind, int] | None:
    """Its kind of sum and the terms in each, if it is a mean of floats."""
    params, source = kernel.params, kernel.inputs[0]
    if source.dtype != "float32" or not (params.get("operation") == "MEAN" or params.get("type") == "AVEPOOL"):
        return None
    if kernel.type == "Pooling" and not params.get("isGlobal"):
        return "pool", params.get("kernelX", 1) * params.get("kernelY", 1)
    return "global-pool" if kernel.type == "Pooling" else "mean", source.size // max(kernel.outputs[0].size, 1)


def _trouble(target: Target, kind: SumKind, terms: int, results: int, release: str) -> str:
    target = target.on_release(release)
    order = half_traits(target).order(kind, terms, results) if target.stores_half else None
    if order is None:
        return ""
    if terms >= HALF_OVERFLOW and not order.scales_terms:
        return "count"
    if terms >= _STALLS * order.lanes:
        return "stall"
    return "total" if terms > _CROWDED and not order.scales_terms else ""
