"""Pick the rewrite for a blamed node: try each candidate on an extract, and keep the cheapest."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from mobilediag.analysis import Analysis
from mobilediag.checks import is_about_cost, measure_of, result_findings, rewrites_for
from mobilediag.checks.support.unanalysed_ops import RULE as UNANALYSED
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.core import native
from mobilediag.formats.onnx.shapes import shape_inputs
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

_WORTH_LAUNCHES = 0.8  # the share of its memory that a place may keep, if a rewrite adds launches to save the rest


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
    passing: frozenset[tuple[str, str]]  # those that are a step forward from the finding
    scores: list[Score]  # by release
    elsewhere: list[Score]  # by release of the other targets
    left: int
    whole: int | None  # as for `Measure`


def shown_target(finding: Finding, target: Target) -> Target:
    """The target on the release whose counts a finding gives."""
    return target if target.mnn in finding.releases or not finding.releases else target.on_release(finding.releases[0])


def no_rewrite(node: Node) -> str:
    return f"there is no rewrite for this {node.op_type}"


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
        return [each for each in named if each.takes(node)]

    def at_any_shape(
        self, node: Node, finding: Finding, also_on: Iterable[Target] = (), last_resort: bool = False
    ) -> Choice | None:
        """The first rewrite that needs no sizes and holds. Where the shapes are known, it must pass its trial.

        A trial is never run, so it can't settle the shapes that a body takes from data.
        """
        inside = (inner for body in node.bodies for inner in body.walk())
        follows_data = any(not value.constant for inner in inside for value in shape_inputs(inner))
        is_sized = all(value.shape is not None for value in (*node.inputs, *node.outputs) if value and value.name)
        rewrites = (each for each in self.rewrites(node, finding) if each.any_shape)
        for rewrite in (each for each in rewrites if each.last_resort == last_resort):
            if is_sized and not follows_data:
                choice = self._choose(node, [node], finding, [rewrite], self._targets(finding, also_on))
                if isinstance(choice, Choice):
                    return choice
            else:
                for _, draft in self._candidates(node, [rewrite], []):
                    return Choice(rewrite.name, draft, 0)
        return None

    def _targets(self, finding: Finding, also_on: Iterable[Target]) -> tuple[Target, ...]:
        target = self.analysis.target
        return tuple(dict.fromkeys((shown_target(finding, target), target, _oldest(target), *also_on)))

    def choose(
        self, node: Node, finding: Finding, also_on: Iterable[Target] = (), last_resort: bool = False
    ) -> Choice | str:
        """The best rewrite, or why there is none. `also_on` names more targets to cost it on."""
        rewrites = [each for each in self.rewrites(node, finding) if each.last_resort == last_resort]
        group = rewrites[0].group if len(rewrites) == 1 else None
        if group and node in self._by_group:
            return self._by_group[node]
        seeds = group(self.samples, node) if group else [node]
        choice = self._choose(node, seeds, finding, rewrites, self._targets(finding, also_on))
        if group:
            self._by_group |= dict.fromkeys(seeds, choice)
        return choice

    def _choose(
        self, node: Node, seeds: list[Node], finding: Finding, rewrites: list[Rewrite], targets: tuple[Target, ...]
    ) -> Choice | str:
        try:
            near = Extract(self.samples, neighbourhood(seeds))
            names = tuple(rewrite.name for rewrite in rewrites)
            key = (finding.kind, names, targets, near.nodes.index(node), near.signature())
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
        draft = rewrite.drafted(self.samples, node, variant)
        for op in draft.ops:
            op_type = in_opset(op, draft.opset).op_type
            is_new = op_type != node.op_type and "." not in op_type  # ONNX has no schemas for other domains
            if is_new and not native.defs.has_schema(op_type, max(draft.opset, OLDEST_OPSET), ""):
                raise DeclinedError(f"opset {draft.opset} has no {op_type}")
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
            said = [reason for reason in dict.fromkeys(reasons) if reason] or [no_rewrite(node)]
            return said[0] if len(said) == 1 else "none of the rewrites holds for it"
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
        places = [(found, p) for each in (trial, *others) for found in result_findings(each) for p in found.places]
        faults = frozenset((found.kind, place.node) for found, place in places)
        passing = frozenset(
            (found.kind, place.node)
            for found, place in places
            if self._is_progress(finding, node, found, model.nodes.get(place.node))
        )
        skipped = {name for each in trial.plan.skipped for name in each.op.nodes if name.startswith(NEW)}
        if skipped - {name for kind, name in passing if kind != UNANALYSED}:
            return None  # what isn't analysed would look free
        if draft and is_about_cost(finding.rule) and not any(op.owner is node for op in draft.ops):
            nodes = set()  # it is gone, and the new nodes are its consumers
        elsewhere = [score(trial.on(each)) for other in self.beside for each in dict.fromkeys((_oldest(other), other))]
        measure = measure_of(finding.rule)
        left = measure.largest(trial.on(targets[0]), nodes) if measure else 0
        whole = measure.whole(trial.on(targets[0])) if measure and measure.whole else None
        return _Trial(faults, passing, [score(trial.on(each)) for each in targets], elsewhere, left, whole)

    def _is_progress(self, old: Finding, old_node: Node, new: Finding, node: Node | None) -> bool:
        """A finding about results may give way to a fault that a later round can cure, and an error to a warning."""
        if node is None or is_about_cost(old.rule):
            return False
        if new.kind == old.kind and node.op_type == old_node.op_type:
            return False
        is_milder = old.severity == "error" and new.severity != "error"
        return is_milder or any(each.op_types for each in self.rewrites(node, new))


def _improves(finding: Finding, before: _Trial, after: _Trial) -> bool:
    # Another fault that the node had before may stay, for a later round.
    tolerated = {kind for kind, _ in before.faults} - {finding.kind}
    introduced = any(node.startswith(NEW) and kind not in tolerated for kind, node in after.faults - after.passing)
    if introduced or not is_about_cost(finding.rule):
        return not introduced  # a right result is worth any cost
    mends_error = total(after.scores).errors < total(before.scores).errors
    if _gains_findings(before.elsewhere, after.elsewhere, mends_error):
        return False
    if before.whole is not None and after.whole is not None:
        # An old release without Winograd needs no bands, and may warn of their copies.
        saves = after.whole <= _WORTH_LAUNCHES * before.whole
        return saves and not _gains_findings(before.scores, after.scores, mends_error)
    smaller = after.left < before.left or after.scores[0][:2] < before.scores[0][:2]
    gains = _gains_findings(before.scores, after.scores, may_warn=False)
    return smaller and not gains and no_worse(total(before.scores), total(after.scores))


def _gains_findings(before: list[Score], after: list[Score], may_warn: bool) -> bool:
    pairs = zip(before, after, strict=True)
    return any(new.errors > old.errors if may_warn else new[:2] > old[:2] for old, new in pairs)
