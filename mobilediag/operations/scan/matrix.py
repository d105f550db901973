"""The cost of one model on every backend and release."""

from dataclasses import replace

from mobilediag.analysis import Analysis
from mobilediag.backends import backend_traits, raster_cost
from mobilediag.checks.cost.region_explosion import MEASURE
from mobilediag.results import SEVERITIES, MatrixCell
from mobilediag.target import BACKENDS, releases


def cost_matrix(analysis: Analysis) -> list[MatrixCell]:
    cells: list[MatrixCell] = []
    for backend in BACKENDS:
        worked_out: dict[object, MatrixCell] = {}
        for release in releases.known():
            there = analysis.on(replace(analysis.target, backend=backend, mnn=release))
            key = there.plan, backend_traits(there.target)
            if key not in worked_out:
                worked_out[key] = _cell(there)
            cell = worked_out[key]
            if cells and replace(cells[-1], releases=()) == cell:
                cells[-1].releases += (release,)
            else:
                cells.append(replace(cell, releases=(release,)))
    return cells


def _cell(analysis: Analysis) -> MatrixCell:
    totals, severities = analysis.totals, set(MEASURE.severities(analysis))
    costs = (raster_cost(raster, analysis.target) for raster in analysis.plan.rasters)
    return MatrixCell(
        analysis.target.backend, (), totals.regions, totals.launches, totals.buffers, totals.on_cpu,
        worst_raster=max((max(cost.buffers, cost.launches) for cost in costs), default=0),
        severity=next((level for level in SEVERITIES if level in severities), None),
    )  # fmt: skip
