"""One model at one set of input sizes on one target: its graph, plan and costs, each worked out at most once."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import field, replace
from functools import cache, cached_property, partial
from typing import Any, TypeVar, cast

from mobilediag.backends import Cost, backend_traits, cost_by_traits, raster_cost
from mobilediag.backends.alike import Alike
from mobilediag.backends.flops import command_flops
from mobilediag.backends.memory import Footprint, footprint
from mobilediag.backends.startup import Device, Preparation, facts_of, preparation
from mobilediag.base.checkout import Checkout
from mobilediag.base.grouping import grouped_by
from mobilediag.base.records import record
from mobilediag.base.rule_pages import all_rules
from mobilediag.convert import ConverterTraits, convert, converter_traits
from mobilediag.errors import MobilediagError
from mobilediag.formats.mnn.model import MnnModel
from mobilediag.formats.onnx.provenance import module_of, source_line
from mobilediag.geometry import GeometryTraits, geometry_traits, lower
from mobilediag.ir.graph import Graph, Op
from mobilediag.ir.nodes import AnyNode, type_of
from mobilediag.ir.plan import Command, Plan, Raster
from mobilediag.ir.sizes import FreeAxis, Shape, Sizes, resized
from mobilediag.ir.source import Node, SourceModel
from mobilediag.results import Place, Totals
from mobilediag.target import Target
from mobilediag.target.by_traits import ByTraits

T = TypeVar("T")
Model = SourceModel | MnnModel
Thresholds = Mapping[str, Mapping[str, int]]  # by rule, in place of those on the rule's page


@record()
class _Shared:
    """What the analyses of one model on several targets have in common."""

    graphs: ByTraits[ConverterTraits, Graph] | None = None
    plans: dict[Graph, ByTraits[GeometryTraits, Plan]] = field(default_factory=dict)
    measured: dict[str, Plan] = field(default_factory=dict)
    siblings: dict[Target, "Analysis"] = field(default_factory=dict)
    resized: dict[frozenset[tuple[FreeAxis, int]], "Analysis | None"] = field(default_factory=dict)
    results: dict[Hashable, object] = field(default_factory=dict)
    alike: Alike = field(default_factory=Alike)
    checkout: Checkout = field(default_factory=Checkout)


@record(eq=False)
class Analysis:
    """One model on one target."""

    model: Model
    target: Target
    reread: Callable[[Sizes], Model]  # the same model at other input sizes
    overrides: Thresholds = field(default_factory=dict)
    _shared: _Shared = field(default_factory=_Shared, repr=False)

    def __post_init__(self) -> None:
        self._shared.siblings[self.target] = self

    def on(self, target: Target) -> "Analysis":
        """The same model on another target. It is converted and lowered again only where the two differ."""
        return self._shared.siblings.get(target) or replace(self, target=target)

    def on_release(self, release: str) -> "Analysis":
        return self.on(self.target.on_release(release))

    def on_backend(self, backend: str) -> "Analysis":
        return self.on(replace(self.target, backend=backend))

    def with_size(self, axis: FreeAxis, size: int) -> "Analysis | None":
        return self.with_sizes({axis: size})

    def with_sizes(self, sizes: Mapping[FreeAxis, int]) -> "Analysis | None":
        """The analysis with some free axes changed. None if the model can't take those sizes."""
        if all(axis.size == size for axis, size in sizes.items()):
            return self
        known, key = self._shared.resized, frozenset(sizes.items())
        if key not in known:
            try:
                model = self.reread(resized(self.input_shapes, sizes))
                known[key] = Analysis(model, self.target, self.reread, self.overrides)
            except MobilediagError:
                known[key] = None
        other = known[key]
        return other and other.on(self.target)

    def shared_by(self, basis: Hashable, name: Hashable, work: Callable[[], T]) -> T:
        """The result of `work`, done once for all the targets on which `basis`, such as the plan, is the same."""
        results, key = self._shared.results, (basis, name)
        if key not in results:
            results[key] = work()
        return cast(T, results[key])

    def per_model(self, name: Hashable, work: Callable[[], T]) -> T:
        """The result of `work`, which depends on no target."""
        return self.shared_by(self.model, name, work)

    @property
    def source(self) -> SourceModel | None:
        """The ONNX model; None for a .mnn file."""
        return self.model if isinstance(self.model, SourceModel) else None

    @property
    def input_shapes(self) -> dict[str, Shape]:
        return {value.name: value.shape for value in self.model.graph.inputs if value.shape is not None}

    def thresholds(self, rule: str) -> Mapping[str, int]:
        return {**all_rules()[rule].thresholds, **self.overrides.get(rule, {})}

    @cached_property
    def nodes(self) -> list[AnyNode]:
        """Of the file as it is. Those on constants too: the converter folds them with the code that would run them."""
        return self.per_model("nodes", self._live_nodes)

    def _live_nodes(self) -> list[AnyNode]:
        if self.source:
            return [node for node in self.source.graph.walk() if node.live]
        return list(self.graph.walk())

    @cached_property
    def nodes_by_type(self) -> Mapping[str, list[AnyNode]]:
        return self.per_model("nodes by type", lambda: grouped_by(type_of, self.nodes))

    @cached_property
    def op_types(self) -> set[str]:
        """Those of the ONNX nodes, without their domains, as MNN's converter takes them."""
        return self.per_model("op types", lambda: {node.op_type for node in self.nodes if isinstance(node, Node)})

    @cached_property
    def graph(self) -> Graph:
        """A .mnn file as it is, or an ONNX model as the target's converter would write it."""
        return self.converted(converter_traits(self.target))

    def converted(self, traits: ConverterTraits) -> Graph:
        if not isinstance(self.model, SourceModel):
            return self.model.graph
        self._shared.graphs = self._shared.graphs or ByTraits(partial(convert, self.model))
        return self._shared.graphs(traits._replace(refused=traits.refused & self.op_types))

    @cached_property
    def ops_by_type(self) -> Mapping[str, list[Op]]:
        return self.shared_by(self.graph, "ops", lambda: grouped_by(lambda op: op.type, self.graph.walk()))

    @property
    def measured(self) -> dict[str, Plan]:
        """Plans with MNN's real counts, by release. They stand in for the prediction, so set them before any check."""
        return self._shared.measured

    @property
    def plan(self) -> Plan:
        return self.measured.get(self.target.mnn) or self._predicted_plan

    @cached_property
    def _predicted_plan(self) -> Plan:
        if self.graph not in self._shared.plans:
            self._shared.plans[self.graph] = ByTraits(partial(lower, self.graph))
        return self._shared.plans[self.graph](geometry_traits(self.target))

    @cached_property
    def commands_by_type(self) -> Mapping[str, list[Command]]:
        return self.shared_by(self.plan, "commands", lambda: grouped_by(lambda each: each.type, self.plan.commands))

    @cached_property
    def every_type(self) -> set[str]:
        """Of the nodes, the ops and the commands."""
        return {*self.nodes_by_type, *self.ops_by_type, *self.commands_by_type}

    @cached_property
    def largest_image(self) -> int:
        return self.thresholds("image-limit")["max_size"]

    @cached_property
    def first_of(self) -> dict[Command, Command]:
        """For each command of the plan, the first of its form in the plans of all targets. The two cost the same."""
        return self.shared_by(self.plan, "first of", lambda: self._shared.alike.firsts(self.plan.commands))

    @cached_property
    def forms(self) -> Counter[Command]:
        """The first of each form, and how many commands of the plan it stands for."""
        return self.shared_by(self.plan, "forms", lambda: Counter(self.first_of.values()))

    @cached_property
    def form_costs(self) -> dict[Command, Cost]:
        """One object for all the targets that run the plan alike, so its `id` can be the basis of other results."""
        traits, half = backend_traits(self.target), self.target.stores_half
        traits = traits._replace(kernels=traits.kernels.intersection(self.commands_by_type))  # the rest often change
        cost = partial(cost_by_traits, traits, half, self.largest_image, self.raster_cost)
        return self._of_each_form((traits, half), cost)

    def cost_of(self, command: Command) -> Cost:
        return self.form_costs[self.first_of[command]]

    @cached_property
    def costs(self) -> dict[Command, Cost]:
        """Of every command of the plan, in their order."""
        return self._of_each_command(self.form_costs)

    @cached_property
    def raster_cost(self) -> Callable[[Raster], Cost]:
        """If the backend accepts it."""
        basis = "raster cost", backend_traits(self.target).of_rasters
        return self.per_model(basis, lambda: cache(partial(raster_cost, target=self.target)))

    @cached_property
    def flops(self) -> dict[Command, int]:
        return self._of_each_command(self._of_each_form("flops", command_flops))

    def _of_each_form(self, name: Hashable, measure: Callable[[Command], T]) -> dict[Command, T]:
        known = self.per_model(name, lambda: cache(measure))
        return self.shared_by(self.plan, name, lambda: dict(zip(self.forms, map(known, self.forms), strict=True)))

    def _of_each_command(self, by_form: dict[Command, T]) -> dict[Command, T]:
        values = map(by_form.__getitem__, self.first_of.values())
        return self.shared_by(id(by_form), "by command", lambda: dict(zip(self.first_of, values, strict=True)))

    @cached_property
    def memory(self) -> Footprint:
        target = self.target
        settings = "memory", backend_traits(target), target.stores_half, target.memory
        return self.shared_by(self.plan, settings, self.footprint)

    def footprint(self, winograd: bool = True) -> Footprint:
        return footprint(self.graph, self.first_of, self.form_costs, self.target, self.largest_image, winograd)

    @cached_property
    def preparation(self) -> Preparation:
        """What the backend compiles and tunes before the first run."""
        target, group_limit = self.target, self.thresholds("slow-start")["group_limit"]
        facts = facts_of(target.backend, target.mnn)
        device = Device(facts, backend_traits(target), target.stores_half, group_limit, self.largest_image)
        return self.shared_by(self.plan, device, lambda: preparation(self._accepted_forms(), device))

    def _accepted_forms(self) -> Iterable[Command]:
        """Of the commands that the backend runs, the plan's first of each form: the others need nothing new."""
        own: dict[Command, Command] = {}
        for command, first in self.first_of.items():
            if not self.form_costs[first].refusal:
                own.setdefault(first, command)
        return own.values()

    @cached_property
    def totals(self) -> Totals:
        return self.shared_by(id(self.form_costs), "totals", self._add_up)

    def _add_up(self) -> Totals:
        totals = replace(self.shared_by(self.plan, "totals", self._plan_totals))
        for cost, count in zip(self.form_costs.values(), self.forms.values(), strict=True):
            totals.launches += cost.launches * count
            totals.buffers += cost.buffers * count
            totals.on_cpu += count if cost.refusal else 0
        return totals

    def _plan_totals(self) -> Totals:
        plan = self.plan
        return Totals(
            regions=plan.regions,
            rasters=len(plan.rasters),
            loops=len(plan.loops),
            nodes=len(self.source.nodes if self.source else self.nodes),
            unanalysed=len({skipped.op.nodes[:1] or skipped.op for skipped in plan.skipped}),
            flops=sum(self.flops.values()),
        )

    def node_of(self, op: Op) -> Node | None:
        """The ONNX node that an op chiefly came from."""
        return self.source.nodes.get(op.nodes[0]) if self.source and op.nodes else None

    def place(self, culprit: AnyNode, **details: Any) -> Place:
        """Blame an op or a node, in the terms of the file that the user gave."""
        node = (self.node_of(culprit) or culprit) if isinstance(culprit, Op) else culprit
        inputs = tuple(value.shape for value in node.inputs if value)
        output = node.outputs[0].shape if node.outputs else None
        if isinstance(node, Op):
            return Place(node.origin, node.type, inputs, output, module=module_of(node.origin), **details)
        module, line = module_of(node.name, node.proto), source_line(node.proto, self._shared.checkout)
        return Place(node.name, node.op_type, inputs, output, module=module, source=line, **details)
