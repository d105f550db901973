"""Initializers that are also inputs. A caller may feed them, so a rewrite must not rely on their contents."""

from collections.abc import Iterable

from mobilediag.formats.onnx.fold import SHAPE_READERS
from mobilediag.formats.onnx.shapes import declared_type, shape_inputs
from mobilediag.ir.source import Node, SourceModel, Value
from mobilediag.rewrites.engine.draft import Draft

_FIRST_IR_VERSION = 4  # before it every initializer had to be an input too, and none can be fed


class Overridable:
    def __init__(self, model: SourceModel) -> None:
        graph = model.proto.graph
        stored = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
        infos = [info for info in graph.input if info.name in stored and model.proto.ir_version >= _FIRST_IR_VERSION]
        self._resizable = {info.name for info in infos if declared_type(info)[1] != stored[info.name]}
        self._sources = {info.name: frozenset({info.name}) for info in infos}  # of each constant that follows from one
        for node in model.graph.nodes if infos else ():
            if node.op_type not in SHAPE_READERS and (names := self._behind(node.inputs)):
                self._sources |= {value.name: names for value in node.outputs if value.constant}

    def _behind(self, values: Iterable[Value | None]) -> frozenset[str]:
        return frozenset(name for value in values if value for name in self._sources.get(value.name, ()))

    def shaping(self, node: Node) -> frozenset[str]:
        """Those on which the shapes of the node's results depend."""
        if not self._sources:
            return frozenset()
        steering = node.inputs if node.bodies else shape_inputs(node)
        return self._behind(steering) | (self._resizable & {value.name for value in node.inputs if value})

    def frozen_by(self, draft: Draft) -> frozenset[str]:
        """Those whose contents the draft holds as numbers, since it no longer reads them."""
        read = (ref for op in draft.ops for ref in op.inputs if isinstance(ref, Value))
        return self._behind(value for node in draft.covers for value in node.inputs) - self._behind(read)
