"""A Raster that is costly on the target, blamed on the op that made its regions."""

from collections.abc import Iterator, Mapping, Set
from functools import partial
from typing import NamedTuple

from mobilediag.analysis import Analysis
from mobilediag.backends import BackendTraits, Cost, backend_traits, raster_cost
from mobilediag.base.phrases import counted, product_text
from mobilediag.checks.cost.counting import batches, growth, severity_of, up_to
from mobilediag.checks.cost.region_bound import bound_on
from mobilediag.checks.measure import Measure
from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import Plan, Raster
from mobilediag.results import SEVERITIES, Finding, Place, Severity, Suggestion
from mobilediag.target import releases

RULE = "region-explosion"
_FIXED_LAUNCHES = 2  # clearing and converting a Raster's output


class Hit(NamedTuple):
    raster: Raster
    cost: Cost
    severity: Severity
    release: str

    @property
    def load(self) -> int:
        return max(self.cost.buffers, self.cost.launches)


def raster_severity(raster: Raster, cost: Cost, thresholds: Mapping[str, int]) -> Severity | None:
    return _severity(raster.regions, cost, thresholds)


def _severity(regions: int, cost: Cost, thresholds: Mapping[str, int]) -> Severity | None:
    if regions >= thresholds["batched_error"]:
        return "error"
    levels = {level: thresholds[level] for level in ("error", "warning")}
    severity = severity_of(max(cost.buffers, cost.launches), levels)
    return severity or ("note" if regions >= thresholds["batched_note"] else None)


def _severities(analysis: Analysis) -> Iterator[Severity | None]:
    """A Raster that falls back is judged as if it ran on the GPU."""
    thresholds = analysis.thresholds(RULE)
    for raster in analysis.plan.rasters:
        if raster.regions > 1:
            yield raster_severity(raster, raster_cost(raster, analysis.target), thresholds)


def _most_regions(analysis: Analysis, nodes: Set[str]) -> int:
    return max((raster.regions for raster in analysis.plan.rasters if not nodes.isdisjoint(raster.nodes)), default=0)


MEASURE = Measure(_most_regions, _severities)


