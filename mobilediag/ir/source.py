"""An ONNX model with a concrete shape on every tensor that can have one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any

from mobilediag.base.records import record
from mobilediag.ir.sizes import FreeAxis, Shape

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from onnx import ModelProto, NodeProto, TensorProto


@record(slots=True, eq=False)
class Value:
    """A tensor or a sequence of the ONNX model."""

    name: str
    dtype: str = ""  # NumPy's name for it; empty when unknown
    shape: Shape | None = None  # None when unknown
    constant: bool = False  # follows from the weights and the input shapes alone
    stored: TensorProto | None = field(default=None, repr=False)  # an initializer or a Constant node's tensor
    producer: Node | None = field(default=None, repr=False)
    consumers: list[Node] = field(default_factory=list, repr=False)  # a body's use counts for the node that owns it too
    items: list[Value] | None = field(default=None, repr=False)  # the members of a sequence
    evaluate: Callable[[Value], NDArray[Any] | None] | None = field(default=None, repr=False)

    @property
    def data(self) -> NDArray[Any] | None:
        """The contents, read or folded on first use. None unless constant, available and within the limits."""
        return self.evaluate(self) if self.evaluate else None


@record(slots=True, eq=False)
class Node:
    """A node of the ONNX model, linked to its values."""

    name: str  # unique in the model; the first output's name where the file gives none
    op_type: str
    domain: str  # empty for ONNX's own
    opset: int
    inputs: list[Value | None] = field(repr=False)  # None for an optional input left out
    outputs: list[Value] = field(repr=False)
    attrs: dict[str, Any]  # shared between equal nodes, so never changed; tensors stay protos, graphs are in `bodies`
    proto: NodeProto = field(repr=False)
    bodies: Sequence[SourceGraph] = field(default=(), repr=False)  # only the taken branch of a decided If
    live: bool = True  # some graph output depends on it
    unknown: str = ""  # why an output has no shape, on the node where that starts

    def input(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None


@record(slots=True, eq=False)
class SourceGraph:
    """The main graph, or the body of a node."""

    inputs: list[Value]
    outputs: list[Value]
    nodes: list[Node]  # in topological order, without Constant nodes: their tensors are `Value.stored`

    def walk(self) -> Iterator[Node]:
        """Every node, those in bodies included."""
        for node in self.nodes:
            yield node
            for body in node.bodies:
                yield from body.walk()


@record(eq=False)
class SourceModel:
    """An ONNX model at one set of input sizes."""

    path: str
    graph: SourceGraph
    proto: ModelProto  # large tensors point into the file instead of holding their bytes
    free_axes: list[FreeAxis]
    nodes: dict[str, Node]  # by name, those in bodies included
    function_calls: dict[str, str]  # node name to op type, for calls of local functions; their bodies are inlined
    # Streams a stored tensor in flat pieces of bounded size; yields nothing if its data file is missing.
    chunks: Callable[[TensorProto], Iterator[NDArray[Any]]]
