"""Copy the nodes of another graph, such as a function's or a Scan's body, into a draft."""

from collections.abc import Mapping
from math import prod

from mobilediag.ir.source import Node, SourceGraph, Value
from mobilediag.rewrites.engine.dims import DeclinedError, fixed
from mobilediag.rewrites.engine.draft import Draft, check_size
from mobilediag.rewrites.engine.tensors import Tensor, constant, tensor


def replayed(draft: Draft, graph: SourceGraph, bound: Mapping[Value, Tensor]) -> list[Tensor]:
    """The graph's outputs, given its inputs. The nodes work out their own sizes, so the shapes are mere labels."""
    replay = _Replay(draft, dict(bound))
    replay.run(graph)
    return [replay.read(value) for value in graph.outputs]


class _Replay:
    def __init__(self, draft: Draft, known: dict[Value, Tensor]) -> None:
        self.draft, self.known = draft, known

    def read(self, value: Value) -> Tensor:
        if value in self.known:
            return self.known[value]
        if self.draft.node in value.consumers:  # from the scope around the body
            return tensor(self.draft, value)
        check_size(0, prod(value.shape or ()))
        if value.data is None:
            raise DeclinedError("its body holds a tensor that can't be read")
        return constant(self.draft, value.data, value.dtype)

    def run(self, graph: SourceGraph) -> None:
        for node in (node for node in graph.nodes if node.live):
            check_size(len(self.draft.ops) // 8)
            self.known.update(zip(node.outputs, self._results(node), strict=True))

    def _results(self, node: Node) -> list[Tensor]:
        if node.op_type == "If" and len(node.bodies) == 1 and (condition := node.input(0)) and condition.constant:
            if self.draft.samples.varies(condition):
                raise DeclinedError("its body branches on a free axis")
            self.run(node.bodies[0])
            return [self.read(value) for value in node.bodies[0].outputs]
        if node.bodies or node.domain or any(value.shape is None for value in node.outputs):
            raise DeclinedError(f"its body holds a {node.op_type} that can't be copied")
        inputs = [self.read(value) if value else None for value in node.inputs]
        if node.op_type in ("Identity", "CastLike") and inputs[0]:
            return [inputs[0].cast(node.outputs[0].dtype)]
        shapes = [fixed(*value.shape or ()) for value in node.outputs]
        views = self.draft.add_several(node.op_type, [x.view if x else None for x in inputs], shapes, node.attrs)
        return [Tensor(self.draft, view, value.dtype) for view, value in zip(views, node.outputs, strict=True)]
