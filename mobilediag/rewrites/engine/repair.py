"""Rewrite a model in rounds: apply what the extracts chose, scan the whole result, and keep it only if it is better."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from math import fsum
from typing import Any, NamedTuple

from numpy.typing import NDArray

from mobilediag.analysis import Analysis, Thresholds
from mobilediag.base.phrases import counted
from mobilediag.base.progress import Progress
from mobilediag.checks import is_about_cost, measure_of, run_checks
from mobilediag.checks.support.frozen_axis import RULE as FROZEN
from mobilediag.checks.support.unanalysed_ops import RULE as UNANALYSED
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.model import read_onnx
from mobilediag.ir.sizes import Sizes
from mobilediag.ir.source import Node, SourceModel
from mobilediag.results import Finding, Place
from mobilediag.rewrites import actionable
from mobilediag.rewrites.engine.choose import Choice, shown_target
from mobilediag.rewrites.engine.cost import score
from mobilediag.rewrites.engine.edit import edited
from mobilediag.rewrites.engine.opsets import OLDEST_OPSET
from mobilediag.rewrites.engine.planner import NEEDS_STATIC, Planner
from mobilediag.target import Target

_MOST_SETBACKS = 60  # scans that showed no gain, which find a rewrite that backfires
_MOST_ROUNDS = 200  # a model usually takes one to three
_LOOKAHEAD = 4  # rounds in which to cure the faults that a cure brought
_BACKFIRES = "its rewrite makes the model as a whole no better"


class Applied(NamedTuple):
    finding: Finding
    place: Place
    choice: Choice
    origin: Node  # in the model as it was given
    target: Target  # on which the finding showed


def _whole(finding: Finding) -> Callable[[Analysis], int] | None:
    measure = measure_of(finding.rule)
    return measure.whole if measure else None


class Scan(NamedTuple):
    """A model on one target."""

    analysis: Analysis
    findings: list[Finding]

    def places(self, wanted: Callable[[Finding], bool]) -> int:
        """Past an unknown shape every node is unanalysed, so there more nodes are no more harm.

        Nor are they where a rule judges the whole model, and only names the nodes that take the most.
        """
        return sum(
            1 if finding.rule == UNANALYSED or _whole(finding) else len(finding.places) or 1
            for finding in filter(wanted, self.findings)
        )

    @property
    def excess(self) -> int:
        """What the model takes, by the rules that judge it whole and find it too large."""
        return sum(whole(self.analysis) for whole in set(map(_whole, self.findings)) if whole)

    @property
    def errors(self) -> int:
        return self.places(lambda finding: finding.severity == "error")

    @property
    def targets_hit(self) -> set[Target]:
        return {shown_target(finding, self.analysis.target) for finding in actionable(self.findings)}


def _is_about_results(severity: str, finding: Finding) -> bool:
    return finding.severity == severity and not is_about_cost(finding.rule)


def _is_known_wrong(finding: Finding) -> bool:
    """A node's own error hides that its shape depends on data, which its cure then shows."""
    return _is_about_results("error", finding) and finding.rule != UNANALYSED


@dataclass
class Revision:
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

    def standing(self, costed: set[Target]) -> tuple[float, ...]:
        return (
            sum(scan.places(_is_known_wrong) for scan in self.scans),
            *(
                sum(scan.places(partial(_is_about_results, severity)) for scan in self.scans)
                for severity in ("error", "warning")
            ),
            sum(scan.errors for scan in self.scans),
            sum(scan.places(lambda finding: finding.severity == "warning") for scan in self.scans),
            sum(scan.excess for scan in self.scans),
            fsum(score(self.analysis.on(target)).cost for target in costed),
        )

    def hides_frozen_axis(self, before: "Revision") -> bool:
        """Rewrites that were fitted to its one size then take any other, and give a wrong result without an error."""
        now, then = (sum(finding.rule == FROZEN for finding in each.scans[0].findings) for each in (self, before))
        return now < then

    def improves_on(self, before: "Revision", costed: set[Target]) -> bool:
        """One target's gain never pays for another's new error, unless it is a right result in place of a wrong one."""
        now, then = self.standing(costed), before.standing(costed)
        harmed = any(new.errors > old.errors for old, new in zip(before.scans, self.scans, strict=True))
        return now < then and (now[:3] < then[:3] or not harmed)


@dataclass(frozen=True)
class Scanner:
    """Scans weightless models whose tensors point into the file at `path`."""

    path: str
    sizes: Sizes
    targets: tuple[Target, ...]
    thresholds: Thresholds
    observed: Mapping[str, NDArray[Any]] | None = None  # of a real run at these sizes; rewrites keep tensors' names

    def scan(self, proto: "pb.ModelProto", model: SourceModel | None = None) -> Revision:
        """`model` is `proto` as already read."""
        read = partial(read_onnx, self.path, proto=proto)
        model = model or read(self.sizes, observed=self.observed)
        analyses = map(Analysis(model, self.targets[0], read, self.thresholds).on, self.targets)
        return Revision(model, [Scan(analysis, run_checks(analysis)) for analysis in analyses])


