"""Apply drafts to a weightless model."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.dataflow import Dataflow
from mobilediag.formats.onnx.opsets import standard_opset
from mobilediag.formats.onnx.order import names_read, subgraphs
from mobilediag.formats.onnx.proto import all_graphs, domain_of
from mobilediag.ir.source import Node, SourceModel
from mobilediag.rewrites.engine.draft import Draft
from mobilediag.rewrites.engine.emit import Emitter


class _Names:
    """Hands out names that no node or tensor of the model has, those in bodies included."""

    def __init__(self, graph: "pb.GraphProto") -> None:
        graphs = list(all_graphs(graph))
        self._taken = {name for g in graphs for node in g.node for name in (node.name, *node.output)}
        self._taken.update(
            item.name for g in graphs for items in (g.input, g.initializer, g.value_info) for item in items
        )
        self._uses: Counter[str] = Counter()

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._uses[stem] += 1
            name = f"{stem}_{self._uses[stem]}"
        self._taken.add(name)
        return name


def edited(model: SourceModel, drafts: Iterable[Draft]) -> tuple["pb.ModelProto", dict[str, Node]]:
    """A copy of the model with the drafts in place, and for each new tensor the node that its draft rewrote."""
    graph = model.proto.graph
    names = _Names(graph)
    # By the identity of a node's proto, which lasts while the model holds it.
    added: dict[int, list[pb.NodeProto]] = {}
    replaced: set[int] = set()
    origins: dict[str, Node] = {}
    for draft in drafts:
        for owner, nodes in Emitter(draft, lambda value: value.name, names.fresh).nodes.items():
            added.setdefault(id(owner.proto), []).extend(nodes)
            origins |= {node.output[0]: owner for node in nodes}
        replaced.update(id(value.producer.proto) for value in draft.results.values() if value.producer)
    result = pb.ModelProto()
    result.CopyFrom(model.proto)
    _edit(graph, result.graph, added, replaced)
    if all(domain_of(entry.domain) for entry in result.opset_import):
        result.opset_import.add(version=standard_opset(result))
    return result, origins


def _edit(
    graph: "pb.GraphProto", copy: "pb.GraphProto", added: Mapping[int, list["pb.NodeProto"]], replaced: Container[int]
) -> None:
    old, new = list(graph.node), list[pb.NodeProto]()
    for node, twin in zip(old, copy.node, strict=True):
        for body, its_copy in zip(subgraphs(node), subgraphs(twin), strict=True):
            _edit(body, its_copy, added, replaced)
        new += added.get(id(node), ())
        if id(node) not in replaced:
            new.append(twin)
    kept, unused = _swept(old, new, graph)
    _refill(copy.node, kept)
    _refill(copy.initializer, [tensor for tensor in graph.initializer if tensor.name not in unused])
    gone = unused | {name for node in old for name in node.output} - {name for node in kept for name in node.output}
    _refill(copy.value_info, [info for info in graph.value_info if info.name not in gone])


def _refill(field: Any, items: Sequence[Any]) -> None:
    del field[:]
    field.extend(items)


def _swept(
    old: list["pb.NodeProto"], new: list["pb.NodeProto"], graph: "pb.GraphProto"
) -> tuple[list["pb.NodeProto"], set[str]]:
    """The nodes that stay and the tensors that nothing reads any more. What was unused before is left as it was."""
    interface = {info.name for infos in (graph.input, graph.output) for info in infos}
    used_before = interface | {name for node in old for name in names_read(node)}
    never_used = {name for node in old if used_before.isdisjoint(node.output) for name in node.output if name}
    needed = Dataflow(new).upstream(interface | never_used)
    return [node for node in new if not node.output or not needed.isdisjoint(node.output)], used_before - needed


def pinned(
    proto: "pb.ModelProto", shapes: Mapping[str, Sequence[int] | None], frozen: Container[str]
) -> "pb.ModelProto":
    """A copy whose inputs and outputs declare these shapes, and in which the `frozen` initializers are no inputs."""
    result = pb.ModelProto()
    result.CopyFrom(proto)
    _refill(result.graph.input, [info for info in proto.graph.input if info.name not in frozen])
    for info in (*result.graph.input, *result.graph.output):
        if (shape := shapes.get(info.name)) is not None and info.type.HasField("tensor_type"):
            declared = info.type.tensor_type.shape
            declared.SetInParent()
            _refill(declared.dim, [pb.TensorShapeProto.Dimension(dim_value=size) for size in shape])
    return result
