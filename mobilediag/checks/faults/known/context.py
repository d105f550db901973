"""Triggers and tests for faults that depend on more than a node and its neighbours."""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from typing import Generic

from mobilediag.analysis import Analysis
from mobilediag.checks.faults.triggers import Blame, ByType, Detail, OnKernel, OnNode, Site, Trigger, blames, falls_back
from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import Kernel
from mobilediag.ir.sizes import FreeAxis
from mobilediag.ir.source import Node, Value


class WithAnalysis(Trigger, Generic[Site]):
    """The sites that another trigger finds, under a second test that is given the analysis too.

    That one runs for each target, so leave to the first what the site alone tells. Targets share the places where they
    share the graph and what the first trigger sees. Set `by_target` for a test that asks the target about more.
    """

    def __init__(
        self, suspects: ByType[Site], test: Callable[[Site, Analysis], Detail], *, by_target: bool = False
    ) -> None:
        self._suspects: ByType[Site] = suspects
        self._test, self._by_target, self.op_types = test, by_target, suspects.op_types

    def places(self, analysis: Analysis, kind: str, on_cpu: bool) -> Iterator[Blame]:
        sites = (site for site, _ in self._suspects.hits(analysis) if falls_back(site, analysis) == on_cpu)
        return blames((site, self._test(site, analysis)) for site in sites)

    def basis(self, analysis: Analysis) -> Hashable:
        return analysis.graph, self._suspects.basis(analysis), self._by_target and analysis.target

    def may_fire(self, analysis: Analysis) -> bool:
        return self._suspects.may_fire(analysis)

    def may_start_with_batch(self, analysis: Analysis) -> bool:
        return self._suspects.may_start_with_batch(analysis)


def in_model(
    op_types: str | Iterable[str], test: Callable[[Node, Analysis], Detail], *, by_target: bool = False
) -> Trigger:
    """ONNX nodes, whether their shapes are known or not."""
    return WithAnalysis(OnNode(op_types, bool, needs_shapes=False), test, by_target=by_target)


def in_plan(
    op_types: str | Iterable[str], test: Callable[[Kernel, Analysis], Detail], only: Callable[[Kernel], Detail] = bool
) -> Trigger:
    """Kernels. The test may ask how the backend runs them, and sees `only` those that this passes."""
    return WithAnalysis(OnKernel(op_types, only), test)


class OfCommands(Trigger):
    """For a search of its own through the commands, whose places depend on how the backend runs them."""

    def basis(self, analysis: Analysis) -> Hashable:
        return id(analysis.form_costs)


def is_input(value: Value | None, analysis: Analysis) -> bool:
    return analysis.source is not None and value in analysis.source.graph.inputs


def is_output(value: Value | None, analysis: Analysis) -> bool:
    return analysis.source is not None and value in analysis.source.graph.outputs


def any_is_read(tensors: Iterable[Tensor], analysis: Analysis) -> bool:
    """By an op or by the app. It takes a search through the graph, so ask this last."""
    wanted = set(tensors)
    return any(
        not wanted.isdisjoint(read) for read in (analysis.graph.outputs, *(op.inputs for op in analysis.graph.walk()))
    )


def is_in_body(node: Node, analysis: Analysis) -> bool:
    """In a branch or a loop. It takes a search through the main graph, so ask this last."""
    return analysis.source is not None and node not in analysis.source.graph.nodes


def hidden_from_converter(value: Value | None, analysis: Analysis) -> bool:
    """Whether the converter knows neither shape nor type."""
    return bool(value and value.producer and follows_later_free_axis(value, analysis.model.free_axes))


def follows_later_free_axis(value: Value, axes: Iterable[FreeAxis]) -> bool:
    """Whether it is, or follows from, an input with an open axis after the first."""
    unsized = {name for axis in axes for name, place in axis.places if place}
    return bool(unsized) and _follows_from(value, unsized)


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
