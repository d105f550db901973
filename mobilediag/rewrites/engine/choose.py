"""Pick the rewrite for a blamed node: try each candidate on an extract, and keep the cheapest."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from mobilediag.analysis import Analysis
from mobilediag.checks import is_about_cost
from mobilediag.formats.onnx.core import native
from mobilediag.formats.onnx.shapes import shape_inputs
from mobilediag.ir.source import Node, SourceModel
from mobilediag.results import Finding
from mobilediag.rewrites.engine.dims import DeclinedError, planned
from mobilediag.rewrites.engine.draft import SAFE_RANK, Draft, Rewrite
from mobilediag.rewrites.engine.extract import Extract, neighbourhood
from mobilediag.rewrites.engine.lookup import rewrites_taking
from mobilediag.rewrites.engine.opsets import OLDEST_OPSET, in_opset
from mobilediag.rewrites.engine.samples import Samples
from mobilediag.rewrites.engine.trial import Setting, oldest, trial_of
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


def shown_target(finding: Finding, target: Target) -> Target:
    """The target on the release whose counts a finding gives."""
    return target if target.mnn in finding.releases or not finding.releases else target.on_release(finding.releases[0])


def no_rewrite(node: Node) -> str:
    return f"there is no rewrite for this {node.op_type}"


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

    def at_any_shape(
        self, node: Node, finding: Finding, also_on: Iterable[Target] = (), last_resort: bool = False
    ) -> Choice | None:
        """The first rewrite that needs no sizes and holds. Where the shapes are known, it must pass its trial.

        A trial is never run, so it can't settle the shapes that a body takes from data.
        """
        inside = (inner for body in node.bodies for inner in body.walk())
        follows_data = any(not value.constant for inner in inside for value in shape_inputs(inner))
        is_sized = all(value.shape is not None for value in (*node.inputs, *node.outputs) if value and value.name)
        rewrites = (each for each in rewrites_taking(node, finding) if each.any_shape)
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
        return tuple(dict.fromkeys((shown_target(finding, target), target, oldest(target), *also_on)))

    def choose(
        self, node: Node, finding: Finding, also_on: Iterable[Target] = (), last_resort: bool = False
    ) -> Choice | str:
        """The best rewrite, or why there is none. `also_on` names more targets to cost it on."""
        rewrites = [each for each in rewrites_taking(node, finding) if each.last_resort == last_resort]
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
        attempt = partial(trial_of, Setting(self.analysis, self.beside, targets, finding, node), extract)
        before = attempt(None)
        tried = ((recipe, draft, before and attempt(draft)) for recipe, draft in candidates)
        better = [(recipe, draft, after) for recipe, draft, after in tried if before and after and after.beats(before)]
        if not better:
            return (
                "no rewrite costs less on the target" if is_about_cost(finding.rule) else "no rewrite avoids the fault"
            )
        if len(better) > 1:  # a lone one needn't be costed
            better.sort(key=lambda each: (*each[2].rank, len(each[1].ops)))
        recipe, _, best = better[0]
        return recipe._replace(left=best.left)
