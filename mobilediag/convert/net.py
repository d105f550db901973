"""The graph while it is being converted: tensors know their producer and how often they are read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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


@dataclass(slots=True, eq=False)
class Wire(Tensor):
    # The converter sees less than a run does. It knows a shape only if no input has an open axis after the first,
    # and folds a constant only if it follows from the weights alone.
    known: bool = True
    folded: bool = False
    source: Value | None = field(default=None, repr=False)  # where a constant's contents come from
    producer: Step | None = field(default=None, repr=False)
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

    def made_by(self, *kinds: str) -> Step | None:
        producer = self.producer
        return producer if producer is not None and producer.kind in kinds else None


@dataclass(slots=True, eq=False)
class Step:
    type: str
    kind: str  # a UnaryOp's or BinaryOp's opType, otherwise the type
    name: str
    inputs: list[Wire]
    outputs: list[Wire]
    params: Params
    nodes: tuple[str, ...]
    bodies: Sequence[Net] = ()
    unknown: str = ""
    live: bool = True

    def credit(self, nodes: Iterable[str]) -> None:
        """Remember source nodes that were fused into this op."""
        if len(self.nodes) < _MAX_NODES_PER_OP:
            self.nodes = tuple(dict.fromkeys((*self.nodes, *nodes)))[:_MAX_NODES_PER_OP]


def named(wire: Wire, name: str) -> Wire:
    """Give an op and its output the name that the converter gives them."""
    if wire.producer is not None and not wire.constant:
        wire.name = wire.producer.name = name
    return wire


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
        self.unnamed: set[Wire] = set()  # results of fusions that name the op but not its output
        self.inputs: list[Wire] = []
        self.outputs: list[Wire] = []
        self.loose_ends: list[Wire] = []  # computed like outputs, but left in whatever layout they have
        self.by_kind: defaultdict[str, list[Step]] = defaultdict(list)  # dead ops too, until the next walk
        # What new ops are named after and blamed on.
        self.name = ""
        self.nodes: tuple[str, ...] = ()
        self._serial = 0

    def add(
        self, op_type: str, inputs: list[Wire], shapes: Sequence[Shape | None], params: Params = NO_PARAMS
    ) -> list[Wire]:
        """A new op, whose outputs take the first input's type and layout."""
        self._serial += 1
        name = f"{self.name}/{op_type}{self._serial}"
        kind = params["opType"] if op_type in ("UnaryOp", "BinaryOp") else op_type
        step = Step(op_type, kind, name, inputs, [], params, self.nodes)
        known = True
        for wire in inputs:
            wire.uses += 1
            known = known and wire.known
        like = inputs[0] if inputs else Wire("", ())
        step.outputs = [
            Wire(name, shape, like.dtype, like.layout, known=known and shape is not None, producer=step)
            for shape in shapes
        ]
        self.by_kind[step.kind].append(step)
        return step.outputs

    def add_opaque(
        self, op_type: str, inputs: list[Wire], shapes: Sequence[Shape | None], params: Params = NO_PARAMS
    ) -> Step:
        """A new op whose output shapes the converter can't work out."""
        outputs = self.add(op_type, inputs, shapes, params)
        for wire in outputs:
            wire.known = False
        return self.by_kind[op_type][-1]

    def op(
        self, op_type: str, inputs: list[Wire], shape: Shape | None, params: Params = NO_PARAMS, dtype: str = ""
    ) -> Wire:
        """The output of a new op, or a constant if all its inputs are."""
        for wire in inputs:
            if not wire.constant:
                output = self.add(op_type, inputs, (shape,), params)[0]
                break
        else:
            output = Wire(self.name, shape, inputs[0].dtype, constant=True)
            output.known, output.folded = all(w.known for w in inputs), all(w.folded for w in inputs)
        output.dtype = dtype or output.dtype
        return output

    def constant(self, contents: Any, dtype: str = "int32") -> Wire:
        data = np.asarray(contents, "int64" if dtype == "int32" else dtype)  # a size may be past what MNN holds
        return Wire(f"{self.name}/Const", data.shape, dtype, constant=True, data=data, folded=True)

    def from_shapes(self, constant: Wire, *measured: Wire) -> Wire:
        """Mark a constant as one that is computed from the shapes of other tensors."""
        sources = [wire for wire in measured if not wire.folded]
        if sources:
            for wire in sources:
                wire.uses += 1
            constant.producer = Step(SHAPE, SHAPE, constant.name, sources, [constant], NO_PARAMS, ())
            constant.known, constant.folded = all(wire.known for wire in sources), False
        return constant

    def work_on(self, step: Step) -> None:
        self.name, self.nodes = step.name, step.nodes

    def note_fault(self, kind: str, detail: str) -> None:
        if self.nodes:
            self.faults.setdefault((kind, self.nodes[0]), ConverterFault(kind, self.nodes[0], detail))

    def is_result(self, wire: Wire) -> bool:
        return self.main and wire in self.outputs

    def rebuild(self, step: Step) -> None:
        """The converter makes this op anew, and names its output after the op, which may not be what it was called."""
        output = step.outputs[0]
        if step.name != output.name and self.is_result(output):
            self.note_fault("renamed-output", f"{output.name} becomes {step.name}")

    def replace(self, old: Step, result: Wire) -> None:
        """Let `result` be what the readers of `old` read."""
        if result.uses or result.producer is None or result.constant or len(result.producer.outputs) > 1:
            result = self.add("Identity", [result], (result.shape,))[0]
        new = result.producer
        assert new is not None
        new.name = old.name
        self.take_over(new, old)

    def take_over(self, new: Step, old: Step) -> None:
        """`new` produces the output of `old`, which goes, with everything that only it read."""
        new.outputs = old.outputs
        old.outputs[0].producer = new
        dying = [old]
        while dying:
            step = dying.pop()
            step.live = False
            new.credit(step.nodes)
            for wire in step.inputs:
                wire.uses -= 1
                producer = wire.producer
                if not wire.uses and producer is not None and not any(w.uses for w in producer.outputs):
                    dying += [producer] if producer is not new else []

    def walk(self) -> list[Step]:
        """The live ops in the order in which the converter writes them: depth first, from the outputs by name."""
        order: list[Step] = []
        seen: set[Step | None] = {None}
        outputs = sorted(
            self.outputs + self.loose_ends, key=lambda w: w.name, reverse=not self.traits.last_output_first
        )
        pending: list[tuple[Any, bool]] = [(wire.producer, False) for wire in outputs]
        while pending:
            step, expanded = pending.pop()
            if expanded:
                order.append(step)
            elif step not in seen:
                seen.add(step)
                pending.append((step, True))
                for wire in reversed(step.inputs):
                    if wire.producer not in seen:
                        pending.append((wire.producer, False))
        return order

    def recount(self, order: list[Step]) -> None:
        """Bring the use counts and the index by kind up to date with exactly these ops."""
        by_kind = self.by_kind
        by_kind.clear()
        for wire in self.outputs:
            wire.uses = 0
        for step in order:
            by_kind[step.kind].append(step)
            for wire in step.inputs:
                wire.uses = 0
            for wire in step.outputs:
                wire.uses = 0
        for wire in self.outputs + self.loose_ends:
            wire.uses += 1
        for step in order:
            for wire in step.inputs:
                wire.uses += 1
