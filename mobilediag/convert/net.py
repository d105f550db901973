"""The graph while it is being converted: tensors know their producer and how often they are read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mobilediag.base.records import record
from mobilediag.convert.traits import ConverterTraits
from mobilediag.ir.graph import Tensor
from mobilediag.ir.sizes import Shape
from mobilediag.ir.source import Value

Params = Mapping[str, Any]
NO_PARAMS: Params = {}
# Stands for all the arithmetic that derives a constant from its inputs' shapes. It counts as a reader of those
# tensors, which blocks some fusions, but needs neither their contents nor a layout.
SHAPE = "Shape"
# One op is never written out as more than this many, whatever a file claims about its groups or kernel.
MAX_EXPANSION = 1 << 13
_MAX_NODES_PER_OP = 32


@record(slots=True, eq=False)
class NetTensor(Tensor):
    """A tensor of a Net, with what the converter knows about it."""

    # The converter sees less than a run does. It knows a shape only if no input has an open axis after the first,
    # and folds a constant only if it follows from the weights alone.
    known: bool = True
    folded: bool = False
    source: Value | None = field(default=None, repr=False)  # where a constant's contents come from
    producer: NetOp | None = field(default=None, repr=False)
    uses: int = 0  # being a graph output counts as one
    declared: bool = False  # an input of the main graph

    @property
    def readable(self) -> bool:
        """The converter can compute the contents."""
        return self.constant and self.known

    @property
    def has_info(self) -> bool:
        """The converter knows the rank, as it also does for a graph input with open axes."""
        return self.known or self.declared

    @property
    def dims(self) -> Shape:
        if self.shape is None:
            raise UnknownShapeError
        return self.shape

    def contents(self) -> NDArray[Any] | None:
        return self.source.data if self.data is None and self.source else self.data

    def made_by(self, *kinds: str) -> NetOp | None:
        producer = self.producer
        return producer if producer is not None and producer.kind in kinds else None


@record(slots=True, eq=False)
class NetOp:
    """An op that the passes may still change."""

    type: str
    kind: str  # a UnaryOp's or BinaryOp's opType, otherwise the type
    name: str
    inputs: list[NetTensor]
    outputs: list[NetTensor]
    params: Params
    nodes: tuple[str, ...]
    bodies: Sequence[Net] = ()
    unknown: str = ""
    live: bool = True

    def inherit_nodes(self, nodes: Iterable[str]) -> None:
        """Remember source nodes that were fused into this op."""
        if len(self.nodes) < _MAX_NODES_PER_OP:
            self.nodes = tuple(dict.fromkeys((*self.nodes, *nodes)))[:_MAX_NODES_PER_OP]


def named(tensor: NetTensor, name: str) -> NetTensor:
    """Give an op and its output the name that the converter gives them."""
    if tensor.producer is not None and not tensor.constant:
        tensor.name = tensor.producer.name = name
    return tensor


class ConverterFault(NamedTuple):
    """A place where the converter changes what the model computes. The graph goes on as the model means it."""

    kind: str  # of its record under checks/faults/known
    node: str
    detail: str


class UnknownShapeError(Exception):
    """An op can't be written out without a shape that is unknown."""