class _Judge:
    """The costly Rasters of each release, by the node to blame."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.thresholds = analysis.thresholds(RULE)
        self._hits: dict[object, dict[str, list[Hit]]] = {}
        self._harmless: dict[str, bool] = {}
        # Where regions are batched by source, only a Raster of very many sources or regions can be costly. Lowering
        # the model for thirty releases to learn that there is none would take most of a scan.
        self._batching_suffices = 2 * _most_sources(analysis.plan) + _FIXED_LAUNCHES < self.thresholds[
            "warning"
        ] and all(raster.regions < self.thresholds["batched_error"] // 100 for raster in analysis.plan.rasters)

    def hits(self, release: str) -> dict[str, list[Hit]]:
        analysis, target = self.analysis, self.analysis.target.on_release(release)
        traits = backend_traits(target)
        predictable = release != analysis.target.mnn and release not in analysis.measured
        if predictable and traits.merging == "by-source" and self._batching_suffices:
            return {}
        if predictable and self._is_harmless(release, traits):
            return {}
        plan = analysis.on_release(release).plan
        if (plan, traits) not in self._hits:
            found = self._hits[plan, traits] = {}
            fewest = min((self.thresholds["warning"] - _FIXED_LAUNCHES) // 2, *self.thresholds.values())
            for raster in (raster for raster in plan.rasters if raster.regions >= fewest):
                cost = raster_cost(raster, target)
                if severity := raster_severity(raster, cost, self.thresholds):
                    found.setdefault(raster.op.origin, []).append(Hit(raster, cost, severity, release))
        return self._hits[plan, traits]

    def _is_harmless(self, release: str, traits: BackendTraits) -> bool:
        if release not in self._harmless:
            regions, sources = bound_on(self.analysis, release)
            copies = sources if traits.merging == "by-source" and not traits.region_buffers else regions
            worst = Cost(launches=copies + sources + _FIXED_LAUNCHES)
            self._harmless[release] = not _severity(regions, worst, self.thresholds)
        return self._harmless[release]

    def severity(self, node: str, release: str) -> Severity | None:
        return min((hit.severity for hit in self.hits(release).get(node, ())), key=SEVERITIES.index, default=None)

    def cured_from(self, nodes: set[str]) -> str:
        """The release from which on none of the nodes is worse than a note."""
        cure = ""
        for release in reversed(releases.known()):
            if any(self.severity(node, release) in ("error", "warning") for node in nodes):
                break
            cure = release
        return cure


def _most_sources(plan: Plan) -> int:
    """The most tensors that one Raster could read, if everything fused."""
    sources: dict[Tensor, int] = {}
    for raster in plan.rasters:
        sources[raster.output] = min(sum(sources.get(tensor, 1) for tensor in raster.inputs), 1 << 32)
    return max(sources.values(), default=0)


def check(analysis: Analysis) -> Iterator[Finding]:
    judge, target = _Judge(analysis), analysis.target
    judged = target.judged_releases
    found: list[tuple[Hit, Place, tuple[str, ...]]] = []
    for node in dict.fromkeys(node for release in judged for node in judge.hits(release)):
        severities = {release: judge.severity(node, release) for release in judged}
        worst = min(filter(None, severities.values()), key=SEVERITIES.index)
        # A note is about the target alone.
        affected = tuple(r for r in judged if severities[r] == worst and (worst != "note" or r == target.mnn))
        if affected:
            shown = target.mnn if target.mnn in affected else affected[0]
            hits = [hit for hit in judge.hits(shown)[node] if hit.severity == worst]
            found += [(hit, _place(analysis, hit.raster), affected) for hit in hits]
    for group in batches(found, lambda f: (f[0].severity, f[1].op_type, f[2]), lambda f: f[1].count):
        yield _finding(judge, [hit for hit, _, _ in group], [place for _, place, _ in group], group[0][2])


def _place(analysis: Analysis, raster: Raster) -> Place:
    detail = product_text(raster.factors) if len(raster.factors) > 1 else ""
    if not raster.exact:
        detail = "counted before fusion, which was too large to follow"
    return analysis.place(raster.op, count=raster.regions, detail=detail, mnn_name=raster.name)


def _finding(judge: _Judge, hits: list[Hit], places: list[Place], affected: tuple[str, ...]) -> Finding:
    analysis, worst, first = judge.analysis, hits[0], places[0]
    target, node = analysis.target, worst.raster.op.origin
    where = "every known MNN release" if affected == releases.known() else f"MNN {releases.describe(affected)}"
    message = (
        f"{first.op_type} becomes {up_to([place.count for place in places])} regions"
        f"{f' ({first.detail})' if first.detail else ''} on {where}."
    )
    if not target.pinned and worst.severity != "note" and affected != releases.known():
        message += " Give --mnn to judge only your app's release."
    backend = target.label + ("" if worst.release == target.mnn else f" on MNN {worst.release}")
    cost = _cost_text(worst, backend, judge.thresholds["warning"])
    if worst.release != target.mnn:
        cost += f" MNN {target.mnn} makes {counted(_regions_of(node, target.mnn, analysis), 'region')} of it."
    return Finding(
        RULE,
        worst.severity,
        message,
        places,
        unit="regions",
        cost=cost,
        releases=affected,
        growth=growth(analysis, partial(_regions_of, node, worst.release)),
        suggestion=None if worst.severity == "note" else Suggestion("Split it into steps of at most three axes."),
        upgrade="" if worst.severity == "note" else judge.cured_from({hit.raster.op.origin for hit in hits}),
    )


def _regions_of(node: str, release: str, analysis: Analysis) -> int:
    rasters = analysis.on_release(release).plan.rasters
    blamed = [raster.regions for raster in rasters if raster.op.origin == node]
    return max(blamed or [raster.regions for raster in rasters if node in raster.nodes], default=0)


def _cost_text(hit: Hit, backend: str, many: int) -> str:
    launches = counted(hit.cost.launches, "kernel")
    if hit.cost.buffers:
        hang = ", which can hang the app" if hit.severity == "error" else ""
        allocates = f"allocates {counted(hit.cost.buffers, 'GPU buffer')} in createSession{hang}"
        return f"{backend} {allocates}, and launches {launches} on every run."
    if not hit.cost.launches:
        return f"The {backend} copies them one after another, and MNN lists every region in createSession."
    if hit.load >= many:
        return f"{backend} launches {launches} for it on every run."
    return f"{backend} batches them into {launches}, but MNN still lists every region in createSession."