class Repair:
    def __init__(
        self,
        scanner: Scanner,
        start: Revision,
        static: bool,
        progress: Progress,
        barred: Mapping[str, str] | None = None,
    ) -> None:
        self.scanner, self.start, self.static, self.progress = scanner, start, static, progress
        self.barred = barred or {}  # rewrites that are not to be applied, with the reason
        self._setbacks = 0
        self._costed = set(scanner.targets)  # and those of their releases on which a finding showed
        self._backfired: dict[tuple[Target, str], str] = {}  # with the reason

    def run(self, revision: Revision) -> Revision:
        for _ in range(_MOST_ROUNDS):
            if not (proposals := list(self._proposals(revision))) or self._setbacks >= _MOST_SETBACKS:
                break
            revision = self._round(revision, proposals)
        return revision

    def _proposals(self, revision: Revision) -> Iterator[Applied]:
        """Two rewrites that touch one node don't go into one round: the second is chosen again in the next."""
        taken = set[Node]()
        for scan in revision.scans:
            target = scan.analysis.target
            planner = Planner(
                scan.analysis, revision.model, self.static, [t for t in self.scanner.targets if t != target]
            )
            self._costed |= scan.targets_hit
            costed = [each for each in map(target.on_release, target.judged_releases) if each in self._costed]
            for finding, place in ((each, place) for each in actionable(scan.findings) for place in each.places):
                node = revision.model.nodes.get(place.node)
                if node in taken:
                    continue
                choice, obstacle = planner.propose(node, finding, costed)
                obstacle = self._backfired.get((target, place.node), obstacle)
                obstacle = self.barred.get(choice.rewrite, obstacle) if choice else obstacle
                if choice and choice.draft.opset < OLDEST_OPSET:
                    obstacle = f"rewrites need opset {OLDEST_OPSET} or later, and ONNX can't convert the model to that"
                if obstacle:
                    revision.obstacles[finding.kind, place.node] = obstacle
                elif node and choice and taken.isdisjoint(choice.draft.covers):
                    taken.update(choice.draft.covers)
                    yield Applied(finding, place, choice, self.origin(revision, node), target)

    def origin(self, revision: Revision, node: Node) -> Node:
        return revision.origins.get(node.outputs[0].name) or self.start.model.nodes.get(node.name, node)

    def _round(self, revision: Revision, proposals: list[Applied]) -> Revision:
        """The next revision, or the same one after learning what to propose differently."""
        batches = [proposals]
        while batches and self._setbacks < _MOST_SETBACKS:
            batch = batches.pop()
            self.progress(f"Scanning the model with {counted(len(revision.applied) + len(batch), 'rewrite')}")
            after = self.applied(revision, batch)
            better = after and self._followed_up(revision, after, batch)
            if better and (self.static or not better.hides_frozen_axis(revision)):
                return better
            self._setbacks += 1
            hit = {target for scan in after.scans for target in scan.targets_hit} if after else set()
            if not hit <= self._costed:
                self._costed |= hit
                break
            if len(batch) == 1:
                self._backfired[batch[0].target, batch[0].place.node] = NEEDS_STATIC if better else _BACKFIRES
            else:
                batches += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
        return revision

    def _followed_up(self, before: Revision, after: Revision, batch: list[Applied]) -> Revision | None:
        """`after` if it is better, or what it becomes once the faults of its own new nodes are cured."""
        drafts = [item.choice.draft for item in batch if not is_about_cost(item.finding.rule)]
        origins = {self.origin(before, node) for draft in drafts for node in draft.covers}
        for _ in range(_LOOKAHEAD):
            if after.improves_on(before, self._costed) or not origins:
                break
            cures = [i for i in self._proposals(after) if i.origin in origins and not is_about_cost(i.finding.rule)]
            if not cures or not (later := self.applied(after, cures)):
                return None
            after = later
        return after if after.improves_on(before, self._costed) else None

    def applied(self, revision: Revision, batch: list[Applied]) -> Revision | None:
        drafts = [item.choice.draft for item in batch]
        proto, owners = edited(revision.model, drafts)
        try:
            after = self.scanner.scan(proto)
        except MobilediagError:
            return None
        after.origins = revision.origins | {name: self.origin(revision, node) for name, node in owners.items()}
        after.applied = revision.applied + batch
        owners_of_rounded = (op.owner for draft in drafts if not draft.exact for op in draft.ops)
        after.rounded = revision.rounded | {self.origin(revision, node) for node in owners_of_rounded}
        return after
