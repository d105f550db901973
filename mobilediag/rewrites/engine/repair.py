"""Rewrite a model in rounds: apply what the extracts chose, scan the whole result, and keep it only if it is better."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from math import fsum
from typing import NamedTuple

from mobilediag.analysis import Analysis, Thresholds
from mobilediag.base.phrases import counted
from mobilediag.base.progress import Progress
from mobilediag.checks import is_about_cost, run_checks
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.model import read_onnx
from mobilediag.ir.sizes import Sizes
from mobilediag.ir.source import Node, SourceModel
from mobilediag.results import Finding, Place
from mobilediag.rewrites import actionable
from mobilediag.rewrites.engine.choose import Choice, shown_release
from mobilediag.rewrites.engine.cost import burden
from mobilediag.rewrites.engine.edit import edited
from mobilediag.rewrites.engine.planner import Planner
from mobilediag.target import Target

_MOST_SCANS = 40  # a model usually takes one to three; the rest are for finding a rewrite that backfires
_BACKFIRES = "its rewrite makes the model as a whole no better"

Releases = set[tuple[Target, str]]


class Applied(NamedTuple):
    finding: Finding
    place: Place
    choice: Choice
    origin: Node  # in the model as it was given
    target: Target  # on which the finding showed


class Scan(NamedTuple):
    """A model on one target."""

    analysis: Analysis
    findings: list[Finding]

    def places(self, wanted: Callable[[Finding], bool]) -> int:
        return sum(len(finding.places) or 1 for finding in self.findings if wanted(finding))

    @property
    def errors(self) -> int:
        return self.places(lambda finding: finding.severity == "error")

    @property
    def releases_hit(self) -> Releases:
        return {(self.analysis.target, shown_release(finding, self.analysis)) for finding in actionable(self.findings)}


@dataclass
class Stage:
    """The model after some rounds."""

    model: SourceModel
    scans: list[Scan]  # one for each target
    origins: dict[str, Node] = field(default_factory=dict)  # for each new tensor, the given model's node
    applied: list[Applied] = field(default_factory=list)
    rounded: set[Node] = field(default_factory=set)  # the given model's nodes whose arithmetic changed
    obstacles: dict[tuple[str, str], str] = field(default_factory=dict)  # by kind and node, why a place was left

    @property
    def analysis(self) -> Analysis:
        return self.scans[0].analysis

    def standing(self, releases: Releases) -> tuple[float, ...]:
        analyses = {scan.analysis.target: scan.analysis for scan in self.scans}
        return (
            sum(
                scan.places(lambda finding: not is_about_cost(finding.rule) and finding.severity != "note")
                for scan in self.scans
            ),
            sum(scan.errors for scan in self.scans),
            sum(scan.places(lambda finding: finding.severity == "warning") for scan in self.scans),
            fsum(burden(analyses[target], release).cost for target, release in releases),
        )

    def improves_on(self, before: "Stage", releases: Releases) -> bool:
        """One target's gain never pays for another's new error, unless it is a right result in place of a wrong one."""
        now, then = self.standing(releases), before.standing(releases)
        harmed = any(new.errors > old.errors for old, new in zip(before.scans, self.scans, strict=True))
        return now < then and (now[0] < then[0] or not harmed)


@dataclass(frozen=True)
class Scanner:
    """Scans weightless models whose tensors point into the file at `path`."""

    path: str
    sizes: Sizes
    targets: tuple[Target, ...]
    thresholds: Thresholds

    def scan(self, proto: "pb.ModelProto", model: SourceModel | None = None) -> Stage:
        """`model` is `proto` as already read."""
        read = partial(read_onnx, self.path, proto=proto)
        model = model or read(self.sizes)
        analyses = map(Analysis(model, self.targets[0], read, self.thresholds).on, self.targets)
        return Stage(model, [Scan(analysis, run_checks(analysis)) for analysis in analyses])


class Repair:
    def __init__(self, scanner: Scanner, start: Stage, static: bool, progress: Progress) -> None:
        self.scanner, self.start, self.static, self.progress = scanner, start, static, progress
        self._scans = 0
        self._releases = {(target, target.mnn) for target in scanner.targets}  # and those on which a finding showed
        self._backfired: set[tuple[Target, str]] = set()

    def run(self) -> Stage:
        stage: Stage = self.start
        while (proposals := list(self._proposals(stage))) and self._scans < _MOST_SCANS:
            stage = self._round(stage, proposals)
        return stage

    def _proposals(self, stage: Stage) -> Iterator[Applied]:
        """Two rewrites that touch one node don't go into one round: the second is chosen again in the next."""
        taken = set[Node]()
        for scan in stage.scans:
            target = scan.analysis.target
            planner = Planner(scan.analysis, stage.model, self.static, [t for t in self.scanner.targets if t != target])
            self._releases |= scan.releases_hit
            releases = sorted(release for judged, release in self._releases if judged == target)
            for finding, place in ((each, place) for each in actionable(scan.findings) for place in each.places):
                node = stage.model.nodes.get(place.node)
                if node in taken:
                    continue
                choice, obstacle = planner.verdict(node, finding, releases)
                obstacle = _BACKFIRES if (target, place.node) in self._backfired else obstacle
                if obstacle:
                    stage.obstacles[finding.kind, place.node] = obstacle
                elif node and choice and taken.isdisjoint(choice.draft.covers):
                    taken.update(choice.draft.covers)
                    yield Applied(finding, place, choice, self._origin(stage, node), target)

    def _origin(self, stage: Stage, node: Node) -> Node:
        return stage.origins.get(node.outputs[0].name) or self.start.model.nodes.get(node.name, node)

    def _round(self, stage: Stage, proposals: list[Applied]) -> Stage:
        """The next stage, or the same one after learning what to propose differently."""
        batches = [proposals]
        while batches and self._scans < _MOST_SCANS:
            batch = batches.pop()
            self._scans += 1
            self.progress(f"Scanning the model with {counted(len(stage.applied) + len(batch), 'rewrite')}")
            after = self._applied(stage, batch)
            if after and after.improves_on(stage, self._releases):
                return after
            hit = {release for scan in after.scans for release in scan.releases_hit} if after else set()
            if not hit <= self._releases:
                self._releases |= hit
                break
            if len(batch) == 1:
                self._backfired.add((batch[0].target, batch[0].place.node))
            else:
                batches += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
        return stage

    def _applied(self, stage: Stage, batch: list[Applied]) -> Stage | None:
        drafts = [item.choice.draft for item in batch]
        proto, owners = edited(stage.model, drafts)
        try:
            after = self.scanner.scan(proto)
        except MobilediagError:
            return None
        after.origins = stage.origins | {name: self._origin(stage, node) for name, node in owners.items()}
        after.applied = stage.applied + batch
        owners_of_rounded = (step.owner for draft in drafts if not draft.exact for step in draft.steps)
        after.rounded = stage.rounded | {self._origin(stage, node) for node in owners_of_rounded}
        return after
