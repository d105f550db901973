"""Triggers and tests for faults that depend on more than a node and its neighbours."""

from collections.abc import Callable, Container, Iterable, Iterator
from typing import Generic

from mobilediag.analysis import Analysis
from mobilediag.checks.faults.triggers import Blame, Detail, OnNode, Site, Trigger
from mobilediag.ir.source import Node, Value


class WithAnalysis(Trigger, Generic[Site]):
    """Another trigger, whose test is given the analysis too."""

    def __init__(
        self, trigger: Callable[[Callable[[Site], Detail]], Trigger], test: Callable[[Site, Analysis], Detail]
    ) -> None:
        self._trigger, self._test = trigger, test
        self.op_types = trigger(lambda _: None).op_types

    def places(self, analysis: Analysis, kind: str, on_cpu: bool) -> Iterator[Blame]:
        return self._trigger(lambda site: self._test(site, analysis)).places(analysis, kind, on_cpu)


def in_model(op_types: str | Iterable[str], test: Callable[[Node, Analysis], Detail]) -> Trigger:
    """ONNX nodes, whether their shapes are known or not."""
    return WithAnalysis[Node](lambda bound: OnNode(op_types, bound, needs_shapes=False), test)


def is_input(value: Value | None, analysis: Analysis) -> bool:
    return analysis.source is not None and value in analysis.source.graph.inputs


def is_output(value: Value | None, analysis: Analysis) -> bool:
    return analysis.source is not None and value in analysis.source.graph.outputs


def is_in_body(node: Node, analysis: Analysis) -> bool:
    """In a branch or a loop. It takes a search through the main graph, so ask this last."""
    return analysis.source is not None and node not in analysis.source.graph.nodes


def hidden_from_converter(value: Value | None, analysis: Analysis) -> bool:
    """Whether the converter knows neither shape nor type: the tensor follows from an input with a later axis open."""
    unsized = {name for axis in analysis.model.free_axes for name, place in axis.places if place}
    return bool(unsized and value and value.producer and _follows_from(value, unsized))


def folded_by_converter(value: Value | None, analysis: Analysis) -> bool:
    """Whether a tensor follows from the weights alone, and not even from an input's shape."""
    return value is not None and value.constant and not _follows_from(value, analysis.input_shapes)


def _follows_from(value: Value, names: Container[str]) -> bool:
    pending, seen = [value], {value}
    while pending:
        value = pending.pop()
        if value.name in names:
            return True
        earlier = {each for each in value.producer.inputs if each} - seen if value.producer else set()
        pending += earlier
        seen |= earlier
    return False
