"""One number for what a graph costs on a target, so that candidates can be compared. The unit is a kernel launch.

The weights are round figures for a phone GPU, not measurements: they rank candidates, and are never shown as times.
"""

from typing import NamedTuple

from mobilediag.analysis import Analysis
from mobilediag.backends import Cost, raster_cost
from mobilediag.base.rule_pages import all_rules
from mobilediag.checks import measure_of
from mobilediag.checks.cost.islands import islands
from mobilediag.ir.plan import Command, Loop, Raster

_ELEMENTS_PER_LAUNCH = 250_000  # read or written: half a megabyte in half precision
_REGIONS_PER_LAUNCH = 100  # where the backend batches them
_ITERATIONS_PER_LAUNCH = 200  # of a MatMul's Loop
_FALLBACK = 20  # for each island on the CPU: waiting for the GPU, and starting it again
_FALLBACK_PASSES = 4  # the copies each way, and the CPU's own pass
_BYTES_PER_LAUNCH = 4_000_000  # of the session's memory


class Score(NamedTuple):
    """Compared in this order."""

    errors: int = 0
    warnings: int = 0
    cost: float = 0


def _work(command: Command, cost: Cost) -> float:
    written = sum(tensor.size for tensor in command.outputs)
    if isinstance(command, Raster):
        scattered = any(family.first.axes[-1].src > 1 < family.first.axes[-1].size for family in command.families[:1])
        moved, listed = (2 + scattered) * written, command.regions / _REGIONS_PER_LAUNCH
    else:
        moved, listed = written + sum(tensor.size for tensor in command.inputs), 0
    if isinstance(command, Loop):
        listed = command.iterations * (command.kind == "matmul") / _ITERATIONS_PER_LAUNCH
        listed += command.commands - 1 if cost.refusal else 0
    passes = moved / _ELEMENTS_PER_LAUNCH
    return listed + cost.launches + cost.buffers + (1 + _FALLBACK_PASSES * passes if cost.refusal else passes)


def score(analysis: Analysis) -> Score:
    severities = [
        level for rule in all_rules() if (measure := measure_of(rule)) for level in measure.severities(analysis)
    ]
    work = sum(_work(command, cost) for command, cost in analysis.costs.items())
    # A Raster that falls back still lists its regions.
    work += sum(
        raster_cost(raster, analysis.target).launches
        for raster in analysis.plan.rasters
        if analysis.costs[raster].refusal
    )
    work += _FALLBACK * len(set(islands(analysis).values())) + analysis.memory.session_bytes / _BYTES_PER_LAUNCH
    return Score(severities.count("error"), severities.count("warning"), work)


def total(scores: list[Score]) -> Score:
    return Score(*map(sum, zip(*scores, strict=True)))


def no_worse(before: Score, after: Score) -> bool:
    """Fewer errors are worth any cost. Otherwise neither the findings nor the cost may grow."""
    return after.errors < before.errors or (after[:2] <= before[:2] and after.cost < before.cost)
