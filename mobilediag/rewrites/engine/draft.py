"""A rewrite as abstract ops. ONNX nodes, ONNX text and PyTorch text are all made from these."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mobilediag.formats.onnx.core import ELEMENT_TYPES, pb
from mobilediag.ir.ops import OpClass, onnx_ops
from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import ZERO, DeclinedError, Dims, Size, current, fixed
from mobilediag.rewrites.engine.samples import Samples

RESHAPES = onnx_ops(OpClass.RESHAPE)
SAFE_RANK = 8  # every release holds this many axes
BUDGETS = (1, 8, 48)  # regions that one op may make; a few more can save a pass over memory
_MOST_OPS, _MOST_LISTED = 256, 1 << 20
_MOST_RESHAPES = 4  # how far a rewrite looks through reshapes for the shape it wants


@dataclass(eq=False)
class DraftOp:
    op_type: str
    inputs: tuple[Ref | None, ...]
    shape: Dims
    owner: Node  # the op goes where this node stands
    lists: Mapping[str, Dims] = field(default_factory=dict)  # inputs or attributes, as the opset wants them
    attrs: Mapping[str, Any] = field(default_factory=dict)
    later_outputs: list[DraftOp] = field(default_factory=list)  # stand for its results after the first
    is_looped: bool = False  # it follows from a Loop's state, so it stands in the body of the next Loop
    body: Body | None = None  # of a Loop


class Body(NamedTuple):
    """A Loop's own inputs and outputs. No draft lists the inputs among its ops."""

    inputs: dict[DraftOp, pb.TypeProto]
    outputs: dict[DraftOp, pb.TypeProto]


def _measurable(op: DraftOp) -> DraftOp:
    """A free size that has no recipe is read from the result itself."""
    op.shape = tuple(
        Size(size.samples, ("axis", op, axis)) if size.free and not size.recipe else size
        for axis, size in enumerate(op.shape)
    )
    return op


Ref = Value | DraftOp | NDArray[Any]  # a tensor of the model, an op's result, or a new constant


class View(NamedTuple):
    """A tensor under some shape. It costs a Reshape only if an op reads it under a shape that it doesn't have."""

    ref: Ref
    stored: Dims
    shape: Dims

    def reshaped(self, shape: Sequence[Size]) -> View:
        return self._replace(shape=tuple(shape))


def literal(contents: Any, dtype: str) -> View:
    array = np.asarray(contents, dtype)
    return View(array, fixed(*array.shape), fixed(*array.shape))


def check_size(ops: int, elements: int = 0) -> None:
    """Decline before writing out an op for each position of a kernel, or a constant, past any sensible size."""
    if ops > _MOST_OPS or elements > _MOST_LISTED:
        raise DeclinedError("it is too large to spell out")


