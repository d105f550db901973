"""Two ONNX models as one. Both arguments are changed."""

from collections.abc import Collection, Mapping

from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.proto import all_graphs, domain_of


def merge(
    first: "pb.ModelProto", second: "pb.ModelProto", sources: Mapping[str, str], shared: Collection[str]
) -> tuple["pb.ModelProto", dict[str, str]]:
    """The joined model, and the new names of the second's tensors that had to be renamed.

    `sources` gives the output that feeds each linked input. An input in `shared` is one input of both.
    """
    first, second = _on_one_opset(first, second)
    givers = {info.name: info for info in (*first.graph.input, *first.graph.output)}
    fed = {**{name: name for name in shared}, **sources}
    takers = {info.name: info for info in second.graph.input if info.name in fed}
    _align_axis_names(first, second, [(givers[fed[name]], info) for name, info in takers.items()])
    # The merged model's interface keeps its names where it can, so the first's inner tensors give way to it.
    first_names, second_names = _tensor_names(first.graph), _tensor_names(second.graph)
    kept_outputs = [info for info in first.graph.output if info.name not in sources.values()]
    first_interface = {info.name for info in (*first.graph.input, *kept_outputs)}
    second_interface = {info.name for info in (*second.graph.input, *second.graph.output)} - takers.keys()
    taken = first_names | second_names
    moved = {name: _fresh(name, "first", taken) for name in sorted((first_names & second_interface) - first_interface)}
    renamed = {name: _fresh(name, "second", taken) for name in sorted((first_names - moved.keys()) & second_names)}
    bridges = []
    for name, info in takers.items():
        source, wanted = moved.get(fed[name], fed[name]), info.type.tensor_type.elem_type
        if givers[fed[name]].type.tensor_type.elem_type == wanted:
            renamed[name] = source
        else:  # int64 and int32, say, which are one type to MNN
            to = pb.AttributeProto(name="to", type=pb.AttributeProto.INT, i=wanted)
            bridges.append(
                pb.NodeProto(op_type="Cast", input=[source], output=[renamed.get(name, name)], attribute=[to])
            )
    inputs = [info for info in second.graph.input if info.name not in takers]
    _rename(first.graph, moved)
    _rename(second.graph, renamed)
    node_names = {node.name for node in first.graph.node}
    every_name = node_names | {node.name for node in second.graph.node}
    for node in second.graph.node:
        if node.name and node.name in node_names:
            node.name = _fresh(node.name, "second", every_name)

    graph = first.graph
    graph.node.extend([*bridges, *second.graph.node])
    graph.input.extend(inputs)
    for field in ("initializer", "sparse_initializer"):
        getattr(graph, field).extend(getattr(second.graph, field))
    graph.ClearField("output")
    graph.output.extend([*second.graph.output, *kept_outputs])
    first.ir_version = max(first.ir_version, second.ir_version)
    keys = {entry.key for entry in first.metadata_props}
    first.metadata_props.extend(entry for entry in second.metadata_props if entry.key not in keys)
    return first, renamed


def _on_one_opset(*models: "pb.ModelProto") -> list["pb.ModelProto"]:
    """Both on the newer opset, without local functions, whose names could clash."""
    from onnx import inliner, version_converter

    versions: dict[str, int] = {}
    for entry in (entry for model in models for entry in model.opset_import):
        entry.domain = domain_of(entry.domain)
        versions[entry.domain] = max(entry.version, versions.get(entry.domain, 0))
    raised = []
    for model in models:
        model = inliner.inline_local_functions(model) if model.functions else model
        own = next((entry.version for entry in model.opset_import if not entry.domain), versions.get(""))
        if own != versions.get(""):
            try:
                model = version_converter.convert_version(model, versions[""])
            except (RuntimeError, ValueError, version_converter.ConvertError) as error:
                cause = f"the models have opsets {own} and {versions['']}, and onnx can't raise the older"
                raise MobilediagError(f"{cause}; export both with one opset") from error
        model.ClearField("opset_import")
        for domain, version in versions.items():
            model.opset_import.add(domain=domain, version=version)
        raised.append(model)
    return raised


def _align_axis_names(
    first: "pb.ModelProto", second: "pb.ModelProto", joints: list[tuple["pb.ValueInfoProto", "pb.ValueInfoProto"]]
) -> None:
    """Runtimes take axes of one name to be equal, so the second's follow the tensors that it gets."""
    known = {
        theirs.dim_param: ours
        for giver, taker in joints
        for ours, theirs in zip(giver.type.tensor_type.shape.dim, taker.type.tensor_type.shape.dim, strict=False)
    }
    used = {dim.dim_param for dim in _dims(first.graph)}
    for dim in _dims(second.graph):
        if dim.dim_param and dim.dim_param in known:
            dim.CopyFrom(known[dim.dim_param])
        elif dim.dim_param and dim.dim_param in used:
            dim.dim_param = f"second/{dim.dim_param}"


def _dims(graph: "pb.GraphProto") -> list["pb.TensorShapeProto.Dimension"]:
    return [dim for info in (*graph.input, *graph.output, *graph.value_info) for dim in info.type.tensor_type.shape.dim]


def _named(graph: "pb.GraphProto") -> list["pb.ValueInfoProto | pb.TensorProto"]:
    sparse = [tensor.values for tensor in graph.sparse_initializer]
    return [*graph.input, *graph.output, *graph.value_info, *graph.initializer, *sparse]


def _tensor_names(graph: "pb.GraphProto") -> set[str]:
    graphs = list(all_graphs(graph))
    names = {item.name for inner in graphs for item in _named(inner)}
    return names | {name for inner in graphs for node in inner.node for name in node.output if name}


def _fresh(name: str, prefix: str, taken: set[str]) -> str:
    while name in taken:
        name = f"{prefix}/{name}"
    taken.add(name)
    return name


def _rename(graph: "pb.GraphProto", names: Mapping[str, str]) -> None:
    for inner in all_graphs(graph):
        for item in _named(inner):
            item.name = names.get(item.name, item.name)
        for node in inner.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]
