"""Follow a difference in the outputs back to the node where it starts."""

from collections.abc import Iterable, Mapping

from mobilediag.formats.onnx.order import names_read
from mobilediag.ir.source import Node, SourceGraph


def origin(graph: SourceGraph, differs: Mapping[str, bool], outputs: Iterable[str]) -> Node | None:
    """The first node from which differing tensors lead to one of `outputs` without a break.

    A difference that a later node cancels is not the cause. A tensor that `differs` lacks passes on what it gets.
    """
    starts: dict[str, int] = {}
    for index, node in enumerate(graph.nodes):
        inherited = [starts[name] for name in names_read(node.proto) if name in starts]
        for value in node.outputs:
            if differs.get(value.name, bool(inherited) and not value.constant):
                starts[value.name] = min(inherited, default=index)
    found = [starts[name] for name in outputs if name in starts]
    return graph.nodes[min(found)] if found else None
