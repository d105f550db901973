"""The most that any one Raster of a graph can hold, whichever regions a release fuses."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from mobilediag.geometry import patterns
from mobilediag.geometry.compose import moving
from mobilediag.geometry.dispatch import lower_with
from mobilediag.geometry.lowering import Lowering, shape_of
from mobilediag.geometry.traits import FusionRules, GeometryTraits
from mobilediag.ir.graph import Graph, Tensor
from mobilediag.ir.plan import Family, LoopKind


class RasterBound(NamedTuple):
    regions: int = 1
    sources: int = 1


_COPY = RasterBound()
_BEYOND = 1 << 32  # keeps the products along a long chain small
UNBOUNDED = RasterBound(_BEYOND, _BEYOND)
# The converter of another release may drop these or move them, and so join the movements on both sides.
_MAY_GO = frozenset({"Cast", "ReLU", "ReLU6"})


def without_fusion(traits: GeometryTraits) -> GeometryTraits:
    """The same for all releases that differ only in what fuses, or in where a whole tensor is copied."""
    return traits._replace(
        fusion=FusionRules(False, False, "never"),
        reshape_inherits=False,
        direct_reduction=False,
        cumsum_copies=False,
        rank_is_broadcast=False,
    )


def raster_bound(graph: Graph, traits: GeometryTraits) -> RasterBound:
    if any(op.bodies for op in graph.ops):
        return UNBOUNDED
    state = _Counting(traits)
    lower_with(state, graph)
    return RasterBound(*map(max, zip(_COPY, *state.bounds.values(), strict=True)))


class _Counting(Lowering):
    """Fusion makes at most one region of each pair of a reader's and a writer's, so this takes every pair."""

    def __init__(self, traits: GeometryTraits) -> None:
        super().__init__(traits)
        self.bounds: dict[Tensor, RasterBound] = {}

    def declare(self, tensor: Tensor, families: list[Family]) -> Tensor:
        regions = 0
        sources: dict[Tensor, int] = {}
        for family in families:
            behind = self.bounds.get(family.source) if moving(family.first.axes) is not None else None
            regions += family.regions * (behind.regions if behind else 1)
            # Where only some regions fuse, the others still read the source itself.
            sources[family.source] = max(behind.sources + 1 if behind else 1, sources.get(family.source, 1))
        regions = min(regions, _BEYOND) or 1
        self.bounds[tensor] = RasterBound(regions, min(sum(sources.values()), regions) or 1)
        return tensor

    def kernel(self, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        if self.op.type in _MAY_GO and inputs[0] in self.bounds:
            self.bounds[outputs[0]] = self.bounds[inputs[0]]

    def loop(
        self, kind: LoopKind, iterations: int, commands: int, inputs: list[Tensor], output: Tensor, **_: Any
    ) -> None:
        if kind == "broadcast":  # which is a Raster where the layouts differ
            for operand in inputs:
                self.rearranged(operand, shape_of(output), patterns.broadcast(shape_of(operand), shape_of(output)))

    def materialise(self, tensors: Iterable[Tensor]) -> None:
        """Another order of the ops might not have made them yet."""
