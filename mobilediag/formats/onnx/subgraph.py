"""Some of a graph's nodes as a model of their own."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.order import names_read


def outer_names(nodes: Sequence["pb.NodeProto"]) -> list[str]:
    """What the nodes read and none of them makes, in the order of first use."""
    made = {name for node in nodes for name in node.output}
    return list(dict.fromkeys(name for node in nodes for name in names_read(node) if name not in made))


def subgraph_model(
    nodes: Sequence["pb.NodeProto"],
    declare: Callable[[str], "pb.ValueInfoProto | pb.TensorProto | pb.SparseTensorProto"],
    outputs: Iterable["pb.ValueInfoProto"],
    opsets: Mapping[str, int],
    ir_version: int = 8,
) -> "pb.ModelProto":
    """`declare` says what each of the `outer_names` becomes: an input or a constant."""
    model = pb.ModelProto(ir_version=ir_version)
    for domain, version in opsets.items():
        model.opset_import.add(domain=domain, version=version)
    graph = model.graph
    graph.name = "subgraph"
    graph.node.extend(nodes)
    graph.output.extend(outputs)
    for name in outer_names(nodes):
        declared = declare(name)
        if isinstance(declared, pb.ValueInfoProto):
            graph.input.append(declared)
        elif isinstance(declared, pb.SparseTensorProto):
            graph.sparse_initializer.append(declared)
        else:
            graph.initializer.append(declared)
            graph.initializer[-1].name = name  # a Constant node's tensor has another name, or none
    return model
