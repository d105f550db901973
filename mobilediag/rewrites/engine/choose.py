"""Pick the rewrite for a blamed node: try each candidate on an extract, and keep the cheapest."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from mobilediag.analysis import Analysis
from mobilediag.checks import run_checks
from mobilediag.errors import MobilediagError
from mobilediag.ir.source import Node, SourceModel
from mobilediag.results import Finding
from mobilediag.rewrites import CORRECTNESS_RULES, COST_RULES, lower_rank
from mobilediag.rewrites.engine.catalogue import REWRITES
from mobilediag.rewrites.engine.cost import Burden, burden, no_worse, total
from mobilediag.rewrites.engine.dims import DeclinedError, planned
from mobilediag.rewrites.engine.draft import SAFE_RANK, Draft, Rewrite
from mobilediag.rewrites.engine.extract import NEW, Extract, neighbourhood
from mobilediag.rewrites.engine.opsets import OLDEST_OPSET, spell
from mobilediag.rewrites.engine.samples import Samples
from mobilediag.target import Target


class Choice(NamedTuple):
    rewrite: str
    draft: Draft
    left: int  # of what the finding counts


class _Recipe(NamedTuple):
    """A choice without its node, which serves every layer that has the same extract."""

    rewrite: Rewrite
    variant: tuple[Any, ...]
    left: int


class _Outcome(NamedTuple):
    faults: frozenset[tuple[str, str]]  # rule and node, of what MNN would get wrong
    burdens: list[Burden]  # by release
    elsewhere: list[Burden]  # by release of the other targets
    left: int


def shown_release(finding: Finding, analysis: Analysis) -> str:
    """The release whose counts a finding gives."""
    on_target = analysis.target.mnn in finding.releases or not finding.releases
    return analysis.target.mnn if on_target else finding.releases[0]


def count_of(analysis: Analysis, rule: str, release: str, nodes: set[str]) -> int:
    """The most that any command of these nodes has of what a rule counts."""
    if rule == "rank-limit" and analysis.source:
        return max((len(v.shape or ()) for name in nodes for v in analysis.source.nodes[name].outputs), default=0)
    if rule not in COST_RULES:
        return 0
    plan = analysis.plan_on(release)
    if rule == "region-explosion":
        return max((raster.regions for raster in plan.rasters if not nodes.isdisjoint(raster.nodes)), default=0)
    loops = [loop for loop in plan.loops if not nodes.isdisjoint(loop.nodes)]
    if rule == "broadcast-loop":
        return max((loop.commands for loop in loops if loop.kind == "broadcast"), default=0)
    return max((loop.iterations for loop in loops if loop.kind == "matmul"), default=0)


class Chooser:
    """`analysis` gives the target and the thresholds. Without `others`, rewrites hold at the given shapes only.

    A rewrite must do no harm on the targets in `beside`.
    """

    def __init__(
        self, analysis: Analysis, model: SourceModel, others: Sequence[SourceModel] = (), beside: Sequence[Target] = ()
    ) -> None:
        self.analysis, self.beside = analysis, beside
        self.samples = Samples(model, others)
        self._recipes: dict[Hashable, _Recipe | str] = {}
        self._islands: dict[Node, Choice | str] = {}

    @staticmethod
    def rewrites(node: Node, rule: str) -> list[Rewrite]:
        return [] if node.domain else [r for r in REWRITES[rule] if node.op_type in r.op_types or not r.op_types]

    def choose(self, node: Node, finding: Finding, also_on: Iterable[str] = ()) -> Choice | str:
        """The best rewrite, or why there is none. `also_on` names more releases to cost it on."""
        rewrites = self.rewrites(node, finding.rule)
        if node.opset < OLDEST_OPSET:
            return f"rewrites need opset {OLDEST_OPSET} or later"
        if node in self._islands and rewrites == [lower_rank.REWRITE]:
            return self._islands[node]
        seeds = lower_rank.island(self.samples, node) if rewrites == [lower_rank.REWRITE] else [node]
        shown, judged = shown_release(finding, self.analysis), self.analysis.target.judged_releases
        releases = tuple(dict.fromkeys((shown, self.analysis.target.mnn, judged[0], *also_on)))
        choice = self._choose(node, seeds, finding.rule, rewrites, releases)
        if rewrites == [lower_rank.REWRITE]:
            self._islands |= dict.fromkeys(seeds, choice)
        return choice

    def _choose(
        self, node: Node, seeds: list[Node], rule: str, rewrites: list[Rewrite], releases: tuple[str, ...]
    ) -> Choice | str:
        try:
            near = Extract(self.samples, neighbourhood(seeds))
            key = (rule, releases, near.nodes.index(node), near.signature())
            known = self._recipes.get(key)
            if isinstance(known, str):
                return known
            if known:
                try:
                    return Choice(known.rewrite.name, self._draft(node, known.rewrite, known.variant), known.left)
                except DeclinedError:
                    pass  # the layers differ beyond their extracts
            best = self._recipes[key] = self._best(node, near.nodes, rule, rewrites, releases)
            if isinstance(best, str):
                return best
            return Choice(best.rewrite.name, self._draft(node, best.rewrite, best.variant), best.left)
        except DeclinedError as declined:
            return str(declined)

    def _draft(self, node: Node, rewrite: Rewrite, variant: tuple[Any, ...]) -> Draft:
        draft = Draft(self.samples, node)
        rewrite.write(draft, *variant)
        for step in draft.steps:
            spell(step)
        if any(len(step.shape) > max(SAFE_RANK, len(step.owner.outputs[0].shape or ())) for step in draft.steps):
            raise DeclinedError("it would need too many axes")
        return draft

    def _candidates(self, node: Node, rewrites: list[Rewrite], reasons: list[str]) -> Iterator[tuple[_Recipe, Draft]]:
        seen = set()
        for rewrite in rewrites:
            for variant in rewrite.variants:
                try:
                    draft = self._draft(node, rewrite, variant)
                except DeclinedError as declined:
                    reasons.append(str(declined))
                    continue
                form = tuple((step.op_type, planned(step.shape), repr(step.attrs)) for step in draft.steps)
                if form not in seen:
                    seen.add(form)
                    yield _Recipe(rewrite, variant, 0), draft

    def _best(
        self, node: Node, near: list[Node], rule: str, rewrites: list[Rewrite], releases: tuple[str, ...]
    ) -> _Recipe | str:
        reasons: list[str] = []
        candidates = list(self._candidates(node, rewrites, reasons))
        if not candidates:
            return reasons[0] if len(set(reasons)) == 1 else "none of the rewrites holds for it"
        extract = Extract(self.samples, [*near, *(covered for _, draft in candidates for covered in draft.covers)])
        before = self._outcome(extract, None, node, rule, releases)
        ranked: list[tuple[int, Burden, int, int, _Recipe]] = []
        for recipe, draft in candidates:
            after = before and self._outcome(extract, draft, node, rule, releases)
            if before and after and _improves(rule, before, after):
                ranked.append(
                    (
                        len(after.faults),
                        total(after.burdens + after.elsewhere),
                        len(draft.steps),
                        len(ranked),
                        recipe._replace(left=after.left),
                    )
                )
        if not ranked:
            return "no rewrite costs less on the target" if rule in COST_RULES else "no rewrite avoids the fault"
        return min(ranked)[-1]

    def _outcome(
        self, extract: Extract, draft: Draft | None, node: Node, rule: str, releases: tuple[str, ...]
    ) -> _Outcome | None:
        try:
            model = extract.model(draft)
        except MobilediagError:
            return None
        targets = (self.analysis.target, *self.beside)
        trial, *others = (Analysis(model, target, lambda _: model, self.analysis.overrides) for target in targets)
        nodes = {name for name in model.nodes if name.startswith(NEW)} if draft else {node.name}
        if any(name.startswith(NEW) for skipped in trial.plan.skipped for name in skipped.op.nodes):
            return None  # what isn't analysed would look free
        faults = frozenset(
            (finding.rule, place.node)
            for each in (trial, *others)
            for finding in run_checks(each, CORRECTNESS_RULES)
            for place in finding.places
            if finding.severity != "note"
        )
        if draft and rule == "region-explosion" and not any(step.owner is node for step in draft.steps):
            nodes = set()  # it is gone, and the new nodes are its consumers
        elsewhere = [burden(o, r) for o in others for r in dict.fromkeys((o.target.judged_releases[0], o.target.mnn))]
        return _Outcome(
            faults, [burden(trial, r) for r in releases], elsewhere, count_of(trial, rule, releases[0], nodes)
        )


def _improves(rule: str, before: _Outcome, after: _Outcome) -> bool:
    introduced = any(node.startswith(NEW) for _, node in after.faults)
    if introduced or rule not in COST_RULES:
        return not introduced  # a right result is worth any cost
    gains_findings = any(new[:2] > old[:2] for old, new in zip(before.burdens, after.burdens, strict=True))
    mends_error = total(after.burdens).errors < total(before.burdens).errors
    for old, new in zip(before.elsewhere, after.elsewhere, strict=True):
        gains_findings |= new.errors > old.errors or (new[:2] > old[:2] and not mends_error)
    smaller = after.left < before.left or after.burdens[0][:2] < before.burdens[0][:2]
    return smaller and not gains_findings and no_worse(total(before.burdens), total(after.burdens))
