"""Pair the Rasters that MNN made with the predicted ones, and correct the prediction where they differ."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from mobilediag.ir.graph import Graph, Op, Tensor
from mobilediag.ir.plan import Axis, Command, Family, Plan, Raster, Region
from mobilediag.ir.sizes import Shape
from mobilediag.runtime.runs import TracedCommand

_COUNTER = re.compile(r"_raster_\d+$")
# What two Rasters must share to be the same one, from the surest evidence to the weakest.
_EVIDENCE = (
    ("name", "shape", "regions"),
    ("trigger", "elements", "regions"),
    ("trigger", "elements"),
    ("shape", "regions"),
    ("elements", "regions"),
    ("shape",),
    ("name",),
)


class Pair(NamedTuple):
    """One Raster. At most one side is missing."""

    predicted: Raster | None
    measured: Raster | None  # the predicted one itself where they agree
    name: str  # as MNN's log prints it


def _facts(name: str, shape: Shape, regions: int) -> dict[str, object]:
    return {
        "name": name,
        "trigger": _COUNTER.sub("", name),
        "shape": shape,
        "elements": prod(shape),
        "regions": regions,
    }


def _partners(predicted: Sequence[Raster], traced: Sequence[TracedCommand]) -> dict[int, Raster]:
    """The predicted Raster for each place in the trace that has one."""
    if [raster.regions for raster in predicted] == [command.regions for command in traced]:
        return dict(enumerate(predicted))
    ours = {raster: _facts(raster.name, raster.output.shape or (), raster.regions) for raster in predicted}
    theirs = {place: _facts(command.name, command.shape, command.regions) for place, command in enumerate(traced)}
    partners = {}
    for evidence in _EVIDENCE:
        waiting: dict[object, deque[Raster]] = defaultdict(deque)
        for raster, facts in ours.items():
            waiting[tuple(facts[key] for key in evidence)].append(raster)
        for place, facts in list(theirs.items()):
            if candidates := waiting.get(tuple(facts[key] for key in evidence)):
                partners[place] = candidates.popleft()
                del ours[partners[place]], theirs[place]
    return partners


def align(graph: Graph, predicted: Sequence[Raster], traced: Sequence[TracedCommand]) -> list[Pair]:
    """In MNN's order, followed by the Rasters that it didn't make."""
    partners, origins = _partners(predicted, traced), _Origins(graph)
    pairs = []
    for place, command in enumerate(traced):
        raster = partners.get(place)
        if raster and raster.regions == command.regions:
            measured = raster if raster.exact else replace(raster, exact=True)
        else:
            measured = _recounted(raster or origins.unpredicted(command), command)
        pairs.append(Pair(raster, measured, command.name))
    paired = set(partners.values())
    return pairs + [Pair(raster, None, raster.name) for raster in predicted if raster not in paired]


class _Origins:
    """Finds the op behind a Raster that was not predicted, from the name of the op that needed it."""

    def __init__(self, graph: Graph) -> None:
        self._producers = {tensor: op for op in graph.ops for tensor in op.outputs}
        self._named = {name: op for op in graph.ops for name in (*op.nodes, *(t.name for t in op.outputs))}
        self._named |= {op.name: op for op in graph.ops}

    def unpredicted(self, command: TracedCommand) -> Raster:
        name = _COUNTER.sub("", command.name)
        # The converter names what it inserts by adding to a neighbour's name.
        trigger = next((self._named[name[:end]] for end in range(len(name), 0, -1) if name[:end] in self._named), None)
        trigger = trigger or Op("Raster", name, [], [], nodes=(name,))
        # An op's operands are made first, so the regions are its own only if no operand fits.
        operands = [t for t in trigger.inputs if t in self._producers and t.shape in (None, command.shape)]
        blamed = self._producers[operands[0]] if operands and not trigger.unknown else trigger
        return Raster(Tensor(name, command.shape), [], 0, blamed, trigger, command.name)


def _recounted(raster: Raster, command: TracedCommand) -> Raster:
    """A trace gives only a count, so the regions are laid out to cost the most that so many can: in runs of two."""
    sources = raster.inputs[: command.regions] or [Tensor(raster.output.name, command.shape)]
    makers = tuple(dict.fromkeys([raster.op, *(maker for family in raster.families for maker in family.makers)]))
    region = Region((Axis(1, 0, 0),) * 3)
    pairs, single = divmod(command.regions - len(sources), 2)
    families = [Family(region, (Axis(pairs, 0, 0), Axis(2, 1, 1)), sources[0], makers)] if pairs > 0 else []
    families += [Family(region, (), source, makers) for source in (*sources, *sources[:single])]
    return replace(raster, families=families, regions=command.regions, name=command.name, exact=True, factors=())


def corrected(plan: Plan, pairs: Sequence[Pair]) -> Plan:
    """A backend's plan with the measured counts. What only that backend makes was not traced, and stays."""

    def identity(raster: Raster) -> object:
        return raster.trigger, raster.name, raster.regions

    changes = {identity(p.predicted): p.measured for p in pairs if p.predicted and p.measured is not p.predicted}
    kept = (changes.get(identity(c), c) if isinstance(c, Raster) else c for c in plan.commands)
    commands: list[Command] = [*filter(None, kept), *(p.measured for p in pairs if p.measured and not p.predicted)]
    return Plan(commands, plan.skipped)
