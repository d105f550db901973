"""An ONNX file as a SourceModel: one pass over the nodes that links them and gives each output its shape."""

from collections import ChainMap
from collections.abc import Mapping, MutableMapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mobilediag.base.limits import MAX_NESTING, MAX_NODES, is_possible
from mobilediag.base.phrases import listed, shape_text
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.control import CONTROL_FLOW
from mobilediag.formats.onnx.core import DTYPES, pb
from mobilediag.formats.onnx.fold import SHAPE_READERS, Folder
from mobilediag.formats.onnx.order import names_read, sort_nodes
from mobilediag.formats.onnx.proto import (
    RANDOM_OPS,
    attribute_value,
    channel_hints,
    constant_tensor,
    domain_of,
    inline_functions,
    text,
)
from mobilediag.formats.onnx.sequences import SEQUENCE_OPS, type_sequence_op
from mobilediag.formats.onnx.shapes import (
    DATA_DEPENDENT,
    Inference,
    ShapeMismatchError,
    declared_type,
    opset_for,
    shape_inputs,
)
from mobilediag.formats.onnx.tensors import TensorStore
from mobilediag.formats.onnx.wire import load_without_weights
from mobilediag.ir.sizes import FreeAxis, ShapesDontFitError, Sizes, bindings
from mobilediag.ir.source import Node, SourceGraph, SourceModel, Value

Scope = MutableMapping[str, Value]


class _LocatedMismatchError(ShapeMismatchError):
    """A mismatch whose message already names its node."""

    def __init__(self, message: str, node: str) -> None:
        super().__init__(message)
        self.node = node


def read_onnx(
    path: str,
    sizes: Sizes | None = None,
    *,
    proto: "pb.ModelProto | None" = None,
    observed: Mapping[str, NDArray[Any]] | None = None,
) -> SourceModel:
    """Read the file at `path`, or `proto` in its place: a weightless model whose tensors point into that file.

    `observed` holds tensors from a real run, by name. They settle the shapes that depend on data.
    """
    proto = proto or load_without_weights(path)
    inlined, function_calls = inline_functions(proto, path)
    graph = inlined.graph
    if not graph.output:
        raise MobilediagError("the graph has no outputs", path)
    stored = {tensor.name for tensor in graph.initializer} | {sparse.values.name for sparse in graph.sparse_initializer}
    infos = [info for info in graph.input if info.name not in stored]
    declared = {text(info.name): declared_type(info) for info in infos if info.type.HasField("tensor_type")}
    open_sizes = any(isinstance(axis, str) for _, shape in declared.values() for axis in shape or ())
    hints = channel_hints(graph) if open_sizes else {}
    failures = []
    for shapes, free_axes in bindings({n: shape for n, (_, shape) in declared.items()}, sizes or Sizes(), path, hints):
        inputs = [Value(text(info.name), declared_type(info)[0], shapes.get(text(info.name))) for info in infos]
        reader = _Reader(path, inlined, free_axes, observed or {})
        try:
            top = reader.graph(graph, inputs, {}, 0)
        except ShapeMismatchError as error:
            failures.append(ShapesDontFitError(_mismatch_message(error, free_axes), path, getattr(error, "node", "")))
        else:
            nodes = {node.name: node for node in top.walk()}
            return SourceModel(path, top, proto, free_axes, nodes, function_calls, reader.store.chunks)
    raise failures[0]


def _mismatch_message(error: ShapeMismatchError, free_axes: list[FreeAxis]) -> str:
    assumed = [f"{axis.name}={axis.size}" for axis in free_axes if axis.assumed]
    if assumed:
        return f"the assumed sizes ({listed(assumed)}) don't fit the model; give --shape or --dim: {error}"
    return f"the given sizes don't fit the model: {error}" if free_axes else f"the model is invalid: {error}"


