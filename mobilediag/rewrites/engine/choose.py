"""Pick the rewrite for a blamed node: try each candidate on an extract, and keep the cheapest."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from mobilediag.analysis import Analysis
from mobilediag.checks import is_about_cost, measure_of, result_findings, rewrites_for
from mobilediag.errors import MobilediagError
from mobilediag.ir.source import Node, SourceModel
from mobilediag.results import Finding
from mobilediag.rewrites.engine.cost import Score, no_worse, score, total
from mobilediag.rewrites.engine.dims import DeclinedError, planned
from mobilediag.rewrites.engine.draft import SAFE_RANK, Draft, Rewrite
from mobilediag.rewrites.engine.extract import NEW, Extract, neighbourhood
from mobilediag.rewrites.engine.lookup import find_rewrite
from mobilediag.rewrites.engine.opsets import OLDEST_OPSET, in_opset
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


class _Trial(NamedTuple):
    faults: frozenset[tuple[str, str]]  # kind and node, of what MNN would get wrong
    scores: list[Score]  # by release
    elsewhere: list[Score]  # by release of the other targets
    left: int


def shown_target(finding: Finding, target: Target) -> Target:
    """The target on the release whose counts a finding gives."""
    return target if target.mnn in finding.releases or not finding.releases else target.on_release(finding.releases[0])


def _oldest(target: Target) -> Target:
    return target.on_release(target.judged_releases[0])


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
        self._by_group: dict[Node, Choice | str] = {}

    @staticmethod
    def rewrites(node: Node, finding: Finding) -> list[Rewrite]:
        named = map(find_rewrite, rewrites_for(finding))
        return [] if node.domain else [each for each in named if node.op_type in each.op_types or not each.op_types]

    def choose(self, node: Node, finding: Finding, also_on: Iterable[Target] = ()) -> Choice | str:
        """The best rewrite, or why there is none. `also_on` names more targets to cost it on."""
        rewrites = self.rewrites(node, finding)
        if node.opset < OLDEST_OPSET:
            return f"rewrites need opset {OLDEST_OPSET} or later"
        group = rewrites[0].group if len(rewrites) == 1 else None
        if group and node in self._by_group:
            return self._by_group[node]
        seeds = group(self.samples, node) if group else [node]
        target = self.analysis.target
        targets = tuple(dict.fromkeys((shown_target(finding, target), target, _oldest(target), *also_on)))
        choice = self._choose(node, seeds, finding, rewrites, targets)
        if group:
            self._by_group |= dict.fromkeys(seeds, choice)
        return choice

    def _choose(
        self, node: Node, seeds: list[Node], finding: Finding, rewrites: list[Rewrite], targets: tuple[Target, ...]
    ) -> Choice | str:
        try:
            near = Extract(self.samples, neighbourhood(seeds))
            key = (finding.kind, targets, near.nodes.index(node), near.signature())
            known = self._recipes.get(key)
            if isinstance(known, str):
                return known
            if known:
                try:
                    return Choice(known.rewrite.name, self._draft(node, known.rewrite, known.variant), known.left)
                except DeclinedError:
                    pass  # the layers differ beyond their extracts
            best = self._recipes[key] = self._best(node, near.nodes, finding, rewrites, targets)
            if isinstance(best, str):
                return best
            return Choice(best.rewrite.name, self._draft(node, best.rewrite, best.variant), best.left)
        except DeclinedError as declined:
            return str(declined)

    def _draft(self, node: Node, rewrite: Rewrite, variant: tuple[Any, ...]) -> Draft:
        draft = Draft(self.samples, node)
        draft.summary = rewrite.summary
        rewrite.write(draft, *variant)
        for op in draft.ops:
            in_opset(op)
        if any(len(op.shape) > max(SAFE_RANK, len(op.owner.outputs[0].shape or ())) for op in draft.ops):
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
                form = tuple((op.op_type, planned(op.shape), repr(op.attrs)) for op in draft.ops)
                if form not in seen:
                    seen.add(form)
                    yield _Recipe(rewrite, variant, 0), draft

    def _best(
        self, node: Node, near: list[Node], finding: Finding, rewrites: list[Rewrite], targets: tuple[Target, ...]
    ) -> _Recipe | str:
        reasons: list[str] = []
        candidates = list(self._candidates(node, rewrites, reasons))
        if not candidates:
            return reasons[0] if len(set(reasons)) == 1 else "none of the rewrites holds for it"
        extract = Extract(self.samples, [*near, *(covered for _, draft in candidates for covered in draft.covers)])
        before = self._try(extract, None, node, finding, targets)
        ranked: list[tuple[int, Score, int, int, _Recipe]] = []
        for recipe, draft in candidates:
            after = before and self._try(extract, draft, node, finding, targets)
            if before and after and _improves(finding, before, after):
                ranked.append(
                    (
                        len(after.faults),
                        total(after.scores + after.elsewhere),
                        len(draft.ops),
                        len(ranked),
                        recipe._replace(left=after.left),
                    )
                )
        if not ranked:
            return (
                "no rewrite costs less on the target" if is_about_cost(finding.rule) else "no rewrite avoids the fault"
            )
        return min(ranked)[-1]

    def _try(
        self, extract: Extract, draft: Draft | None, node: Node, finding: Finding, targets: tuple[Target, ...]
    ) -> _Trial | None:
        try:
            model = extract.model(draft)
        except MobilediagError:
            return None
        trial = Analysis(model, self.analysis.target, lambda _: model, self.analysis.overrides)
        others = [trial.on(target) for target in self.beside]
        nodes = {name for name in model.nodes if name.startswith(NEW)} if draft else {node.name}
        if any(name.startswith(NEW) for skipped in trial.plan.skipped for name in skipped.op.nodes):
            return None  # what isn't analysed would look free
        faults = frozenset(
            (found.kind, place.node)
            for each in (trial, *others)
            for found in result_findings(each)
            for place in found.places
        )
        if draft and is_about_cost(finding.rule) and not any(op.owner is node for op in draft.ops):
            nodes = set()  # it is gone, and the new nodes are its consumers
        elsewhere = [score(trial.on(each)) for other in self.beside for each in dict.fromkeys((_oldest(other), other))]
        measure = measure_of(finding.rule)
        left = measure.largest(trial.on(targets[0]), nodes) if measure else 0
        return _Trial(faults, [score(trial.on(each)) for each in targets], elsewhere, left)


def _improves(finding: Finding, before: _Trial, after: _Trial) -> bool:
    # Another fault that the node had before may stay, for a later round.
    tolerated = {kind for kind, _ in before.faults} - {finding.kind}
    introduced = any(node.startswith(NEW) and kind not in tolerated for kind, node in after.faults)
    if introduced or not is_about_cost(finding.rule):
        return not introduced  # a right result is worth any cost
    gains_findings = any(new[:2] > old[:2] for old, new in zip(before.scores, after.scores, strict=True))
    mends_error = total(after.scores).errors < total(before.scores).errors
    for old, new in zip(before.elsewhere, after.elsewhere, strict=True):
        gains_findings |= new.errors > old.errors or (new[:2] > old[:2] and not mends_error)
    smaller = after.left < before.left or after.scores[0][:2] < before.scores[0][:2]
    return smaller and not gains_findings and no_worse(total(before.scores), total(after.scores))
