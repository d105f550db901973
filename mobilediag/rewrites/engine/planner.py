"""What `fix` would do at each place of a model's findings, or why it would leave the place alone."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from mobilediag.analysis import Analysis
from mobilediag.checks.cost.cpu_fallback import RULE as FALLBACK
from mobilediag.checks.cost.cpu_fallback import nodes_without_kernel
from mobilediag.formats.onnx.shapes import DATA_DEPENDENT, shape_inputs
from mobilediag.ir.source import Node, SourceModel, Value
from mobilediag.results import Finding
from mobilediag.rewrites.engine.choose import Choice, Chooser, no_rewrite
from mobilediag.rewrites.engine.draft import Draft
from mobilediag.rewrites.engine.lookup import rewrites_taking
from mobilediag.rewrites.engine.overridable import Overridable
from mobilediag.rewrites.engine.samples import other_sizes
from mobilediag.target import Target

NEEDS_STATIC = "the rewrite holds only at these input shapes, so it needs --static"
UNSTEADY = "its shape depends on data or on a branch"


class Proposal(NamedTuple):
    choice: Choice | None  # worth suggesting, even where there is an obstacle
    obstacle: str = ""  # why `fix` leaves the place


def unsteady_values(model: SourceModel) -> set[Value]:
    """Tensors whose shape is one of several that they can have: that of the worse branch, or of one real run."""
    found: set[Value] = set()
    for node in model.graph.walk():
        if node.unknown or not found.isdisjoint(node.inputs):
            found.update(value for body in node.bodies for value in body.inputs)
        branches = len({tuple(value.shape for value in body.outputs) for body in node.bodies}) > 1
        counts = node.op_type in DATA_DEPENDENT and not node.outputs[0].constant
        steered = not all(value.constant for value in shape_inputs(node))
        read = (*node.inputs, *(value for body in node.bodies for inner in body.walk() for value in inner.inputs))
        if branches or counts or steered or (node.bodies and node.unknown) or not found.isdisjoint(read):
            found.update(node.outputs)
    return found


class Planner:
    """`beside` holds more targets that the result must suit."""

    def __init__(
        self, analysis: Analysis, model: SourceModel, static: bool = False, beside: Sequence[Target] = ()
    ) -> None:
        self.analysis, self.model, self.static, self.beside = analysis, model, static, beside
        self._at_these_sizes = Chooser(analysis, model, beside=beside)
        self._overridable = Overridable(model)

    @cached_property
    def _at_any_size(self) -> Chooser:
        others = [] if self.static else other_sizes(self.analysis)
        return Chooser(self.analysis, self.model, others, self.beside) if others else self._at_these_sizes

    @cached_property
    def _without_kernel(self) -> set[str]:
        return nodes_without_kernel(self.analysis)

    @cached_property
    def _unsteady(self) -> set[Value]:
        return unsteady_values(self.model)

    @cached_property
    def _shaped_by(self) -> dict[Value, str]:
        """For each tensor whose shape a caller can change through an initializer, one such initializer."""
        found: dict[Value, str] = {}
        for node in self.model.graph.walk():
            inherited = (found[value] for value in node.inputs if value and value in found)
            if name := min(self._overridable.shaping(node), default="") or next(inherited, ""):
                found |= dict.fromkeys(node.outputs, name)
        return found

    def _freezes(self, draft: Draft) -> str:
        shaping = (self._shaped_by.get(value, "") for node in draft.covers for value in node.outputs)
        shaping = (name for name in shaping if not draft.any_shape)
        name = "" if self.static else min(self._overridable.frozen_by(draft), default="") or max(shaping, default="")
        return name and f"the rewrite holds only at the stored value of the input {name!r}, so it needs --static"

    def propose(self, node: Node | None, finding: Finding, also_on: Iterable[Target] = ()) -> Proposal:
        if node is None:
            return Proposal(None, "no single node causes it")
        rewrites = rewrites_taking(node, finding)
        if finding.rule == FALLBACK and node.name in self._without_kernel:
            rewrites = [each for each in rewrites if not each.keeps_op]
        if not rewrites:
            return Proposal(None, no_rewrite(node))
        if at_any_shape := self._at_any_shape(node, finding, also_on, last_resort=False):
            return at_any_shape
        sized = self._by_sizes(node, finding, also_on, last_resort=False)
        if not sized.obstacle:
            return sized
        if at_any_shape := self._at_any_shape(node, finding, also_on, last_resort=True):
            return at_any_shape
        if any(each.last_resort and not each.any_shape for each in rewrites):
            last = self._by_sizes(node, finding, also_on, last_resort=True)
            return sized if last.obstacle else last
        return sized

    def _at_any_shape(
        self, node: Node, finding: Finding, also_on: Iterable[Target], last_resort: bool
    ) -> Proposal | None:
        choice = self._at_these_sizes.at_any_shape(node, finding, also_on, last_resort)
        return Proposal(choice, self._freezes(choice.draft)) if choice else None

    def _by_sizes(self, node: Node, finding: Finding, also_on: Iterable[Target], last_resort: bool) -> Proposal:
        obstacle = UNSTEADY if node.outputs[0] in self._unsteady else ""
        chooser = self._at_these_sizes if obstacle else self._at_any_size
        choice = chooser.choose(node, finding, also_on, last_resort)
        if isinstance(choice, Choice):
            return Proposal(choice, obstacle or self._freezes(choice.draft))
        if chooser is not self._at_these_sizes:
            pinned = self._at_these_sizes.choose(node, finding, also_on, last_resort)
            return Proposal(pinned, NEEDS_STATIC) if isinstance(pinned, Choice) else Proposal(None, pinned)
        return Proposal(None, choice)
