"""Where a fault shows: in the ONNX model, in either file as it is, in MNN's graph, or in its commands."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from mobilediag.analysis import Analysis
from mobilediag.convert import ConvertedGraph
from mobilediag.ir.graph import Op
from mobilediag.ir.nodes import AnyNode, has_shapes
from mobilediag.ir.plan import Command, Kernel, Loop, Raster
from mobilediag.ir.source import Node, SourceModel

Site = TypeVar("Site", bound=AnyNode | Command)
Found = TypeVar("Found")


class Blame(NamedTuple):
    node: AnyNode
    detail: str  # what is particular to this place
    unless: str = ""  # what would make it right, and the file doesn't tell; the finding is then only a warning


# What a test returns: something false where all is well; else the detail, True for none, or another op to blame.
Detail = Blame | str | bool | None


class Trigger(ABC):
    op_types: tuple[str, ...] = ()

    @abstractmethod
    def places(self, analysis: Analysis, kind: str, on_cpu: bool) -> Iterator[Blame]:
        """Among what the target's own backend runs or, if `on_cpu`, among the commands that it leaves to the CPU."""

    def basis(self, analysis: Analysis) -> Hashable:
        """All that the places depend on, so that targets which agree on it share them."""
        return analysis.graph

    def has_sites(self, analysis: Analysis) -> bool:
        return not self.op_types or not analysis.every_type.isdisjoint(self.op_types)

    def may_fire(self, analysis: Analysis) -> bool:
        """False only if it has no place on any target with this plan."""
        return self.has_sites(analysis)

    def may_start_with_batch(self, analysis: Analysis) -> bool:
        """Whether it is worth reading the model again at a batch of 2."""
        return False


class ByConverter(Trigger):
    """The model of the converter notes the fault's kind as it makes the same mistake."""

    def places(self, analysis: Analysis, kind: str, on_cpu: bool) -> Iterator[Blame]:
        if analysis.source and isinstance(analysis.graph, ConvertedGraph) and not on_cpu:
            for noted in analysis.graph.faults:
                if noted.kind == kind:
                    yield Blame(analysis.source.nodes[noted.node], noted.detail)

    def may_fire(self, analysis: Analysis) -> bool:
        return isinstance(analysis.graph, ConvertedGraph) and bool(analysis.graph.faults)


class InModel(Trigger):
    """A search of the whole ONNX model, for a fault that no one op type shows or that depends on the outputs."""

    def __init__(self, search: Callable[[SourceModel], Iterator[Blame]]) -> None:
        self._search = search

    def places(self, analysis: Analysis, kind: str, on_cpu: bool) -> Iterator[Blame]:
        if analysis.source and not on_cpu:
            yield from self._search(analysis.source)

    def basis(self, analysis: Analysis) -> Hashable:
        return analysis.model


class ByType(Trigger, Generic[Site]):
    """Tests each site of some op types. Unless `needs_shapes` is off, the test may rely on known, non-empty shapes.

    `hidden_by_batch` is a cheap test for a site that is sound at a batch of 1, but may not be at 2.
    """

    def __init__(
        self,
        op_types: str | Iterable[str],
        test: Callable[[Site], Detail],
        *,
        hidden_by_batch: Callable[[Site], object] | None = None,
        needs_shapes: bool = True,
    ) -> None:
        self.op_types = (op_types,) if isinstance(op_types, str) else tuple(op_types)
        self._test, self._hidden_by_batch, self._needs_shapes = test, hidden_by_batch, needs_shapes

    @abstractmethod
    def _sites(self, analysis: Analysis) -> Iterator[Site]: ...

    def _among(self, by_type: Mapping[str, Sequence[Found]]) -> Iterator[Found]:
        return (site for op_type in self.op_types for site in by_type.get(op_type, ()))

    def _can_judge(self, node: AnyNode) -> bool:
        return not self._needs_shapes or has_shapes(node)

    def _holder(self, analysis: Analysis) -> Hashable:
        """What the sites lie in."""
        return self.basis(analysis)

    def hits(self, analysis: Analysis) -> list[tuple[Site, Detail]]:
        """The sites that the test finds. It sees nothing else, so it runs once for all the targets that have them."""
        return analysis.shared_by(
            self._holder(analysis),
            self,
            lambda: [(site, found) for site in self._sites(analysis) if (found := self._test(site))],
        )

    def places(self, analysis: Analysis, kind: str, on_cpu: bool) -> Iterator[Blame]:
        return blames((site, found) for site, found in self.hits(analysis) if falls_back(site, analysis) == on_cpu)

    def may_fire(self, analysis: Analysis) -> bool:
        return self.has_sites(analysis) and bool(self.hits(analysis))

    def may_start_with_batch(self, analysis: Analysis) -> bool:
        return self._hidden_by_batch is not None and any(map(self._hidden_by_batch, self._sites(analysis)))


