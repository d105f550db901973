"""Other forms of the ops that MNN gets wrong on x86-64 alone, so that this machine's faults fail no model.

Its SSE kernels for `<` and `==` compare the bits of floats as integers, and those for `*`, max and min take integers
through floats. It holds int8 tensors shifted by 128, and its int8 product is wrong past one tile of rows. ARM has none
of these. Each form keeps the names of the node's outputs.
"""

from collections.abc import Callable
from math import ceil, prod

import numpy as np

from mobilediag.analysis import Analysis
from mobilediag.formats.onnx.core import ELEMENT_TYPES, pb
from mobilediag.formats.onnx.proto import all_graphs, tensor_proto
from mobilediag.formats.onnx.wire import load_without_weights
from mobilediag.formats.onnx.writer import save_with_weights
from mobilediag.ir.source import Node, Value
from mobilediag.operations.prepared import PreparedModel

Forms = dict[Node, list["pb.NodeProto"]]

OF_INT8 = frozenset({"DequantizeLinear", "QuantizeLinear", "DynamicQuantizeLinear", "MatMulInteger"})  # run in floats
# The ops that take integers through floats, with the reduction that is exact for each operand after the first.
ROUNDING = {"Mul": ("ReduceProd",), "Max": ("ReduceMax",), "Min": ("ReduceMin",), "Clip": ("ReduceMax", "ReduceMin")}
_WHOLE_FLOATS = 1 << 24  # past which a float has no room for every integer
_TILE_ROWS, _TILE_ELEMENTS = 4, 2048  # the int8 product works in tiles of whole groups of rows, of about this size


def host_forms(analysis: Analysis) -> Forms:
    """For the nodes that the CPU runs on the analysis's target: a GPU's own kernels are left to show their faults."""
    forms: Forms = {}
    for op_type, write in _WRITERS.items():
        for node in analysis.nodes_by_type.get(op_type, ()):
            if isinstance(node, Node) and not node.domain and node.inputs[0]:
                write(form := _Form(node), node, node.inputs[0])
                if form.nodes:
                    forms[node] = form.nodes
    if not forms or analysis.target.backend == "cpu":
        return forms
    on_cpu = {name for command, cost in analysis.costs.items() if cost.refusal for name in command.op.nodes}
    return {node: form for node, form in forms.items() if node.name in on_cpu or node.op_type in OF_INT8}


def needed_on(prepared: PreparedModel, forms: Forms) -> Forms:
    """A form changes what the converter fuses, so these are taken only where a run shows a result that needs one."""
    visible = set(prepared.source.graph.nodes)
    results = {node.outputs[0].name: node for node in forms if node in visible}
    values = prepared.reference(prepared.feeds, results) if results else {}
    large = (node for name, node in results.items() if (np.abs(values[name] / _WHOLE_FLOATS) >= 1).any())
    return {node: forms[node] for node in large}


def write_with_forms(path: str, forms: Forms, copy: str) -> bool:
    """Copy a model, or a part cut out of it, with the forms in place. False, and no copy, if it has none of them."""
    model, by_output = load_without_weights(path), {node.proto.output[0]: form for node, form in forms.items()}
    changed = False
    for graph in reversed(list(all_graphs(model.graph))):  # a body first, since its node is copied with it
        written = [by_output.get(next(iter(node.output), ""), [node]) for node in graph.node]
        if any(new[0] is not old for new, old in zip(written, graph.node, strict=True)):
            copies = pb.GraphProto(node=[node for new in written for node in new])
            graph.ClearField("node")
            graph.node.extend(copies.node)
            changed = True
    if changed:
        save_with_weights(model, path, copy)
    return changed


class _Form:
    def __init__(self, node: Node) -> None:
        self._prefix = f"{node.proto.output[0]}/host_form_"
        self.nodes: list[pb.NodeProto] = []

    def add(self, op_type: str, *inputs: str, output: str = "", **integers: int) -> str:
        output = output or f"{self._prefix}{len(self.nodes)}"
        attributes = [pb.AttributeProto(name=k, i=v, type=pb.AttributeProto.INT) for k, v in integers.items()]
        self.nodes.append(pb.NodeProto(op_type=op_type, input=inputs, output=[output], attribute=attributes))
        return output

    def constant(self, value: object, dtype: str = "float32") -> str:
        name = self.add("Constant")
        self.nodes[-1].attribute.add(
            name="value", type=pb.AttributeProto.TENSOR, t=tensor_proto(np.array(value, dtype))
        )
        return name

    def cast(self, name: str, dtype: str = "float32", output: str = "") -> str:
        return self.add("Cast", name, output=output, to=ELEMENT_TYPES[dtype])

    def less_zero_point(self, name: str, zero: Value | None) -> str:
        if zero is not None and (data := zero.data) is not None:
            return self.add("Sub", self.cast(name), self.constant(data))
        return self.add("Sub", self.cast(name), self.cast(zero.name)) if zero else self.cast(name)

    def reduced_pair(self, reduction: str, *pair: str) -> str:
        total, row = self.add("Add", *pair), self.constant([1, -1], "int64")
        rows = [self.add("Reshape", self.add("Sub", total, name), row) for name in pair]  # the other one, broadcast
        reduced = self.add(reduction, self.add("Concat", *rows, axis=0))
        self.nodes[-1].attribute.add(name="axes", type=pb.AttributeProto.INTS, ints=[0])  # read at any opset
        return self.add("Reshape", reduced, self.add("Shape", total))

    def clipped(self, name: str, low: float, high: float, output: str = "") -> str:
        return self.add("Min", self.add("Max", name, self.constant(low)), self.constant(high), output=output)


