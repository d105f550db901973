"""An extract with or without a candidate, through the real pipeline. Only what the choice asks for is worked out."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from mobilediag.analysis import Analysis
from mobilediag.checks import is_about_cost, measure_of, result_findings
from mobilediag.checks.support.unanalysed_ops import RULE as UNANALYSED
from mobilediag.errors import MobilediagError
from mobilediag.ir.source import Node, SourceModel
from mobilediag.results import Finding
from mobilediag.rewrites.engine.cost import Score, no_worse, score, total
from mobilediag.rewrites.engine.draft import Draft
from mobilediag.rewrites.engine.extract import NEW, Extract
from mobilediag.rewrites.engine.lookup import rewrites_taking
from mobilediag.target import Target

_WORTH_LAUNCHES = 0.8  # the share of its memory that a place may keep, if a rewrite adds launches to save the rest
Fault = tuple[str, str]  # a kind and a node


class Setting(NamedTuple):
    analysis: Analysis  # of the whole model
    beside: Sequence[Target]  # more targets, on which a rewrite must do no harm
    targets: tuple[Target, ...]  # the releases to cost it on, first the one whose counts the finding gives
    finding: Finding
    node: Node


def oldest(target: Target) -> Target:
    return target.on_release(target.judged_releases[0])


def trial_of(setting: Setting, extract: Extract, draft: Draft | None) -> "Trial | None":
    """None if it can't be analysed, and so would look free."""
    try:
        trial = Trial(setting, extract.model(draft), draft)
    except MobilediagError:
        return None
    unknown = trial.analysis.plan.skipped if draft else ()
    skipped = {name for each in unknown for name in each.op.nodes if name.startswith(NEW)}
    return None if skipped and skipped - {name for kind, name in trial.passing if kind != UNANALYSED} else trial


class Trial:
    def __init__(self, setting: Setting, model: SourceModel, draft: Draft | None) -> None:
        self.setting, self.model, self.draft = setting, model, draft
        self.analysis = Analysis(model, setting.analysis.target, lambda _: model, setting.analysis.overrides)
        self._measure = measure_of(setting.finding.rule)

    @cached_property
    def _found(self) -> list[tuple[Finding, str]]:
        """What MNN would get wrong, and at which node."""
        analyses = (self.analysis, *map(self.analysis.on, self.setting.beside))
        return [(found, place.node) for each in analyses for found in result_findings(each) for place in found.places]

    @cached_property
    def faults(self) -> set[Fault]:
        return {(found.kind, node) for found, node in self._found}

    @cached_property
    def passing(self) -> set[Fault]:
        """The faults that are a step forward from the finding."""
        return {
            (found.kind, node) for found, node in self._found if self._is_progress(found, self.model.nodes.get(node))
        }

    def _is_progress(self, new: Finding, node: Node | None) -> bool:
        """A finding about results may give way to a fault that a later round can cure, and an error to a warning."""
        old = self.setting.finding
        if node is None or is_about_cost(old.rule):
            return False
        if new.kind == old.kind and node.op_type == self.setting.node.op_type:
            return False
        is_milder = old.severity == "error" and new.severity != "error"
        return is_milder or any(each.op_types for each in rewrites_taking(node, new))

    @cached_property
    def scores(self) -> list[Score]:
        """By release."""
        return [score(self.analysis.on(each)) for each in self.setting.targets]

    @cached_property
    def elsewhere(self) -> list[Score]:
        """By release of the other targets."""
        targets = (each for other in self.setting.beside for each in dict.fromkeys((oldest(other), other)))
        return [score(self.analysis.on(each)) for each in targets]

    @property
    def rank(self) -> tuple[int, Score]:
        return len(self.faults), total(self.scores + self.elsewhere)

    @cached_property
    def left(self) -> int:
        """Of what the finding counts."""
        draft, node = self.draft, self.setting.node
        nodes = {name for name in self.model.nodes if name.startswith(NEW)} if draft else {node.name}
        if draft and is_about_cost(self.setting.finding.rule) and not any(op.owner is node for op in draft.ops):
            nodes = set()  # it is gone, and the new nodes are its consumers
        return self._measure.largest(self.analysis.on(self.setting.targets[0]), nodes) if self._measure else 0

    def beats(self, before: "Trial") -> bool:
        """A right result is worth any cost."""
        return (not is_about_cost(self.setting.finding.rule) or self._costs_less(before)) and not self._harms(before)

    def _harms(self, before: "Trial") -> bool:
        """Another fault that the node had before may stay, for a later round."""
        kinds = {kind for kind, node in self.faults - self.passing if node.startswith(NEW)}
        return bool(kinds) and not kinds <= {kind for kind, _ in before.faults} - {self.setting.finding.kind}

    def _costs_less(self, before: "Trial") -> bool:
        mends_error = total(self.scores).errors < total(before.scores).errors
        if _gains_findings(before.elsewhere, self.elsewhere, mends_error):
            return False
        if self._measure and self._measure.whole:
            old, new = (self._measure.whole(each.analysis.on(self.setting.targets[0])) for each in (before, self))
            # An old release without Winograd needs no bands, and may warn of their copies.
            return new <= _WORTH_LAUNCHES * old and not _gains_findings(before.scores, self.scores, mends_error)
        smaller = self.left < before.left or self.scores[0][:2] < before.scores[0][:2]
        gains = _gains_findings(before.scores, self.scores, may_warn=False)
        return smaller and not gains and no_worse(total(before.scores), total(self.scores))


def _gains_findings(before: list[Score], after: list[Score], may_warn: bool) -> bool:
    pairs = zip(before, after, strict=True)
    return any(new.errors > old.errors if may_warn else new[:2] > old[:2] for old, new in pairs)
