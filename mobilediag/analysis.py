"""One model at one set of input sizes: its graph, plan and cost on any release, each worked out at most once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from mobilediag.backends import Cost, command_cost
from mobilediag.base.checkout import Checkout
from mobilediag.base.rule_pages import all_rules
from mobilediag.convert import ConverterTraits, convert, converter_traits
from mobilediag.errors import MobilediagError
from mobilediag.formats.mnn.model import MnnModel
from mobilediag.formats.onnx.provenance import module_of, source_line
from mobilediag.geometry import GeometryTraits, geometry_traits, lower
from mobilediag.ir.graph import Graph, Op
from mobilediag.ir.plan import Command, Plan
from mobilediag.ir.sizes import FreeAxis, Shape, Sizes, resized
from mobilediag.ir.source import Node, SourceModel
from mobilediag.results import Place
from mobilediag.target import Target
from mobilediag.target.by_traits import ByTraits

Model = SourceModel | MnnModel
Thresholds = Mapping[str, Mapping[str, int]]  # by rule, in place of those on the rule's page


@dataclass(eq=False)
class Analysis:
    model: Model
    target: Target
    reread: Callable[[Sizes], Model]  # the same model at other input sizes
    overrides: Thresholds = field(default_factory=dict)
    # Plans that carry MNN's real counts, by release. They stand in for the prediction, so set them before any check.
    measured: dict[str, Plan] = field(default_factory=dict, init=False)
    _plans: dict[Graph, ByTraits[GeometryTraits, Plan]] = field(default_factory=dict, init=False)
    _resized: dict[tuple[str, int], "Analysis | None"] = field(default_factory=dict, init=False)
    _checkout: Checkout = field(default_factory=Checkout, init=False)

    @property
    def source(self) -> SourceModel | None:
        """The ONNX model; None for a .mnn file."""
        return self.model if isinstance(self.model, SourceModel) else None

    def thresholds(self, rule: str) -> Mapping[str, int]:
        return {**all_rules()[rule].thresholds, **self.overrides.get(rule, {})}

    def graph_on(self, release: str) -> Graph:
        """A .mnn file as it is, or an ONNX model as that release's converter would write it."""
        return self._graphs(converter_traits(release))

    @cached_property
    def _graphs(self) -> ByTraits[ConverterTraits, Graph]:
        model = self.model
        return ByTraits(lambda traits: convert(model, traits) if isinstance(model, SourceModel) else model.graph)

    def plan_on(self, release: str, backend: str | None = None) -> Plan:
        """`backend` may also be "cpu", which is what `--measure` traces."""
        if release in self.measured and backend != "cpu":
            return self.measured[release]
        graph = self.graph_on(release)
        if graph not in self._plans:
            self._plans[graph] = ByTraits(partial(lower, graph))
        return self._plans[graph](geometry_traits(release, backend or self.target.backend))

    @property
    def graph(self) -> Graph:
        return self.graph_on(self.target.mnn)

    @cached_property
    def plan(self) -> Plan:
        return self.plan_on(self.target.mnn)

    @cached_property
    def costs(self) -> dict[Command, Cost]:
        """Of every command of the plan, on the target."""
        return self.costs_on(self.target.mnn, self.target.backend)

    def costs_on(self, release: str, backend: str) -> dict[Command, Cost]:
        limit = self.thresholds("image-limit")["max_size"]
        return {c: command_cost(c, backend, release, limit) for c in self.plan_on(release, backend).commands}

    @property
    def input_shapes(self) -> dict[str, Shape]:
        return {value.name: value.shape for value in self.model.graph.inputs if value.shape is not None}

    def with_size(self, axis: FreeAxis, size: int) -> "Analysis | None":
        """The analysis with one free axis changed. None if the model can't take that size."""
        if (axis.name, size) not in self._resized:
            try:
                model = self.reread(resized(self.input_shapes, axis, size))
                self._resized[axis.name, size] = Analysis(model, self.target, self.reread, self.overrides)
            except MobilediagError:
                self._resized[axis.name, size] = None
        return self._resized[axis.name, size]

    def node_of(self, op: Op) -> Node | None:
        """The ONNX node that an op chiefly came from."""
        return self.source.nodes.get(op.nodes[0]) if self.source and op.nodes else None

    def place(self, culprit: Op | Node, **details: Any) -> Place:
        """Blame an op or a node, in the terms of the file that the user gave."""
        subject = (self.node_of(culprit) or culprit) if isinstance(culprit, Op) else culprit
        inputs = tuple(value.shape for value in subject.inputs if value)
        output = subject.outputs[0].shape if subject.outputs else None
        if isinstance(subject, Op):
            name = subject.nodes[0] if subject.nodes else subject.name
            return Place(name, subject.type, inputs, output, module=module_of(name), **details)
        module, line = module_of(subject.name, subject.proto), source_line(subject.proto, self._checkout)
        return Place(subject.name, subject.op_type, inputs, output, module=module, source=line, **details)
