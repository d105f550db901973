"""A quantised model that MNN gets wrong anywhere is dequantised as a whole."""

from collections.abc import Iterator

from mobilediag.checks import is_about_cost
from mobilediag.results import Finding
from mobilediag.rewrites import actionable
from mobilediag.rewrites.dequantise import REWRITE, STAGES
from mobilediag.rewrites.engine.choose import Choice
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import qualified_type
from mobilediag.rewrites.engine.lookup import rewrites_taking
from mobilediag.rewrites.engine.overridable import Overridable
from mobilediag.rewrites.engine.repair import Applied, Repair, Revision
from mobilediag.rewrites.engine.samples import Samples
from mobilediag.target import Target


def _causes(revision: Revision) -> Iterator[tuple[str, Finding, Target]]:
    for scan in revision.scans:
        for finding in (each for each in actionable(scan.findings) if not is_about_cost(each.rule)):
            for node in filter(None, map(revision.model.nodes.get, finding.nodes)):
                if REWRITE in rewrites_taking(node, finding):
                    yield node.name, finding, scan.analysis.target


def dequantised(repair: Repair, revision: Revision) -> Revision:
    """Ops that MNN gets right go too: the converter folds them only with their neighbours, and no GPU has them."""
    causes = {name: (finding, target) for name, finding, target in _causes(revision)}
    if not causes:
        return revision
    first = next(iter(causes.values()))
    for stage in STAGES:
        samples, overridable, batch = Samples(revision.model), Overridable(revision.model), []
        for node in revision.model.graph.walk():
            if node.live and qualified_type(node) in stage:
                try:
                    draft = REWRITE.drafted(samples, node)
                except DeclinedError:
                    continue  # the rounds that follow give the reason
                if repair.static or not overridable.frozen_by(draft):
                    origin = repair.origin(revision, node)
                    finding, target = causes.get(origin.name, first)
                    place = revision.analysis.place(node)
                    batch.append(Applied(finding, place, Choice(REWRITE.name, draft, 0), origin, target))
        revision = (batch and repair.applied(revision, batch)) or revision
    return revision
