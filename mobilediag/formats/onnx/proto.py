"""Between plain values and ONNX's protobuf messages."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

from numpy.typing import NDArray

from mobilediag.base.limits import MAX_NESTING, MAX_NODES
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.core import ELEMENT_TYPES, native, pb
from mobilediag.formats.onnx.order import subgraphs

_ATTRIBUTE = pb.AttributeProto
_SINGLE = {_ATTRIBUTE.FLOAT: "f", _ATTRIBUTE.INT: "i", _ATTRIBUTE.TENSOR: "t"}
_REPEATED = {_ATTRIBUTE.FLOATS: "floats", _ATTRIBUTE.INTS: "ints"}
RANDOM_OPS = frozenset(
    {"RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike", "Multinomial", "Bernoulli"}
)


def text(field: str | bytes) -> str:
    """Protobuf hands out a string field as bytes when it isn't UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="backslashreplace")


def attribute_proto(name: str, value: Any) -> "pb.AttributeProto":
    if isinstance(value, str):
        return _ATTRIBUTE(name=name, type=_ATTRIBUTE.STRING, s=value.encode())
    if isinstance(value, float):
        return _ATTRIBUTE(name=name, type=_ATTRIBUTE.FLOAT, f=value)
    if isinstance(value, int):
        return _ATTRIBUTE(name=name, type=_ATTRIBUTE.INT, i=value)
    if isinstance(value, pb.TensorProto):
        return _ATTRIBUTE(name=name, type=_ATTRIBUTE.TENSOR, t=value)
    if isinstance(value, pb.GraphProto):
        return _ATTRIBUTE(name=name, type=_ATTRIBUTE.GRAPH, g=value)
    if any(isinstance(item, float) for item in value):
        return _ATTRIBUTE(name=name, type=_ATTRIBUTE.FLOATS, floats=value)
    if any(isinstance(item, str) for item in value):
        return _ATTRIBUTE(name=name, type=_ATTRIBUTE.STRINGS, strings=[item.encode() for item in value])
    return _ATTRIBUTE(name=name, type=_ATTRIBUTE.INTS, ints=value)


def attribute_value(attribute: "pb.AttributeProto") -> Any:
    kind = attribute.type
    if kind in _SINGLE:
        return getattr(attribute, _SINGLE[kind])
    if kind in _REPEATED:
        return tuple(getattr(attribute, _REPEATED[kind]))
    return tuple(map(text, attribute.strings)) if kind == _ATTRIBUTE.STRINGS else text(attribute.s)


def constant_tensor(node: "pb.NodeProto") -> "pb.TensorProto | None":
    """The tensor of a Constant node, in whichever attribute it is given."""
    for attribute in node.attribute:
        name = attribute.name
        if name == "value":
            return attribute.t
        if name in ("value_int", "value_ints", "value_float", "value_floats"):
            values = {"value_int": [attribute.i], "value_float": [attribute.f]}.get(name)
            dims = [] if values else [len(attribute.ints) + len(attribute.floats)]
            if "int" in name:
                return pb.TensorProto(data_type=pb.TensorProto.INT64, dims=dims, int64_data=values or attribute.ints)  # type: ignore[arg-type]
            return pb.TensorProto(data_type=pb.TensorProto.FLOAT, dims=dims, float_data=values or attribute.floats)  # type: ignore[arg-type]
    return None


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else text(name)


def tensor_proto(array: NDArray[Any], name: str = "") -> "pb.TensorProto":
    return pb.TensorProto(
        name=name, data_type=ELEMENT_TYPES[array.dtype.name], dims=array.shape, raw_data=array.tobytes()
    )


def value_info(name: str, dtype: str, shape: Sequence[int] | None) -> "pb.ValueInfoProto":
    return pb.ValueInfoProto(name=name, type=_tensor_type(dtype, None if shape is None else tuple(shape)))


@lru_cache(maxsize=1024)
def _tensor_type(dtype: str, shape: tuple[int, ...] | None) -> "pb.TypeProto":
    made = pb.TypeProto()
    made.tensor_type.elem_type = ELEMENT_TYPES.get(dtype, 0)
    if shape is not None:
        made.tensor_type.shape.SetInParent()
        for size in shape:
            made.tensor_type.shape.dim.add(dim_value=size)
    return made


def channel_hints(graph: "pb.GraphProto") -> dict[tuple[str, int], int]:
    """The channel count of each input that goes straight into a convolution."""
    inputs = {info.name for info in graph.input}
    weights = {tensor.name: tensor for tensor in graph.initializer}
    hints = {}
    for node in graph.node:
        if node.op_type == "Conv" and len(node.input) > 1 and node.input[0] in inputs and node.input[1] in weights:
            group = next((attribute.i for attribute in node.attribute if attribute.name == "group"), 1)
            hints[node.input[0], 1] = max(sum(weights[node.input[1]].dims[1:2]) * group, 1)
    return hints


def all_nodes(nodes: Iterable["pb.NodeProto"]) -> Iterator["pb.NodeProto"]:
    """The nodes and those of their subgraphs."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def all_graphs(graph: "pb.GraphProto") -> Iterator["pb.GraphProto"]:
    yield graph
    for node in graph.node:
        for body in subgraphs(node):
            yield from all_graphs(body)


def inline_functions(model: "pb.ModelProto", path: str) -> tuple["pb.ModelProto", dict[str, str]]:
    """The model with its local functions inlined, and the nodes that called one."""
    if not model.functions:
        return model, {}
    bodies = {(f.domain, f.name, f.overload): f.node for f in model.functions} | {("", "", ""): model.graph.node}
    uses = {key: Counter((n.domain, n.op_type, n.overload) for n in all_nodes(body)) for key, body in bodies.items()}
    # A few functions that each call the next twice would inline to billions of nodes, so count first.
    size: dict[tuple[str, str, str], int] = {}
    depth: dict[tuple[str, str, str], int] = {}
    try:
        for key in TopologicalSorter(uses).static_order():
            used = uses.get(key, Counter())
            size[key] = sum(size[inner] * times for inner, times in used.items()) or 1
            depth[key] = 1 + max((depth[inner] for inner in used), default=0)
        if max(size.values()) > MAX_NODES or max(depth.values()) > 4 * MAX_NESTING:
            raise MobilediagError(f"its functions nest too deeply or expand to over {MAX_NODES:,} nodes", path)
        inlined = pb.ModelProto.FromString(native.inliner.inline_local_functions(model.SerializeToString(), True))
    except CycleError:
        raise MobilediagError("its local functions call each other in a cycle", path) from None
    except (RuntimeError, ValueError, native.checker.ValidationError, native.shape_inference.InferenceError) as error:
        raise MobilediagError(f"its local functions can't be inlined: {error}", path) from None
    calls = [node for node in all_nodes(model.graph.node) if (node.domain, node.op_type, node.overload) in bodies]
    return inlined, {text(node.name or next(iter(node.output), "")): text(node.op_type) for node in calls}
