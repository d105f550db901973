"""MNN's own graph: what a .mnn file holds, or what the converter would write, with concrete shapes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from math import prod
from typing import TYPE_CHECKING, Any, Literal

from mobilediag.base.records import record
from mobilediag.ir.sizes import Shape

if TYPE_CHECKING:
    from numpy.typing import NDArray

Layout = Literal["NCHW", "NC4HW4", "NHWC"]


@record(slots=True, eq=False)
class Tensor:
    """A tensor of MNN's graph."""

    name: str
    shape: Shape | None  # None when unknown
    dtype: str = "float32"  # as MNN holds it: float32, int32 (also for int64 and bool), int8 or uint8
    layout: Layout = "NCHW"
    constant: bool = False  # known once shapes are, so computed while resizing and never by a command
    data: NDArray[Any] | None = field(default=None, repr=False)  # set at least where lowering depends on the contents
    members: tuple[int, ...] | None = None  # of a tensor array: the elements in each member

    @property
    def size(self) -> int:
        return prod(self.shape or ())


@record(slots=True, eq=False)
class Op:
    """One of MNN's ops."""

    type: str  # MNN's OpType name
    name: str  # as MNN's log prints it
    inputs: list[Tensor]
    outputs: list[Tensor]
    # The op's parameter table, with the names, nesting and enum strings of the converter's JSON dump, without weights.
    # A key that is absent has the schema's default.
    params: Mapping[str, Any] = field(default_factory=dict)
    nodes: tuple[str, ...] = ()  # the source nodes it came from, the chief one first; its own name in a .mnn file
    # If: the branches that may run. While: the body. A body reads outer tensors as they are, or through its inputs.
    bodies: Sequence[Graph] = ()
    unknown: str = ""  # why it can't be analysed, on the op where that starts

    @property
    def origin(self) -> str:
        """The name to blame, which stays the same across releases and input sizes."""
        return self.nodes[0] if self.nodes else self.name


@record(slots=True, eq=False)
class Graph:
    """A model, or the body of a branch or a loop."""

    inputs: list[Tensor]
    outputs: list[Tensor]
    ops: list[Op]  # in execution order; Input ops are left out, and ops with only constant outputs may be
    static: bool = False  # saved after lowering (`--saveStaticModel`), so each op is a command as it stands
    # By name, the sizes of the constants that the left-out ops read and write while the session is resized.
    omitted_constants: Mapping[str, int] = field(default_factory=dict)

    def walk(self) -> Iterator[Op]:
        """Every op, those in bodies included."""
        for op in self.ops:
            yield op
            for body in op.bodies:
                yield from body.walk()
