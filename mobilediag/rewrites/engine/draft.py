"""A rewrite as abstract steps. ONNX nodes, ONNX text and PyTorch text are all made from these."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import DeclinedError, Dims, Size, current, fixed
from mobilediag.rewrites.engine.samples import Samples

RESHAPES = frozenset({"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity"})
SAFE_RANK = 8  # every release holds this many axes
_MOST_STEPS, _MOST_LISTED = 256, 1 << 20
_MOST_RESHAPES = 4  # how far a rewrite looks through reshapes for the shape it wants


@dataclass(eq=False)
class Step:
    op_type: str
    inputs: tuple[Ref | None, ...]
    shape: Dims
    owner: Node  # the step goes where this node stands
    lists: Mapping[str, Dims] = field(default_factory=dict)  # inputs or attributes, as the opset wants them
    attrs: Mapping[str, Any] = field(default_factory=dict)


Ref = Value | Step | NDArray[Any]  # a tensor of the model, a step's result, or a new constant


class View(NamedTuple):
    """A tensor under some shape. It costs a Reshape only if a step reads it under a shape that it doesn't have."""

    ref: Ref
    stored: Dims
    shape: Dims

    def reshaped(self, shape: Sequence[Size]) -> View:
        return self._replace(shape=tuple(shape))


def literal(contents: Any, dtype: str) -> View:
    array = np.asarray(contents, dtype)
    return View(array, fixed(*array.shape), fixed(*array.shape))


def spellable(steps: int, elements: int = 0) -> None:
    """Decline before writing out a step for each position of a kernel, or a constant, past any sensible size."""
    if steps > _MOST_STEPS or elements > _MOST_LISTED:
        raise DeclinedError("it is too large to spell out")


class Draft:
    """New steps that give some of the model's tensors. Nodes that nothing reads afterwards are removed."""

    def __init__(self, samples: Samples, node: Node) -> None:
        self.samples = samples
        self.node = node  # the one being rewritten
        self.steps: list[Step] = []
        self.results: dict[Step, Value] = {}
        self.covers = [node]  # the nodes that it replaces or reads through
        self.summary = ""
        self.exact = True  # it only moves data
        self.views: dict[Value, View] = {}  # tensors that are read from a step and no longer from the model
        self._reshapes: dict[tuple[int, Dims], Ref] = {}

    def read(self, value: Value) -> View:
        if value in self.views:
            return self.views[value]
        shape = self.samples.shape(value)
        if any(size.now == 0 for size in shape):
            raise DeclinedError("it reads an empty tensor")
        return View(value, shape, shape)

    def operand(self, index: int = 0) -> View:
        value = self.node.input(index)
        if value is None:
            raise DeclinedError("an input is missing")
        return self.read(value)

    def operands(self) -> list[View]:
        return [self.operand(index) for index in range(len(self.node.inputs))]

    def expected(self, index: int = 0) -> Dims:
        """The node's output shape. Its free sizes can only be read from the step that is given this shape."""
        return tuple(Size(size.samples) for size in self.samples.shape(self.node.outputs[index]))

    def add(
        self,
        op_type: str,
        inputs: Sequence[View | None],
        shape: Sequence[Size],
        attrs: Mapping[str, Any] | None = None,
        **lists: Dims,
    ) -> View:
        refs = tuple(view and self._real(view) for view in inputs)
        step = Step(op_type, refs, (), self.node, lists, attrs or {})
        step.shape = tuple(
            Size(size.samples, ("axis", step, axis)) if size.free and not size.recipe else size
            for axis, size in enumerate(shape)
        )
        self.steps.append(step)
        return View(step, step.shape, step.shape)

    def again(self, inputs: Sequence[View | None], shape: Sequence[Size]) -> View:
        """The node's own op, on other inputs."""
        return self.add(self.node.op_type, inputs, shape, self.node.attrs)

    def give(self, view: View, index: int = 0, here: bool = False) -> None:
        """Make `view` the node's output or, unless `here`, that of a later reshape, which spares one."""
        value = self.node.outputs[index]
        if view.stored != view.shape and not here:
            for later in self._reshapes_after(value):
                shape = self.samples.shape(later)
                if shape == view.stored:
                    value, view = later, view.reshaped(view.stored)
                    break
                if sum(size.free for size in shape) < 2 and len(shape) <= SAFE_RANK:  # a -1 can stand for the one
                    value, view = later, view.reshaped([Size(size.samples) for size in shape])
        ref = self._real(view)
        if not isinstance(ref, Step) or ref in self.results:
            ref = Step("Identity", (ref,), view.shape, self.node)
            self.steps.append(ref)
        self.results[ref] = value
        self.covers += filter(None, [self.node, value.producer])

    def _real(self, view: View) -> Ref:
        if view.shape == view.stored:
            return view.ref
        if isinstance(view.ref, np.ndarray):
            return view.ref.reshape(current(view.shape))
        if isinstance(view.ref, Value):
            for earlier in self._reshapes_before(view.ref):
                view = View(earlier, self.samples.shape(earlier), view.shape)
                if view.stored == view.shape:
                    return earlier
        if any(size.now == 0 for size in view.shape):
            raise DeclinedError("it makes an empty tensor")
        key = (id(view.ref), view.shape)
        if key not in self._reshapes:
            self._reshapes[key] = self.add("Reshape", [view.reshaped(view.stored)], view.shape, to=view.shape).ref
        return self._reshapes[key]

    def only_reshapes(self, node: Node) -> bool:
        source = node.input(0)
        if node.domain or source is None or source.shape is None or len(source.shape) > SAFE_RANK:
            return False
        # PyTorch exports `repeat` as an Expand that changes nothing, and then a Tile.
        idle = node.op_type == "Expand" and self.samples.shape(source) == self.samples.shape(node.outputs[0])
        return idle or node.op_type in RESHAPES

    def _reshapes_before(self, value: Value) -> Iterator[Value]:
        for _ in range(_MOST_RESHAPES):
            if not value.producer or not self.only_reshapes(value.producer) or not value.producer.inputs[0]:
                return
            value = value.producer.inputs[0]
            yield value

    def _reshapes_after(self, value: Value) -> Iterator[Value]:
        for _ in range(_MOST_RESHAPES):
            if len(value.consumers) != 1 or value in self.samples.outputs:
                return
            reader = value.consumers[0]
            if reader.input(0) is not value or reader.op_type not in RESHAPES or reader.outputs[0].shape is None:
                return
            value = reader.outputs[0]
            yield value


class Rewrite(NamedTuple):
    """One way to replace a node. `write` fills a draft for each of `variants`, or raises DeclinedError."""

    name: str
    summary: str  # the remedy in a sentence; a draft may give one that is more particular
    op_types: frozenset[str]  # empty for any
    write: Callable[..., None]
    variants: Sequence[tuple[Any, ...]] = ((),)