def falls_back(site: AnyNode | Command, analysis: Analysis) -> bool:
    return not isinstance(site, AnyNode) and bool(analysis.cost_of(site).refusal)


def blames(tested: Iterable[tuple[AnyNode | Command, Detail]]) -> Iterator[Blame]:
    for site, found in tested:
        if isinstance(found, Blame):
            yield found
        elif found:
            yield Blame(site if isinstance(site, AnyNode) else site.op, "" if found is True else found)


class _InModel(ByType[Site]):
    def basis(self, analysis: Analysis) -> Hashable:
        return analysis.model


class _InPlan(ByType[Site]):
    def basis(self, analysis: Analysis) -> Hashable:
        return id(analysis.form_costs)

    def _holder(self, analysis: Analysis) -> Hashable:
        return analysis.plan


class OnNode(_InModel[Node]):
    """Nodes of an ONNX model, for a fault of which a .mnn file keeps no trace."""

    def _sites(self, analysis: Analysis) -> Iterator[Node]:
        nodes = self._among(analysis.nodes_by_type)
        return (node for node in nodes if isinstance(node, Node) and self._can_judge(node))


class InFile(_InModel[AnyNode]):
    """Nodes of an ONNX model and ops of a .mnn file alike, so name the op types of both."""

    def _sites(self, analysis: Analysis) -> Iterator[AnyNode]:
        return filter(self._can_judge, self._among(analysis.nodes_by_type))


class OnOp(ByType[Op]):
    """Ops of MNN's graph: as a .mnn file holds them, or as the converter would write them."""

    def _sites(self, analysis: Analysis) -> Iterator[Op]:
        return filter(self._can_judge, self._among(analysis.ops_by_type))


class OnKernel(_InPlan[Kernel]):
    """Commands as they reach a backend. A GPU's fault spares those that fall back, and the CPU's hits them."""

    def _sites(self, analysis: Analysis) -> Iterator[Kernel]:
        return (each for each in self._among(analysis.commands_by_type) if isinstance(each, Kernel))


class OnRaster(_InPlan[Raster]):
    """Every Raster, of a model that has an op of the type `beside`."""

    def __init__(
        self,
        test: Callable[[Raster], Detail],
        *,
        beside: str = Raster.type,
        hidden_by_batch: Callable[[Raster], object] | None = None,
    ) -> None:
        super().__init__(beside, test, hidden_by_batch=hidden_by_batch)

    def _sites(self, analysis: Analysis) -> Iterator[Raster]:
        return iter(analysis.plan.rasters)


class OnLoop(_InPlan[Loop]):
    def __init__(self, test: Callable[[Loop], Detail], *, hidden_by_batch: Callable[[Loop], object] | None = None):
        super().__init__("Loop", test, hidden_by_batch=hidden_by_batch)

    def _sites(self, analysis: Analysis) -> Iterator[Loop]:
        return iter(analysis.plan.loops)
