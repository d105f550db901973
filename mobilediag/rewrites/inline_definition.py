"""An op as the function of plainer ops by which ONNX's own schema defines it."""

from typing import Any

from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.core import native, pb
from mobilediag.formats.onnx.model import read_onnx
from mobilediag.formats.onnx.proto import all_nodes, tensor_proto, value_info
from mobilediag.formats.onnx.shapes import shape_inputs
from mobilediag.formats.onnx.subgraph import subgraph_model
from mobilediag.ir.source import Value
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import tensor
from mobilediag.rewrites.parts.replay import replayed

_OP_TYPES = frozenset(
    {"BlackmanWindow", "CausalConvWithState", "CenterCropPad", "GeGLU", "GroupedMatMul"}
    | {"HammingWindow", "HannWindow", "Shrink", "SwiGLU", "ai.onnx.preview.FlexAttention"}
)


def _type(draft: Draft, value: Value | None) -> bytes:
    """Without its free sizes, so that the definition can't depend on them."""
    if value is None:
        return b""
    declared = value_info("", value.dtype, value.shape).type
    for dim, size in zip(declared.tensor_type.shape.dim, draft.samples.shape(value), strict=True):
        if size.free:
            dim.Clear()
    return declared.SerializeToString()


def _definition(draft: Draft, schema: Any) -> "pb.FunctionProto":
    node = draft.node
    try:
        if schema.has_function:
            return pb.FunctionProto.FromString(schema.get_function_with_opset_version(node.opset))
        types = [_type(draft, value) for value in node.inputs]
        call = node.proto.SerializeToString()
        return pb.FunctionProto.FromString(
            schema.get_context_dependent_function_with_opset_version(node.opset, call, types)
        )
    except (RuntimeError, ValueError, IndexError):
        return pb.FunctionProto()


def _bind_attributes(draft: Draft, schema: Any, function: "pb.FunctionProto") -> None:
    values = {name: pb.AttributeProto.FromString(each._default_value) for name, each in schema.attributes.items()}
    values |= {attribute.name: attribute for attribute in draft.node.proto.attribute}
    for node in all_nodes(function.node):
        for attribute in [each for each in node.attribute if each.ref_attr_name]:
            name, value = attribute.name, values[attribute.ref_attr_name]
            if value.type:
                attribute.CopyFrom(value)
                attribute.name = name
            else:
                node.attribute.remove(attribute)


def _write(draft: Draft) -> None:
    node = draft.node
    if not native.defs.has_schema(node.op_type, node.opset, node.domain):
        raise DeclinedError("the installed onnx doesn't define it")
    schema = native.defs.get_schema(node.op_type, node.opset, node.domain)
    function = _definition(draft, schema)
    if not function.node:
        raise DeclinedError("ONNX doesn't define this form of it in plainer ops")
    _bind_attributes(draft, schema, function)
    operands = {name: value for name, value in zip(function.input, node.inputs, strict=False) if value}
    for inner in all_nodes(function.node):
        inner.input[:] = [name if name in operands or name not in function.input else "" for name in inner.input]

    def declare(name: str) -> "pb.ValueInfoProto | pb.TensorProto":
        value = operands[name]
        data = value.data if value in shape_inputs(node) else None
        return value_info(name, value.dtype, value.shape) if data is None else tensor_proto(data)

    used = {index: name for index, name in enumerate(function.output) if draft.is_used(index)}
    outputs = [pb.ValueInfoProto(name=name) for name in used.values()]
    try:
        proto = subgraph_model(function.node, declare, outputs, {"": draft.opset})
        graph = read_onnx(draft.samples.model.path, proto=proto).graph
    except (MobilediagError, KeyError):
        raise DeclinedError("ONNX's definition of it doesn't fit its inputs") from None
    read = {value for inner in graph.walk() for value in inner.inputs if value and value.name in operands}
    results = replayed(draft, graph, {value: tensor(draft, operands[value.name]) for value in read})
    for index, result in zip(used, results, strict=True):
        result.output(index)
    draft.exact = False


REWRITE = Rewrite("inline-definition", "Write it in the plainer ops by which ONNX defines it.", _OP_TYPES, _write)