class Net:
    """Ops are held by their readers, as in the converter: their order is that of a walk back from the outputs."""

    def __init__(self, traits: ConverterTraits) -> None:
        self.traits = traits
        self.main = False  # not the body of an If or a Loop
        self.faults: dict[tuple[str, str], ConverterFault] = {}
        self.unnamed: set[NetTensor] = set()  # results of fusions that name the op but not its output
        self.inputs: list[NetTensor] = []
        self.outputs: list[NetTensor] = []
        self.dangling: list[NetTensor] = []  # computed like outputs, but left in whatever layout they have
        self.omitted_constants: dict[str, int] = {}  # as in `Graph`
        self.by_kind: defaultdict[str, list[NetOp]] = defaultdict(list)  # dead ops too, until the next walk
        # What new ops are named after and blamed on.
        self.name = ""
        self.nodes: tuple[str, ...] = ()
        self._serial = 0

    def add(
        self, op_type: str, inputs: list[NetTensor], shapes: Sequence[Shape | None], params: Params = NO_PARAMS
    ) -> list[NetTensor]:
        """A new op, whose outputs take the first input's type and layout."""
        self._serial += 1
        name = f"{self.name}/{op_type}{self._serial}"
        kind = params["opType"] if op_type in ("UnaryOp", "BinaryOp") else op_type
        op = NetOp(op_type, kind, name, inputs, [], params, self.nodes)
        known = True
        for tensor in inputs:
            tensor.uses += 1
            known = known and tensor.known
        like = inputs[0] if inputs else NetTensor("", ())
        op.outputs = [
            NetTensor(name, shape, like.dtype, like.layout, known=known and shape is not None, producer=op)
            for shape in shapes
        ]
        self.by_kind[op.kind].append(op)
        return op.outputs

    def add_opaque(
        self, op_type: str, inputs: list[NetTensor], shapes: Sequence[Shape | None], params: Params = NO_PARAMS
    ) -> NetOp:
        """A new op whose output shapes the converter can't work out."""
        outputs = self.add(op_type, inputs, shapes, params)
        for tensor in outputs:
            tensor.known = False
        return self.by_kind[op_type][-1]

    def op(
        self, op_type: str, inputs: list[NetTensor], shape: Shape | None, params: Params = NO_PARAMS, dtype: str = ""
    ) -> NetTensor:
        """The output of a new op, or a constant if all its inputs are."""
        for tensor in inputs:
            if not tensor.constant:
                output = self.add(op_type, inputs, (shape,), params)[0]
                break
        else:
            output = NetTensor(self.name, shape, inputs[0].dtype, constant=True)
            output.known, output.folded = all(t.known for t in inputs), all(t.folded for t in inputs)
        output.dtype = dtype or output.dtype
        return output

    def constant(self, contents: Any, dtype: str = "int32") -> NetTensor:
        data = np.asarray(contents, "int64" if dtype == "int32" else dtype)  # a size may be past what MNN holds
        return NetTensor(f"{self.name}/Const", data.shape, dtype, constant=True, data=data, folded=True)

    def from_shapes(self, constant: NetTensor, *measured: NetTensor) -> NetTensor:
        """Mark a constant as one that is computed from the shapes of other tensors."""
        sources = [tensor for tensor in measured if not tensor.folded]
        if sources:
            for tensor in sources:
                tensor.uses += 1
            constant.producer = NetOp(SHAPE, SHAPE, constant.name, sources, [constant], NO_PARAMS, ())
            constant.known, constant.folded = all(tensor.known for tensor in sources), False
        return constant

    def set_origin(self, op: NetOp) -> None:
        self.name, self.nodes = op.name, op.nodes

    def note_fault(self, kind: str, detail: str) -> None:
        if self.nodes:
            self.faults.setdefault((kind, self.nodes[0]), ConverterFault(kind, self.nodes[0], detail))

    def is_result(self, tensor: NetTensor) -> bool:
        return self.main and tensor in self.outputs

    def rebuild(self, op: NetOp) -> None:
        """The converter makes this op anew, and names its output after the op, which may not be what it was called."""
        output = op.outputs[0]
        if op.name != output.name and self.is_result(output):
            self.note_fault("renamed-output", f"{output.name} becomes {op.name}")

    def replace(self, old: NetOp, result: NetTensor) -> None:
        """Let `result` be what the readers of `old` read."""
        if result.uses or result.producer is None or result.constant or len(result.producer.outputs) > 1:
            result = self.add("Identity", [result], (result.shape,))[0]
        new = result.producer
        assert new is not None
        new.name = old.name
        self.take_over(new, old)

    def take_over(self, new: NetOp, old: NetOp) -> None:
        """`new` produces the output of `old`, which goes, with everything that only it read."""
        new.outputs = old.outputs
        old.outputs[0].producer = new
        dying = [old]
        while dying:
            op = dying.pop()
            op.live = False
            new.inherit_nodes(op.nodes)
            for tensor in op.inputs:
                tensor.uses -= 1
                producer = tensor.producer
                if not tensor.uses and producer is not None and not any(t.uses for t in producer.outputs):
                    dying += [producer] if producer is not new else []

    def walk(self) -> list[NetOp]:
        """The live ops in the order in which the converter writes them: depth first, from the outputs by name."""
        order: list[NetOp] = []
        seen: set[NetOp | None] = {None}
        outputs = self.outputs + self.dangling
        if len(outputs) > 1:
            outputs.sort(key=lambda tensor: tensor.name, reverse=not self.traits.last_output_first)
        pending: list[tuple[Any, bool]] = [(tensor.producer, False) for tensor in outputs]
        while pending:
            op, expanded = pending.pop()
            if expanded:
                order.append(op)
            elif op not in seen:
                seen.add(op)
                pending.append((op, True))
                for tensor in reversed(op.inputs):
                    if tensor.producer not in seen:
                        pending.append((tensor.producer, False))
        return order

    def recount(self, order: list[NetOp]) -> None:
        """Bring the use counts and the index by kind up to date with exactly these ops."""
        by_kind = self.by_kind
        by_kind.clear()
        for tensor in self.outputs:
            tensor.uses = 0
        for op in order:
            by_kind[op.kind].append(op)
            for tensor in op.inputs:
                tensor.uses = 0
            for tensor in op.outputs:
                tensor.uses = 0
        for tensor in self.outputs + self.dangling:
            tensor.uses += 1
        for op in order:
            for tensor in op.inputs:
                tensor.uses += 1
