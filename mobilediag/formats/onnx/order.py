"""Put a graph's nodes in an order that can run, or say why there is none."""

from collections.abc import Container, Iterator

from mobilediag.base.phrases import listed
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.core import pb


def subgraphs(node: "pb.NodeProto") -> Iterator["pb.GraphProto"]:
    for attribute in node.attribute:
        if attribute.type == pb.AttributeProto.GRAPH:
            yield attribute.g


def names_read(node: "pb.NodeProto") -> list[str]:
    """The node's inputs, and what its subgraphs take from outside."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        local = {item.name for items in (graph.input, graph.initializer) for item in items}
        local.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in names_read(inner)] + [info.name for info in graph.output]
        names += [name for name in read if name not in local]
    return names


def sort_nodes(nodes: list["pb.NodeProto"], defined: Container[str], path: str) -> list["pb.NodeProto"]:
    import networkx as nx

    labels = [node.name or next(iter(node.output), "") for node in nodes]
    producers = {name: index for index, node in enumerate(nodes) for name in node.output}
    dependencies = nx.DiGraph()
    dependencies.add_nodes_from(range(len(nodes)))
    for index, node in enumerate(nodes):
        for name in names_read(node):
            if name in producers:
                dependencies.add_edge(producers[name], index)
            elif name not in defined:
                raise MobilediagError(f"node {labels[index]!r} reads {name!r}, which nothing produces", path)
    if not nx.is_directed_acyclic_graph(dependencies):
        cycle = [repr(labels[index]) for index, _ in nx.find_cycle(dependencies)]
        raise MobilediagError(f"the graph has a cycle through {listed(cycle)}", path)
    return [nodes[index] for index in nx.lexicographical_topological_sort(dependencies)]
