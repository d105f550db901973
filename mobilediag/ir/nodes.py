"""One view of the nodes of an ONNX model and the ops of a .mnn file."""

from collections.abc import Mapping
from typing import Any

from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.sizes import Shape
from mobilediag.ir.source import Node, Value

AnyNode = Node | Op
AnyValue = Value | Tensor
_ONNX_NAMES = {"REALDIV": "Div", "MINIMUM": "Min", "MAXIMUM": "Max"}


def type_of(node: AnyNode) -> str:
    if isinstance(node, Op):
        return node.type
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def operation(node: AnyNode) -> str:
    """The op type, with MNN's BinaryOp under the name that ONNX gives its kind."""
    if isinstance(node, Op) and node.type == "BinaryOp":
        kind = str(node.params.get("opType", "ADD"))
        return _ONNX_NAMES.get(kind, kind.capitalize())
    return type_of(node)


def attributes(node: AnyNode) -> Mapping[str, Any]:
    return node.attrs if isinstance(node, Node) else node.params


def operand(node: AnyNode, index: int) -> AnyValue | None:
    return node.inputs[index] if index < len(node.inputs) else None


def operands(node: AnyNode) -> list[AnyValue]:
    return list(filter(None, node.inputs))


def is_constant(node: AnyNode, index: int) -> bool:
    value = operand(node, index)
    return value is not None and value.constant


def is_zero(value: AnyValue) -> bool:
    """In every element, and known to be."""
    return value.data is not None and not value.data.any()


def is_float(value: AnyValue | None) -> bool:
    return value is not None and value.dtype in ("float32", "float16", "float64", "bfloat16")


def has_shapes(node: AnyNode) -> bool:
    """Whether every shape is known and there is something to compute."""
    result = node.outputs[0].shape if node.outputs and node.inputs and node.inputs[0] else None
    return result is not None and 0 not in result and None not in [value.shape for value in node.inputs if value]


def input_shape(node: AnyNode, index: int = 0) -> Shape:
    value = operand(node, index)
    return (value.shape or ()) if value else ()


def output_shape(node: AnyNode) -> Shape:
    return node.outputs[0].shape or ()


def integers(node: AnyNode, index: int, attribute: str = "") -> list[int] | None:
    """A constant input, which older opsets may give as an attribute. None if absent or unknown."""
    if isinstance(node, Node) and attribute in node.attrs:
        return list(node.attrs[attribute])
    value = operand(node, index)
    data = value.data if value else None
    return None if data is None else list(map(int, data.ravel().tolist()))


def inner_norm_axes(op: Op) -> list[int]:
    """The axes of a LayerNorm, unless they reach the last one."""
    rank = len(input_shape(op))
    axes = sorted(axis % rank for axis in op.params.get("axis") or () if rank)
    return axes if axes and axes[-1] != rank - 1 else []