class _Reader:
    def __init__(
        self, path: str, model: "pb.ModelProto", free_axes: list[FreeAxis], observed: Mapping[str, NDArray[Any]]
    ) -> None:
        self.path = path
        self.opsets = {domain_of(entry.domain): min(max(entry.version, 1), 999) for entry in model.opset_import}
        self.axis_sizes = {axis.name: axis.size for axis in free_axes}
        self.observed = observed
        self.store = TensorStore(path)
        self.folder = Folder(self.store)
        self.inference = Inference()
        self.attributes: dict[tuple[bytes, ...], dict[str, Any]] = {}
        self.name_uses: dict[str, int] = {}
        self.node_count = 0
        self.declared_for: pb.GraphProto | None = None
        self.declared: dict[str, pb.ValueInfoProto] = {}

    def graph(self, proto: "pb.GraphProto", inputs: list[Value], outer: Scope, depth: int) -> SourceGraph:
        self.node_count += len(proto.node)
        if self.node_count > MAX_NODES:
            raise MobilediagError(f"the graph is too large: the limit is {MAX_NODES:,} nodes", self.path)
        if depth > MAX_NESTING:
            raise MobilediagError(f"subgraphs nest more than {MAX_NESTING} deep", self.path)
        local = {value.name: value for value in inputs}
        scope: Scope = ChainMap(local, outer) if outer else local
        for tensor in proto.initializer:
            local[tensor.name] = self.stored(tensor.name, tensor)
        for sparse in proto.sparse_initializer:
            name, dtype = sparse.values.name, DTYPES.get(sparse.values.data_type, "")
            local[name] = Value(name, dtype, tuple(sparse.dims), constant=True)
        nodes, reads = self.link(list(proto.node), scope, local)
        for info in proto.output:
            if info.name not in scope:
                raise MobilediagError(f"nothing produces the output {info.name!r}", self.path)
        outputs = [scope[info.name] for info in proto.output]
        needed = set(outputs)
        for node, values in zip(reversed(nodes), reversed(reads), strict=True):
            node.live = not needed.isdisjoint(node.outputs)
            if node.live:
                needed.update(values)
        for node in nodes:
            self.give_types(node, scope, depth)
            if node.unknown:
                self.use_outside_knowledge(node, proto)
        return SourceGraph(inputs, outputs, nodes)

    def stored(self, name: str, tensor: "pb.TensorProto") -> Value:
        shape = tuple(tensor.dims[:])  # a slice of a repeated field is far quicker than iterating over it
        if shape and not is_possible(shape):
            raise MobilediagError(f"the tensor {name!r} has an impossible shape", self.path)
        self.store.file_of(tensor)  # refuses a path that leaves the folder, even if nothing reads it
        return Value(text(name), DTYPES.get(tensor.data_type, ""), shape, True, tensor, evaluate=self.folder)

    def link(
        self, protos: list["pb.NodeProto"], scope: Scope, local: Scope, in_order: bool = False
    ) -> tuple[list[Node], list[list[Value]]]:
        """The nodes, and the values that each reads."""
        nodes: list[Node] = []
        reads: list[list[Value]] = []
        for position, proto in enumerate(protos):
            op_type = proto.op_type
            made = proto.output[:]
            if op_type == "Constant" and len(made) == 1 and (tensor := constant_tensor(proto)) is not None:
                local[made[0]] = self.stored(made[0], tensor)
                continue
            try:
                inputs = [scope[name] if name else None for name in proto.input[:]]
                values = (
                    [scope[n] for n in names_read(proto)] if op_type in CONTROL_FLOW else list(filter(None, inputs))
                )
            except KeyError as missing:
                if in_order:
                    raise MobilediagError(f"nothing produces {missing}", self.path) from None
                rest = self.link(sort_nodes(protos[position:], scope, self.path), scope, local, in_order=True)
                return nodes + rest[0], reads + rest[1]
            node = self.node(proto, text(op_type), inputs, [Value(text(name)) for name in made])
            for value in values:
                value.consumers.append(node)
            for name, output in zip(made, node.outputs, strict=True):
                if name in local:
                    raise MobilediagError(f"the tensor {name!r} is produced twice", self.path)
                if name:
                    local[name] = output
            nodes.append(node)
            reads.append(values)
        return nodes, reads

    def node(self, proto: "pb.NodeProto", op_type: str, inputs: list[Value | None], outputs: list[Value]) -> Node:
        name = text(proto.name) or next((output.name for output in outputs if output.name), op_type)
        while name in self.name_uses:
            self.name_uses[name] += 1
            name = f"{name}#{self.name_uses[name]}"
        self.name_uses[name] = 1
        plain = [a for a in proto.attribute if not a.HasField("g")] if op_type in CONTROL_FLOW else proto.attribute[:]
        key = tuple([attribute.SerializeToString() for attribute in plain])
        if key not in self.attributes:
            self.attributes[key] = {text(attribute.name): attribute_value(attribute) for attribute in plain}
        domain = domain_of(proto.domain)
        opset = opset_for(op_type, domain, self.opsets.get(domain, 1))
        node = Node(name, op_type, domain, opset, inputs, outputs, self.attributes[key], proto)
        for output in outputs:
            output.producer = node
        return node

    def give_types(self, node: Node, scope: Scope, depth: int) -> None:
        operands = list(filter(None, node.inputs))
        shapeless = [value for value in operands if value.shape is None and value.items is None]
        try:
            if not node.outputs:
                return
            self.inference.check_form(node)
            if node.domain == "" and node.op_type in CONTROL_FLOW:
                CONTROL_FLOW[node.op_type](node, lambda body, like: self.body(body, like, scope, depth))
            elif shapeless:
                _guess_dtypes(node)
            elif node.op_type in SEQUENCE_OPS:
                self.sequence_op(node)
            elif all(value.items is None for value in operands):
                self.tensor_op(node, operands)
            elif node.op_type == "Identity":
                node.outputs[0].items = operands[0].items
        except _LocatedMismatchError:
            raise
        except ShapeMismatchError as error:
            # After a real run at these sizes, it is ONNX's inference that is too strict, and that run has the shape.
            if node.live and not (self.observed and depth == 0):
                given = " and ".join(shape_text(value.shape) for value in operands[:4]) or "no input"
                raise _LocatedMismatchError(f"{node.op_type} {node.name!r} gets {given}: {error}", node.name) from None
        for output in node.outputs:
            if output.shape is None and output.items is None and output.name and not node.unknown:
                inherited = any(value.producer for value in shapeless) or node.op_type == "If"
                node.unknown = "" if inherited else _why_unknown(node)

    def tensor_op(self, node: Node, operands: list[Value]) -> None:
        reads_shape = node.op_type in SHAPE_READERS
        constant = (reads_shape or all([value.constant for value in operands])) and node.op_type not in RANDOM_OPS  # noqa: C419
        for output, (dtype, shape) in zip(node.outputs, self.inference.outputs(node), strict=False):
            output.dtype, output.shape = dtype, shape
            if constant and shape is not None:
                output.constant, output.evaluate = True, self.folder

    def sequence_op(self, node: Node) -> None:
        type_sequence_op(node)
        sequence = node.input(0)
        if node.op_type == "SequenceLength" and sequence and sequence.items is not None:
            node.outputs[0].constant = True
            self.folder.supply(node.outputs[0], np.array(len(sequence.items)))

    def body(self, proto: "pb.GraphProto", like: list[Value], scope: Scope, depth: int) -> SourceGraph:
        if len(proto.input) < len(like):
            raise ShapeMismatchError("its body takes too few inputs")
        inputs = [Value(text(i.name), v.dtype, v.shape, items=v.items) for i, v in zip(proto.input, like, strict=False)]
        return self.graph(proto, inputs, scope, depth + 1)

    def use_outside_knowledge(self, node: Node, graph: "pb.GraphProto") -> None:
        """Where inference ends, go on from a real run, or from what the file says of an op that ONNX doesn't define."""
        for output in node.outputs:
            if output.shape is not None:
                continue
            if output.name in self.observed:
                seen = self.observed[output.name]
                output.dtype, output.shape = seen.dtype.name, seen.shape
            elif node.domain:
                self.use_declared_shape(output, graph)
        if not node.domain and not node.bodies and all(v.shape is not None for v in node.outputs if v.name):
            node.unknown = ""

    def use_declared_shape(self, output: Value, graph: "pb.GraphProto") -> None:
        if graph is not self.declared_for:
            self.declared_for = graph
            self.declared = {info.name: info for infos in (graph.value_info, graph.output) for info in infos}
        dtype, declared = declared_type(self.declared[output.name]) if output.name in self.declared else ("", None)
        # With free inputs, a fully fixed shape is probably left over from the sizes at export.
        stale = self.axis_sizes and not any(axis in self.axis_sizes for axis in declared or ())
        output.dtype = dtype
        if declared is not None and not stale and all(isinstance(a, int) or a in self.axis_sizes for a in declared):
            output.shape = tuple(axis if isinstance(axis, int) else self.axis_sizes[axis] for axis in declared)


def _guess_dtypes(node: Node) -> None:
    """Past an unknown shape the checks still want to tell floats from integers."""
    like = node.input(1 if node.op_type == "Where" else 0)
    dtype = like.dtype if like else ""
    if node.op_type == "Cast":
        dtype = DTYPES.get(node.attrs.get("to", 0), "")
    elif node.op_type in ("Shape", "Size", "NonZero", "ArgMax", "ArgMin", "NonMaxSuppression"):
        dtype = "int64"
    elif node.op_type in ("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "IsNaN", "IsInf"):
        dtype = "bool"
    for output in node.outputs:
        output.dtype = dtype


def _why_unknown(node: Node) -> str:
    if node.domain:
        return f"its domain, {node.domain}, is unknown"
    needed = [value for value in shape_inputs(node) if value.data is None]
    if needed and all(value.constant for value in needed):
        return f"its shape needs {needed[0].name!r}, which is in a missing data file or too large to compute"
    if needed or node.op_type in DATA_DEPENDENT or node.op_type in CONTROL_FLOW or node.op_type in SEQUENCE_OPS:
        return "its shape depends on data"
    return "ONNX gives no shape for its output"