class Draft:
    """New ops that give some of the model's tensors. Nodes that nothing reads afterwards are removed."""

    def __init__(self, samples: Samples, node: Node, any_shape: bool = False) -> None:
        self.samples = samples
        self.opset = samples.opset  # of the new ops, whatever the node's domain
        self.any_shape = any_shape  # as for `Rewrite`
        self.node = node  # the one being rewritten
        self.ops: list[DraftOp] = []
        self.results: dict[DraftOp, Value] = {}
        self.covers = [node]  # the nodes that it replaces or reads through
        self.premises: list[Value] = []  # tensors that must hold what their nodes can give, and not any values
        self.summary = ""
        self.exact = True  # it only moves data
        self.altered: set[Value] = set()  # inner tensors that it gives other values, which later nodes make up for
        self.views: dict[Value, View] = {}  # tensors that are read from an op and no longer from the model
        self._reshapes: dict[tuple[int, Dims], Ref] = {}

    def read(self, value: Value) -> View:
        if value in self.views:
            return self.views[value]
        if self.any_shape or value.items is not None:  # a sequence has no shape
            return View(value, fixed(*value.shape or ()), fixed(*value.shape or ()))
        shape = self.samples.shape(value)
        if ZERO in shape:
            raise DeclinedError("it reads an empty tensor")
        return View(value, shape, shape)

    def operand(self, index: int = 0) -> View:
        value = self.node.input(index)
        if value is None:
            raise DeclinedError("an input is missing")
        return self.read(value)

    def operands(self) -> list[View]:
        return [self.operand(index) for index in range(len(self.node.inputs))]

    def axis(self, default: int = 0) -> int:
        """The node's `axis`, counted from the start."""
        return int(self.node.attrs.get("axis", default)) % len(self.operand().shape)

    def is_used(self, index: int) -> bool:
        """Whether anything reads this output of the node."""
        outputs = self.node.outputs[index : index + 1]
        return any(value in self.samples.outputs or value.consumers for value in outputs)

    def float_type(self, value: Value | None = None) -> str:
        """The type of `value` or of the node's output. Declines any but a float."""
        if (dtype := (value or self.node.outputs[0]).dtype) not in ("float16", "float32", "float64"):
            raise DeclinedError(f"plainer ops would round its {dtype} values differently")
        return dtype

    def expected(self, index: int = 0) -> Dims:
        """The node's output shape. Its free sizes can only be read from the op that is given this shape."""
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
        op = _measurable(DraftOp(op_type, refs, tuple(shape), self.node, lists, attrs or {}))
        op.is_looped = any(isinstance(ref, DraftOp) and ref.is_looped for ref in refs)
        self.ops.append(op)
        return View(op, op.shape, op.shape)

    def add_several(
        self, op_type: str, inputs: Sequence[View | None], shapes: Sequence[Dims], attrs: Mapping[str, Any]
    ) -> list[View]:
        """An op with a result of each of these shapes."""
        first = self.add(op_type, inputs, shapes[0], attrs)
        op = self.ops[-1]
        later = [_measurable(DraftOp(op_type, (), shape, self.node, is_looped=op.is_looped)) for shape in shapes[1:]]
        op.later_outputs = later
        return [first, *(View(each, each.shape, each.shape) for each in later)]

    def same_op(self, inputs: Sequence[View | None], shape: Sequence[Size]) -> View:
        """The node's own op, on other inputs."""
        return self.add(self.node.op_type, inputs, shape, self.node.attrs)

    def with_attrs(self, **attrs: Any) -> View:
        """The node itself, with these attributes set."""
        if len(self.node.outputs) > 1:
            raise DeclinedError("it gives its statistics too")
        inputs = [self.read(value) if value else None for value in self.node.inputs]
        return self.add(self.node.op_type, inputs, self.expected(), self.node.attrs | attrs)

    def apply(self, op_type: str, x: View, *others: View) -> View:
        """An elementwise op whose result has the shape of `x`."""
        return self.add(op_type, [x, *others], x.shape)

    def cast(self, x: View, dtype: str) -> View:
        return self.add("Cast", [x], x.shape, {"to": ELEMENT_TYPES[dtype]})

    def finite(self, x: View, dtype: str) -> View:
        """With the largest number in place of an infinity."""
        if self.opset < 11:
            return self.apply("Clip", x)  # these are its default bounds
        return self.apply("Clip", x, literal(np.finfo(dtype).min, dtype), literal(np.finfo(dtype).max, dtype))

    def set_output(self, view: View, index: int = 0, here: bool = False) -> None:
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
        if not isinstance(ref, DraftOp) or ref in self.results or ref not in self.ops:
            ref = DraftOp("Identity", (ref,), view.shape, self.node)
            self.ops.append(ref)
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
        if ZERO in view.shape:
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
    op_types: Set[str]  # empty for any standard op; those of other domains as in `qualified_type`
    write: Callable[..., None]
    variants: Sequence[tuple[Any, ...]] = ((),)
    group: Callable[[Samples, Node], list[Node]] | None = None  # the nodes that it replaces as one, if several
    any_shape: bool = False  # it uses no size, so it holds too where shapes are unknown, empty or depend on data
    last_resort: bool = False  # only where no other holds
    keeps_op: bool = False  # it changes only the shapes that the op sees

    def takes(self, node: Node) -> bool:
        return qualified_type(node) in self.op_types if self.op_types else not node.domain

    def drafted(self, samples: Samples, node: Node, variant: tuple[Any, ...] = ()) -> Draft:
        draft = Draft(samples, node, self.any_shape)
        draft.summary = self.summary
        self.write(draft, *variant)
        given = set(draft.results.values())
        missing = [value for value in node.outputs if value not in given]
        if not given.isdisjoint(node.outputs) and any(v.consumers or v in samples.outputs for v in missing):
            raise DeclinedError("it gives its statistics or scores too")
        return draft


def qualified_type(node: Node) -> str:
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type
