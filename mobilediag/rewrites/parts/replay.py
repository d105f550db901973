"""Copy the nodes of another graph, such as a function's or a Scan's body, into a draft."""

from collections.abc import Mapping, Sequence
from math import prod

from mobilediag.formats.onnx.fold import SHAPE_READERS
from mobilediag.formats.onnx.order import subgraphs
from mobilediag.formats.onnx.shapes import declared_type
from mobilediag.ir.source import Node, SourceGraph, Value
from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Dims, fixed
from mobilediag.rewrites.engine.draft import Draft, check_size
from mobilediag.rewrites.engine.tensors import Tensor, constant, tensor
from mobilediag.rewrites.parts.steps import Index, Step

_COPIES = ("Identity", "Cast", "CastLike")


def replayed(draft: Draft, graph: SourceGraph, bound: Mapping[Value, Tensor]) -> list[Tensor]:
    """The graph's outputs, given its inputs. The nodes work out their own sizes, so the shapes are mere labels."""
    replay = _Replay(draft, dict(bound))
    replay.run(graph)
    return [replay.read(value) for value in graph.outputs]


def counter_shape(loop: Node) -> Dims:
    """PyTorch declares some counters as vectors, and onnxruntime then feeds those."""
    return (ONE,) * len(declared_type(next(subgraphs(loop.proto)).input[0])[1] or ())


def scan_setting(scan: Node, name: str, index: int) -> int:
    return int(settings[index]) if (settings := scan.attrs.get(f"scan_{name}")) else 0


def scan_step(draft: Draft, scanned: Sequence[Tensor], steps: Tensor) -> Step:
    """The body of a Scan, on the slices of one step."""
    node = draft.node

    def step(index: Index, states: list[Tensor]) -> list[Tensor]:
        slices = []
        for i, x in enumerate(scanned):
            at = steps - 1 - index if scan_setting(node, "input_directions", i) else index
            slices.append(x.take(scan_setting(node, "input_axes", i), at))
        return replayed(draft, node.bodies[0], dict(zip(node.bodies[0].inputs, states + slices, strict=True)))

    return step


def from_outside(draft: Draft, value: Value) -> Tensor:
    """A tensor that the node's body reads and doesn't compute."""
    if draft.node in value.consumers:  # from the scope around the body
        if value.items is not None and value.producer:
            draft.covers.append(value.producer)  # a trial can't take a sequence as an input
        return tensor(draft, value)
    check_size(0, prod(value.shape or ()))
    if value.data is None:
        raise DeclinedError("its body holds a tensor that can't be read")
    return constant(draft, value.data, value.dtype)


def uncopied(value: Value) -> Value:
    while value.producer and value.producer.op_type in _COPIES and (source := value.producer.input(0)):
        value = source
    return value


def _follows_from_ranks(constant: Value | None, steps: int = 8) -> bool:
    node = constant.producer if constant else None
    if node is None or not steps:
        return node is None
    if node.op_type in SHAPE_READERS:
        measured = node.inputs[0].producer if node.inputs[0] else None
        return node.op_type == "Size" and measured is not None and measured.op_type == "Shape"
    return all(_follows_from_ranks(value, steps - 1) for value in node.inputs)


class _Replay:
    def __init__(self, draft: Draft, known: dict[Value, Tensor]) -> None:
        self.draft, self.known = draft, known

    def read(self, value: Value) -> Tensor:
        return self.known[value] if value in self.known else from_outside(self.draft, value)

    def run(self, graph: SourceGraph) -> None:
        for node in (node for node in graph.nodes if node.live):
            check_size(len(self.draft.ops) // 8)
            self.known.update(zip(node.outputs, self._results(node), strict=True))

    def _results(self, node: Node) -> list[Tensor]:
        if node.op_type == "If" and len(node.bodies) == 1 and (condition := node.input(0)) and condition.constant:
            if not _follows_from_ranks(condition):
                raise DeclinedError("its body branches on a size")
            self.run(node.bodies[0])
            return [self.read(value) for value in node.bodies[0].outputs]
        unsized = not self.draft.any_shape and any(value.shape is None for value in node.outputs)
        if node.bodies or node.domain or unsized:
            raise DeclinedError(f"its body holds a {node.op_type} that can't be copied")
        inputs = [self.read(value) if value else None for value in node.inputs]
        if node.op_type in ("Identity", "CastLike") and inputs[0]:
            return [inputs[0].cast(node.outputs[0].dtype)]
        filled = node.outputs[0].data if node.op_type == "ConstantOfShape" else None
        if filled is not None and filled.size:
            # MNN leaves some fills unwritten.
            return [constant(self.draft, filled.flat[0], filled.dtype.name).op("Expand", inputs, fixed(*filled.shape))]
        shapes = [fixed(*value.shape or ()) for value in node.outputs]
        views = self.draft.add_several(node.op_type, [x.view if x else None for x in inputs], shapes, node.attrs)
        return [Tensor(self.draft, view, value.dtype) for view, value in zip(views, node.outputs, strict=True)]
