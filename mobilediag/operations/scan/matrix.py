"""The cost of one model on every backend and release."""

from dataclasses import replace

from mobilediag.analysis import Analysis
from mobilediag.backends import backend_traits, raster_cost
from mobilediag.checks.cost.region_explosion import RULE, raster_severity
from mobilediag.results import SEVERITIES, MatrixCell
from mobilediag.target import BACKENDS, releases


def cost_matrix(analysis: Analysis) -> list[MatrixCell]:
    cells: list[MatrixCell] = []
    for backend in BACKENDS:
        worked_out: dict[object, MatrixCell] = {}
        for release in releases.known():
            key = analysis.plan_on(release, backend), backend_traits(backend, release)
            if key not in worked_out:
                worked_out[key] = _cell(analysis, backend, release)
            cell = worked_out[key]
            if cells and replace(cells[-1], releases=()) == cell:
                cells[-1].releases += (release,)
            else:
                cells.append(replace(cell, releases=(release,)))
    return cells


def _cell(analysis: Analysis, backend: str, release: str) -> MatrixCell:
    costs, thresholds = analysis.costs_on(release, backend), analysis.thresholds(RULE)
    rasters = {
        raster: raster_cost(raster, backend, release) if costs[raster].refusal else costs[raster]
        for raster in analysis.plan_on(release, backend).rasters
    }
    severities = {raster_severity(raster, cost, thresholds) for raster, cost in rasters.items()}
    return MatrixCell(
        backend,
        releases=(),
        regions=sum(raster.regions for raster in rasters),
        launches=sum(cost.launches for cost in costs.values()),
        buffers=sum(cost.buffers for cost in costs.values()),
        on_cpu=sum(bool(cost.refusal) for cost in costs.values()),
        worst_raster=max((max(cost.buffers, cost.launches) for cost in rasters.values()), default=0),
        severity=next((level for level in SEVERITIES if level in severities), None),
    )
