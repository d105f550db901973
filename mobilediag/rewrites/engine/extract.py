"""The few nodes around a place as a model of their own, on which a candidate is costed by the real pipeline."""

from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from itertools import count, islice
from math import prod

from mobilediag.formats.onnx.core import ELEMENT_TYPES, pb
from mobilediag.formats.onnx.fold import SHAPE_READERS
from mobilediag.formats.onnx.model import read_onnx
from mobilediag.formats.onnx.proto import tensor_proto, value_info
from mobilediag.formats.onnx.subgraph import subgraph_model
from mobilediag.ir.ops import OpClass, onnx_ops
from mobilediag.ir.source import Node, SourceModel, Value
from mobilediag.rewrites.engine.draft import RESHAPES, Draft
from mobilediag.rewrites.engine.emit import Emitter
from mobilediag.rewrites.engine.samples import Samples

# Regions fuse through these, so what lies beyond them can change a count.
MOVEMENT = RESHAPES | onnx_ops(
    OpClass.TRANSPOSE, OpClass.BLOCK_SHUFFLE, OpClass.REPEAT, OpClass.SLICE, OpClass.SPLIT, OpClass.PAD, OpClass.CONCAT
)
_MOST_NODES = 12
_MOST_EDGES = 32
_MOST_INTEGERS = 64  # constants that may steer an op are copied; weights never are
_MOST_FLOATS = 8
NEW = "\0new"  # starts the names of a candidate's nodes


def _fits(node: Node) -> bool:
    if not node.live or node.bodies or node.domain or len(node.inputs) + len(node.outputs) > _MOST_EDGES:
        return False
    values = [*filter(None, node.inputs), *node.outputs]
    return not node.outputs[0].constant and all(value.shape is not None for value in values if value.name)


def neighbourhood(seeds: Sequence[Node]) -> list[Node]:
    """The seeds, the movement ops joined to them, and the ops where that movement starts and ends."""
    found, queue = dict.fromkeys(seeds), deque(seeds)
    while queue:
        node = queue.popleft()
        readers = (reader for value in node.outputs[:_MOST_EDGES] for reader in islice(value.consumers, _MOST_EDGES))
        for near in (*(value.producer for value in node.inputs[:_MOST_EDGES] if value), *readers):
            if near and near not in found and len(found) < len(seeds) + _MOST_NODES and _fits(near):
                found[near] = None
                if near.op_type in MOVEMENT:
                    queue.append(near)
    return list(found)


def _contents(value: Value) -> bytes | None:
    most = _MOST_FLOATS if "float" in value.dtype else _MOST_INTEGERS
    data = value.data if value.constant and prod(value.shape or ()) <= most else None
    return None if data is None else data.tobytes()


class Extract:
    def __init__(self, samples: Samples, nodes: Iterable[Node]) -> None:
        self.samples = samples
        self.nodes = sorted(set(nodes), key=samples.order.__getitem__)
        self._numbers: dict[Value, int] = {}
        inside = set(self.nodes)
        self._outputs = [
            value
            for node in self.nodes
            for value in node.outputs
            if value in samples.outputs
            or any(n not in inside and n.live and n.op_type not in SHAPE_READERS for n in value.consumers)
        ] or self.nodes[-1].outputs[:1]

    def _name(self, value: Value) -> str:
        return f"v{self._numbers.setdefault(value, len(self._numbers))}" if value.name else ""

    def signature(self) -> Hashable:
        """Equal for the same place in two layers."""

        def described(value: Value | None) -> Hashable:
            sizes = value and value.name and (self.samples.shape(value) if self.samples.others else value.shape)
            return value and (self._name(value), sizes, value.dtype, value.constant, _contents(value))

        nodes = [
            (n.op_type, n.domain, id(n if n.bodies else n.attrs), *map(described, (*n.inputs, *n.outputs)))
            for n in self.nodes
        ]
        return *nodes, *map(self._name, self._outputs)

    def model(self, draft: Draft | None = None) -> SourceModel:
        """With fixed sizes and no weights. `draft` takes the place of the nodes whose outputs it gives."""
        serials, values = count(), dict[str, Value]()

        def name_of(value: Value) -> str:
            return values.setdefault(value.name, value).name

        added = Emitter(draft, name_of, lambda _: f"{NEW}{next(serials)}", frozen=True).nodes if draft else {}
        replaced = {value.producer for value in draft.results.values()} if draft else set()
        nodes: list[pb.NodeProto] = []
        for node in self.nodes:
            nodes += added.get(node, ())
            if node not in replaced:
                copy = pb.NodeProto(op_type=node.op_type, domain=node.domain, name=node.name)
                copy.attribute.extend(known_attributes(node))
                copy.input.extend(name_of(value) if value else "" for value in node.inputs)
                copy.output.extend(map(name_of, node.outputs))
                nodes.append(copy)
            inside = (inner for body in node.bodies for inner in body.walk())
            values |= {value.name: value for inner in inside for value in inner.inputs if value}
        outputs = [pb.ValueInfoProto(name=name_of(value)) for value in self._outputs]
        opsets = {node.domain: node.opset for node in self.nodes} | {"": self.samples.opset}
        proto = subgraph_model(nodes, lambda name: _declared(name, values[name]), outputs, opsets)
        return read_onnx(self.samples.model.path, proto=proto)


def known_attributes(node: Node) -> list["pb.AttributeProto"]:
    """A decided If has its taken branch twice, since what only the other one reads was never looked at."""
    condition = node.input(0) if node.op_type == "If" and len(node.bodies) == 1 else None
    if condition is None or condition.data is None:
        return list(node.proto.attribute)
    name = "then_branch" if condition.data.any() else "else_branch"
    taken = next(each.g for each in node.proto.attribute if each.name == name)
    return [pb.AttributeProto(name=each.name, type=each.type, g=taken) for each in node.proto.attribute]


def _declared(name: str, value: Value) -> "pb.ValueInfoProto | pb.TensorProto":
    if _contents(value) is not None and value.data is not None:
        return tensor_proto(value.data)
    if value.constant:
        return pb.TensorProto(data_type=ELEMENT_TYPES.get(value.dtype, 0), dims=value.shape)
    return value_info(name, value.dtype, value.shape or ())
