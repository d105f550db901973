"""One model on every backend and release, and what follows from that for each platform."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache, partial
from itertools import product

from mobilediag.analysis import Analysis
from mobilediag.backends import backend_traits
from mobilediag.base.forking import in_fork
from mobilediag.base.grouping import grouped_by
from mobilediag.base.rule_pages import all_rules
from mobilediag.checks import is_about_cost, rule_findings
from mobilediag.checks.cost import memory
from mobilediag.checks.cost.region_explosion import RULE, raster_severity
from mobilediag.checks.faults import all_faults, fault_findings, fault_kinds
from mobilediag.checks.support.unanalysed_ops import without_repeats
from mobilediag.ir.plan import Raster
from mobilediag.results import SEVERITIES, BackendVerdict, Conclusion, Finding, MatrixCell
from mobilediag.target import ALL_BACKENDS, BACKENDS, releases

_Cells = dict[tuple[str, str], MatrixCell]  # by backend and release
# Of the releases. The oldest differ most, so these take about as long as all the others and the scan itself.
_SHARE_OF_A_FORK = 0.3


@contextmanager
def matrix_under_way(analysis: Analysis, may_fork: bool) -> Iterator[Callable[[], list[MatrixCell]]]:
    """Gives a function that finishes the matrix. If `may_fork`, the older releases are worked out during the block."""
    known = releases.known()
    split = int(len(known) * _SHARE_OF_A_FORK)
    older = partial(_cells, analysis, known[:split])
    with (in_fork if may_fork else nullcontext)(older) as older_cells:
        yield lambda: _in_runs(_cells(analysis, known[split:]) | older_cells())


def _cells(analysis: Analysis, some_releases: Sequence[str]) -> _Cells:
    return {
        (backend, release): _cell(analysis.on(replace(analysis.target, backend=backend, mnn=release, pinned=True)))
        for backend, release in product(BACKENDS, some_releases)
    }


def _in_runs(by_target: _Cells) -> list[MatrixCell]:
    """A cell for each run of releases that come to the same on a backend."""
    cells: list[MatrixCell] = []
    for backend in BACKENDS:
        for release in releases.known():
            cell = by_target[backend, release]
            if cells and replace(cells[-1], releases=()) == cell:
                cells[-1].releases += (release,)
            else:
                cells.append(replace(cell, releases=(release,)))
    return cells


def _cell(analysis: Analysis) -> MatrixCell:
    """Most releases agree on most things, so each part is worked out once for all that it depends on."""
    target = analysis.target
    costs = analysis.shared_by(id(analysis.form_costs), "cell", lambda: _costs(analysis))
    basis = analysis.graph, _limits(target.mnn), target.stores_half and target.backend
    kinds, errors = fault_kinds(analysis), analysis.shared_by(basis, "errors", lambda: _other_errors(analysis))
    if analysis.plan.skipped:
        errors = without_repeats([*errors, *fault_findings(analysis, map(all_faults().__getitem__, kinds))])
    kinds.update(finding.kind for finding in errors if finding.severity == "error")
    return replace(costs, backend=target.backend, errors=tuple(sorted(kinds)))


@cache
def _limits(release: str) -> tuple[str, ...]:
    return tuple(str(releases.limit(name, release)) for name in releases.table("limits"))


def _other_errors(analysis: Analysis) -> list[Finding]:
    findings = rule_findings(analysis, [rule for rule in all_rules() if not is_about_cost(rule)])
    return [finding for finding in findings if finding.severity == "error"]


def _costs(analysis: Analysis) -> MatrixCell:
    totals, thresholds = analysis.totals, analysis.thresholds(RULE)
    rasters = [command for command in analysis.forms if isinstance(command, Raster)]
    cost = analysis.raster_cost
    costs = list(map(cost, rasters))
    severities = {raster_severity(raster, cost(raster), thresholds) for raster in rasters if raster.regions > 1}
    return MatrixCell(
        analysis.target.backend, (), totals.regions, totals.launches, totals.buffers, totals.on_cpu,
        worst_raster=max((max(cost.buffers, cost.launches) for cost in costs), default=0),
        severity=next((level for level in SEVERITIES if level in severities), None),
    )  # fmt: skip


def conclusions(analysis: Analysis, cells: list[MatrixCell]) -> list[Conclusion]:
    by_backend = grouped_by(lambda cell: cell.backend, cells)
    verdicts = [_verdict(analysis.on_backend(backend), own) for backend, own in by_backend.items()]
    platforms = dict.fromkeys(platform for backend in ALL_BACKENDS.values() for platform in backend.platforms)
    return [
        Conclusion(platform, [each for each in verdicts if platform in ALL_BACKENDS[each.backend].platforms])
        for platform in platforms
    ]


def _obstacles(cell: MatrixCell) -> tuple[str, ...]:
    return (*cell.errors, RULE) if cell.severity == "error" else cell.errors


def _verdict(analysis: Analysis, cells: list[MatrixCell]) -> BackendVerdict:
    right = [cell for cell in cells if not _obstacles(cell)]
    on_gpu = [cell for cell in right if not cell.on_cpu and backend_traits(analysis.target).is_gpu]
    now = next(cell for cell in cells if analysis.target.mnn in cell.releases)
    return BackendVerdict(
        analysis.target.backend,
        right_on=tuple(release for cell in right for release in cell.releases),
        wholly_on_gpu=tuple(release for cell in on_gpu for release in cell.releases),
        errors=_obstacles(now),
        on_cpu=now.on_cpu,
        session_bytes=analysis.memory.session_bytes,
        memory_severity=memory.severity(analysis),
        memory_evidence=analysis.memory.evidence,
    )
