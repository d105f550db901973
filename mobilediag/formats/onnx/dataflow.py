"""Which tensors depend on which. Not for a scan's path, since networkx is slow to import."""

from collections.abc import Iterable
from itertools import chain, product

from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.order import names_read


class Dataflow:
    """By tensor name. Each answer includes the names that were asked about."""

    def __init__(self, nodes: Iterable["pb.NodeProto"]) -> None:
        import networkx as nx

        self._graph = nx.DiGraph()
        for node in nodes:
            self._graph.add_edges_from(product(names_read(node), filter(None, node.output)))

    def upstream(self, names: Iterable[str]) -> set[str]:
        import networkx as nx

        graph, starts = self._graph.reverse(copy=False), set(names)
        return starts | set(chain.from_iterable(nx.bfs_layers(graph, [name for name in starts if name in graph])))
