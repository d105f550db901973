"""A draft as ONNX nodes."""

from collections.abc import Callable, Sequence
from itertools import chain, cycle, groupby, repeat
from typing import Any

import numpy as np

from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.proto import attribute_proto, tensor_proto
from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import ONE, Dims, Size, current
from mobilediag.rewrites.engine.draft import Body, Draft, DraftOp, Ref
from mobilediag.rewrites.engine.opsets import ALLOWZERO, Operand, in_opset


def _misreads_zero(draft: Draft, op: DraftOp) -> bool:
    """Before `allowzero`, a 0 in a Reshape's shape stands for the input's size on that axis."""
    source, wanted = op.inputs[0], op.lists["to"]
    if draft.opset >= ALLOWZERO or sum(size.free for size in wanted) < 2:
        return False
    given = (
        source.shape
        if isinstance(source, DraftOp)
        else draft.samples.shape(source)
        if isinstance(source, Value)
        else ()
    )
    return any(
        new == 0 != old
        for size, copied in zip(wanted, chain(given, repeat(ONE)), strict=False)
        for new, old in zip(size.samples, cycle(copied.samples))
    )


class Emitter:
    """`name_of` names the model's tensors, and `fresh` turns a stem into an unused name.

    With `frozen`, free sizes are written as the numbers that they are now.
    """

    def __init__(
        self, draft: Draft, name_of: Callable[[Value], str], fresh: Callable[[str], str], frozen: bool = False
    ) -> None:
        self.nodes: dict[Node, list[pb.NodeProto]] = {}  # by the node where they go
        self._name_of, self._fresh, self._frozen = name_of, fresh, frozen
        self._names: dict[object, str] = {}
        self._body: list[pb.NodeProto] = []  # of the next Loop
        self._loops = 0
        for op in draft.ops:
            self._owner, self._is_looped = op.owner, op.is_looped
            op_type, operands, attrs = in_opset(op, draft.opset)
            result = draft.results.get(op)
            inputs = [self._operand(operand) for operand in operands]
            if op_type == "Reshape" and op.lists and not frozen and _misreads_zero(draft, op):
                inputs[0] = self._empty_like(inputs[0], inputs[1], len(op.shape))
            attrs |= {"body": self._closed(op.body)} if op.body else {}
            self._names[op] = self._node(op_type, inputs, attrs, name_of(result) if result else "")
            for later in op.later_outputs:
                self._names[later] = fresh(self._names[op])
                self._scope()[-1].output.append(self._names[later])
            if result and result.producer and result is result.producer.outputs[0] and not frozen:
                self._scope()[-1].name = result.producer.proto.name

    def _scope(self) -> list["pb.NodeProto"]:
        return self._body if self._is_looped else self.nodes.setdefault(self._owner, [])

    def _closed(self, body: Body) -> "pb.GraphProto":
        inputs, outputs = (
            [pb.ValueInfoProto(name=self._tensor(op), type=declared) for op, declared in ends.items()] for ends in body
        )
        graph = pb.GraphProto(name=self._stem("body"), node=self._body, input=inputs, output=outputs)
        self._body, self._loops = [], self._loops + 1
        return graph

    def _stem(self, what: str) -> str:
        return self._fresh(f"{self._owner.name}_fix_{what}")

    def _node(self, op_type: str, inputs: Sequence[str], attrs: dict[str, Any] | None = None, output: str = "") -> str:
        domain, _, op_type = op_type.rpartition(".")
        name, origin = self._stem(op_type), self._owner.proto
        node = pb.NodeProto(op_type=op_type, name=name, input=inputs, output=[output or self._fresh(f"{name}_output")])
        if domain:
            node.domain = domain
        node.attribute.extend(attribute_proto(*item) for item in (attrs or {}).items())
        if not self._frozen:  # so that a later finding still points at the line of Python
            node.metadata_props.extend(origin.metadata_props)
            if origin.doc_string:
                node.doc_string = origin.doc_string
        self._scope().append(node)
        return node.output[0]

    def _empty_like(self, tensor: str, shape: str, rank: int) -> str:
        """The same elements, with a 0 on each axis where `shape` has one. It moves nothing unless there is one."""
        column = self._node("Reshape", [tensor, self._numbers(-1, *[1] * (rank - 1))])
        zeros, ones = self._numbers(*[0] * rank), self._numbers(*[1] * rank)
        return self._node("Expand", [column, self._node("Where", [self._node("Equal", [shape, zeros]), zeros, ones])])

    def _once(self, key: object, make: Callable[[], str]) -> str:
        """A body makes its own constants and sizes, since MNN would hand it outer ones as inputs."""
        key = key, self._loops if self._is_looped else None
        if key not in self._names:
            self._names[key] = make()
        return self._names[key]

    def _operand(self, operand: Operand) -> str:
        if isinstance(operand, tuple):
            return self._list(operand)
        return "" if operand is None else self._tensor(operand)

    def _tensor(self, ref: Ref) -> str:
        if isinstance(ref, np.ndarray):
            # A Constant node, since before IR version 4 an initializer would have to be an input too.
            key = (ref.dtype, ref.shape, ref.tobytes())
            return self._once(key, lambda: self._node("Constant", [], {"value": tensor_proto(ref)}))
        if isinstance(ref, Value):
            return self._name_of(ref)
        if ref not in self._names:  # an input of a body
            self._names[ref] = self._stem("state")
        return self._names[ref]

    def _numbers(self, *numbers: int) -> str:
        return self._tensor(np.array(numbers, np.int64))

    def _list(self, sizes: Dims) -> str:
        parts: list[str] = []
        for free, run in groupby(sizes, key=lambda size: size.free and not self._frozen):
            group = list(run)
            parts += map(self._size, group) if free else [self._numbers(*current(group))]
        return self._node("Concat", parts, {"axis": 0}) if len(parts) > 1 else parts[0] if parts else self._numbers()

    def _size(self, size: Size) -> str:
        """A tensor of one element. MNN works these out when it resizes, so they launch nothing."""
        if not size.free:
            return self._numbers(size.now)
        return self._once(size.derivation, lambda: self._computed(*size.recipe))

    def _computed(self, how: str, first: Any, second: Any) -> str:
        if how == "axis":
            shape = self._once(("Shape", first), lambda: self._node("Shape", [self._tensor(first)]))
            return self._node("Gather", [shape, self._numbers(second)])
        if how == "item":
            items = self._tensor(first)
            items = items if len(first.shape) == 1 else self._node("Reshape", [items, self._numbers(-1)])
            item = self._node("Gather", [items, self._numbers(second)])
            return item if first.dtype == "int64" else self._node("Cast", [item], {"to": pb.TensorProto.INT64})
        left, right = self._size(first), self._size(second)
        if how == "Broadcast":
            return self._node("Where", [self._node("Equal", [left, self._numbers(1)]), right, left])
        if how == "AtLeast":  # Max takes integers only from opset 12
            return self._node("Where", [self._node("Less", [left, right]), right, left])
        if how == "Start":
            early = self._node("Less", [self._node("Add", [left, right]), self._numbers(0)])
            return self._node("Where", [early, self._numbers(0), left])
        return self._node(how, [left, right])