def _comparison(form: _Form, node: Node, left: Value) -> None:
    """The operands keep their order, which decides a fault that ARM has too."""
    if left.dtype.startswith("float"):
        at_most, at_least = form.add("LessOrEqual", *node.proto.input), form.add("GreaterOrEqual", *node.proto.input)
        other = form.add("Not", at_least) if node.op_type == "Less" else at_least
        form.add("And", at_most, other, output=node.proto.output[0])


def _shrink(form: _Form, node: Node, x: Value) -> None:
    if x.dtype == "float32":
        bias, bound = form.constant(node.attrs.get("bias", 0)), node.attrs.get("lambd", 0.5)
        above, below = (
            form.add("Greater", x.name, form.constant(bound)),
            form.add("Greater", form.constant(-bound), x.name),
        )
        rest = form.add("Where", below, form.add("Add", x.name, bias), form.constant(0))
        form.add("Where", above, form.add("Sub", x.name, bias), rest, output=node.proto.output[0])


def _byte_relu(form: _Form, node: Node, x: Value) -> None:
    if x.dtype == "int8":
        (result,) = node.outputs
        form.cast(form.add("Relu", form.cast(x.name)), "int8" if result.consumers else "int32", result.name)


def _clip(form: _Form, node: Node, x: Value) -> None:
    if len(node.inputs) == 1 and x.dtype in ("int32", "int64"):
        form.add("Neg", form.add("Neg", x.name), output=node.proto.output[0])
    else:
        _whole_numbers(form, node, x)


def _whole_numbers(form: _Form, node: Node, x: Value) -> None:
    if x.dtype in ("int32", "int64") and not node.outputs[0].constant:
        result, *operands = node.proto.input
        steps = [step for step in zip(ROUNDING[node.op_type], operands, strict=False) if step[1]]
        if steps and len(operands) <= len(ROUNDING[node.op_type]):
            for reduction, operand in steps:
                result = form.reduced_pair(reduction, result, operand)
            form.nodes[-1].output[0] = node.proto.output[0]


def _has_one_scale(node: Node) -> bool:
    scale = node.input(1)
    return scale is not None and scale.shape in ((), (1,))


def _dequantise(form: _Form, node: Node, x: Value) -> None:
    """Of an input, or of rows from a table. The converter treats constants and quantised activations otherwise."""
    source: Value | None = x
    while source and source.producer and source.producer.op_type != "QuantizeLinear":
        source = source.producer.input(0)
    if x.dtype == "int8" and not x.constant and not (source and source.producer) and _has_one_scale(node):
        form.add("Mul", form.less_zero_point(x.name, node.input(2)), node.proto.input[1], output=node.proto.output[0])


def _quantise(form: _Form, node: Node, x: Value) -> None:
    """Into an output of the model."""
    (result,), zero = node.outputs, node.input(2)
    if result.dtype == "int8" and not result.consumers and _has_one_scale(node) and zero and zero.data is not None:
        steps = form.add("Round", form.add("Div", x.name, node.proto.input[1]))
        form.cast(form.clipped(form.add("Add", steps, form.constant(zero.data)), -128, 127), "int32", result.name)


def _fills_several_tiles(quantiser: Node | None) -> bool:
    if quantiser is None or quantiser.op_type != "DynamicQuantizeLinear":
        return False
    *outer, depth = quantiser.outputs[0].shape or (1,)
    products = all(user.op_type == "MatMulInteger" for user in quantiser.outputs[0].consumers)
    return products and prod(outer) > _TILE_ROWS * ceil(_TILE_ELEMENTS / max(depth, 1) / _TILE_ROWS)


def _quantise_dynamically(form: _Form, node: Node, x: Value) -> None:
    """As ONNX defines it, but the results stay floats."""
    if _fills_several_tiles(node):
        bytes_, scale, zero = node.proto.output
        flat, nought = form.add("Reshape", x.name, form.constant([-1], "int64")), form.constant(0)
        low = form.add("Min", form.add("ReduceMin", flat, keepdims=0), nought)
        high = form.add("Max", form.add("ReduceMax", flat, keepdims=0), nought)
        form.add("Div", form.add("Sub", high, low), form.constant(255), output=scale)
        form.clipped(form.add("Round", form.add("Div", form.add("Neg", low), scale)), 0, 255, zero)
        form.clipped(form.add("Add", form.add("Round", form.add("Div", x.name, scale)), zero), 0, 255, bytes_)


def _integer_product(form: _Form, node: Node, x: Value) -> None:
    if _fills_several_tiles(x.producer):
        left, right = (
            form.less_zero_point(x.name, node.input(2)),
            form.less_zero_point(node.proto.input[1], node.input(3)),
        )
        form.cast(form.add("MatMul", left, right), "int32", node.proto.output[0])


_WRITERS: dict[str, Callable[[_Form, Node, Value], None]] = {
    "Less": _comparison,
    "Equal": _comparison,
    "Shrink": _shrink,
    **dict.fromkeys(ROUNDING, _whole_numbers),
    "Clip": _clip,
    "Relu": _byte_relu,
    "DequantizeLinear": _dequantise,
    "QuantizeLinear": _quantise,
    "DynamicQuantizeLinear": _quantise_dynamically,
    "MatMulInteger": _integer_product,
}
