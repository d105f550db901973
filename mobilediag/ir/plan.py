"""The commands that MNN runs for a graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import field
from functools import cached_property
from itertools import product
from math import prod
from operator import mul
from typing import Any, ClassVar, Literal, NamedTuple

from mobilediag.base.records import record
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.window import Convolution

REGION_AXES = 3


class Axis(NamedTuple):
    """One axis of a strided copy. Strides are in elements."""

    size: int
    src: int
    dst: int


class Region(NamedTuple):
    """One strided copy of exactly three axes, outermost first."""

    axes: tuple[Axis, ...]
    src_offset: int = 0
    dst_offset: int = 0

    @property
    def volume(self) -> int:
        first, second, third = self.axes
        return first.size * second.size * third.size

    def repeated(self, outer: tuple[Axis, ...]) -> Iterator[Region]:
        """At each position along these axes, in row-major order."""
        reads, writes = [axis.src for axis in outer], [axis.dst for axis in outer]
        for index in product(*(range(axis.size) for axis in outer)):
            src, dst = sum(map(mul, index, reads)), sum(map(mul, index, writes))
            yield Region(self.axes, self.src_offset + src, self.dst_offset + dst)


class Family(NamedTuple):
    """One region repeated over the outer axes that did not fit into it, so that a billion cost as little as one."""

    first: Region
    outer: tuple[Axis, ...]  # MNN lists the members in row-major order over these
    source: Tensor
    makers: tuple[Op, ...]  # the ops fused into it
    in_turns: bool = False  # MNN lists its members in turns with those of the neighbouring families, not in one run

    @property
    def regions(self) -> int:
        return prod([axis.size for axis in self.outer]) if self.outer else 1

    def members(self) -> Iterator[Region]:
        return self.first.repeated(self.outer)


@record(slots=True, eq=False)
class Raster:
    """The command that executes one tensor's regions."""

    type: ClassVar[str] = "Raster"
    output: Tensor
    families: list[Family]  # in MNN's list order
    regions: int
    op: Op  # the op to blame: the one that made most of the regions
    trigger: Op  # the op that needed the tensor, after which MNN names the command
    name: str  # as MNN's log prints it
    exact: bool = True  # False where fusion was too large to follow, and `regions` is the count before it
    factors: tuple[int, ...] = ()  # the axes that `op` enumerated, where their product is still the count
    inputs: list[Tensor] = field(init=False)  # the families' sources, each once
    outputs: list[Tensor] = field(init=False)

    def __post_init__(self) -> None:
        families, self.outputs = self.families, [self.output]
        self.inputs = [families[0].source] if len(families) == 1 else [*dict.fromkeys(each.source for each in families)]

    @property
    def nodes(self) -> tuple[str, ...]:
        """The source nodes that made it, the one to blame first."""
        makers = dict.fromkeys(maker for family in self.families for maker in family.makers)
        return tuple(dict.fromkeys(node for op in (self.op, *makers) for node in op.nodes))


LoopKind = Literal["copy", "matmul", "broadcast", "cumulative", "scatter", "recurrent"]


@record(slots=True, eq=False)
class Loop:
    """The command that MNN prints as `While`: `commands` strided operations, run `iterations` times."""

    type: ClassVar[str] = "Loop"
    kind: LoopKind
    iterations: int
    commands: int
    inputs: list[Tensor]
    outputs: list[Tensor]
    op: Op
    factors: tuple[int, ...] = ()  # the axes whose product is the commands of a broadcast or the iterations of a MatMul
    size: tuple[int, ...] = ()  # of one command; rows, depth and columns for a MatMul
    parallel: bool = True
    init: bool = False  # a command fills the output first
    operation: str = ""  # the BinaryOp kind of a broadcast, a cumulative Loop or a reducing scatter
    name: str = ""

    @property
    def nodes(self) -> tuple[str, ...]:
        return self.op.nodes


@record(slots=True, eq=False)
class Kernel:
    """Any other command. Its type and parameters are those that reach the backend, not always the op's."""

    type: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    op: Op
    params: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    _convolution: Convolution | None = field(default=None, init=False)

    @property
    def nodes(self) -> tuple[str, ...]:
        return self.op.nodes

    @property
    def convolution(self) -> Convolution:
        """As its parameters have it, whatever the shape of weights that are an input."""
        self._convolution = self._convolution or Convolution.of(self.params.get("common", {}))
        return self._convolution


Command = Raster | Loop | Kernel


@record(slots=True)
class Skipped:
    """An op that was not lowered."""

    op: Op
    reason: str
    could_make_regions: bool
    starts_here: bool  # False when it only inherits an unknown shape


@record(eq=False)
class Plan:
    """The commands of one graph on one release. Only its lowering changes it."""

    commands: list[Command] = field(default_factory=list)  # in execution order; a body's commands count once
    skipped: list[Skipped] = field(default_factory=list)

    @cached_property
    def rasters(self) -> list[Raster]:
        return [command for command in self.commands if isinstance(command, Raster)]

    @property
    def regions(self) -> int:
        return sum(raster.regions for raster in self.rasters)

    @cached_property
    def loops(self) -> list[Loop]:
        return [command for command in self.commands if isinstance(command, Loop)]
