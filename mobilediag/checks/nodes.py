"""One view of the nodes of an ONNX model and the ops of a .mnn file, for rules that judge the file as it is."""

from collections.abc import Iterator

from mobilediag.analysis import Analysis
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.sizes import Shape
from mobilediag.ir.source import Node, Value

Subject = Node | Op
Operand = Value | Tensor
_ONNX_NAMES = {"REALDIV": "Div", "MINIMUM": "Min", "MAXIMUM": "Max"}


def subjects(analysis: Analysis) -> Iterator[Subject]:
    """Those on constants too: the converter folds them with the same code that would run them."""
    if analysis.source:
        return (node for node in analysis.source.graph.walk() if node.live)
    return analysis.graph.walk()


def type_of(subject: Subject) -> str:
    if isinstance(subject, Op):
        return subject.type
    return f"{subject.domain}.{subject.op_type}" if subject.domain else subject.op_type


def operation(subject: Subject) -> str:
    """The op type, with MNN's BinaryOp under the name that ONNX gives its kind."""
    if isinstance(subject, Op) and subject.type == "BinaryOp":
        kind = str(subject.params.get("opType", "ADD"))
        return _ONNX_NAMES.get(kind, kind.capitalize())
    return type_of(subject)


def operand(subject: Subject, index: int) -> Operand | None:
    return subject.inputs[index] if index < len(subject.inputs) else None


def operands(subject: Subject) -> list[Operand]:
    return [value for value in subject.inputs if value]


def has_shapes(subject: Subject) -> bool:
    """Whether every shape is known and there is something to compute."""
    result = subject.outputs[0].shape if subject.outputs and operand(subject, 0) else None
    return result is not None and 0 not in result and all(value.shape is not None for value in subject.inputs if value)


def input_shape(subject: Subject, index: int = 0) -> Shape:
    value = operand(subject, index)
    return (value.shape or ()) if value else ()


def output_shape(subject: Subject) -> Shape:
    return subject.outputs[0].shape or ()


def integers(subject: Subject, index: int, attribute: str = "") -> list[int] | None:
    """A constant input, which older opsets may give as an attribute. None if absent or unknown."""
    if isinstance(subject, Node) and attribute in subject.attrs:
        return list(subject.attrs[attribute])
    value = operand(subject, index)
    data = value.data if value else None
    return None if data is None else [int(item) for item in data.flat]
