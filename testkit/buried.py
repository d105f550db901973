"""Bury a small graph in the middle of a larger, seeded one."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from testkit.support import parse

# The node of each hazard's graph that MNN gets wrong.
CULPRITS = {
    "reverse-slice": "Slice",
    "where-broadcast": "Where",
    "mirror-pad": "Pad",
    "conv-transpose-output-shape": "ConvTranspose",
    "rank-limit": "Reshape",
    "unsupported-op": "Hardmax",
}


def hazard_model(row):
    """With the node to blame named `culprit`, also in a near miss."""
    model = parse(row["onnx"])
    nodes = [node for node in model.graph.node if node.op_type == CULPRITS[row["rule"]]] or model.graph.node
    nodes[0].name = "culprit"
    return model


def buried(model, seed, layers=8):
    """`layers` random layers before each input, after the output, and on a branch that passes the graph by."""
    graph, random = model.graph, np.random.default_rng(seed)
    core, nodes = list(graph.node), []

    def node(op_type, *inputs, **attributes):
        name = f"n{len(nodes)}"
        nodes.append(helper.make_node(op_type, inputs, [name], f"/{op_type}_{name}", **attributes))
        return name

    def constant(array):
        graph.initializer.append(numpy_helper.from_array(array, f"w{len(graph.initializer)}"))
        return graph.initializer[-1].name

    def weight(*shape):
        return constant((random.standard_normal(shape) / np.sqrt(shape[0])).astype(np.float32))

    def stack(tensor, info):
        shape = [dim.dim_value for dim in info.type.tensor_type.shape.dim]
        flat, whole = constant(np.array([-1, shape[-1]])), constant(np.array(shape))
        reverse = list(range(len(shape)))[::-1]
        choices = [
            lambda x: node("Add", x, node("Tanh", x)),
            lambda x: node("Add", x, weight(shape[-1])),
            lambda x: node("LeakyRelu", x, alpha=0.5),
            lambda x: node("Sub", x, node("Softmax", x)),
            lambda x: node("Reshape", node("MatMul", node("Reshape", x, flat), weight(shape[-1], shape[-1])), whole),
            lambda x: node("Transpose", node("Neg", node("Transpose", x, perm=reverse)), perm=reverse),
        ]
        for choice in random.integers(len(choices), size=layers):
            tensor = choices[choice](tensor)
        return tensor

    for info in graph.input:
        inner, info.name = info.name, f"{info.name}_in"
        nodes.append(helper.make_node("Identity", [stack(info.name, info)], [inner]))
    nodes += core
    bypass = node("ReduceMean", stack(graph.input[0].name, graph.input[0]), keepdims=0)
    graph.output[0].name = node("Add", stack(graph.output[0].name, graph.output[0]), bypass)
    assert graph.output[0].type.tensor_type.elem_type == TensorProto.FLOAT
    graph = helper.make_graph(nodes, "buried", graph.input, graph.output, graph.initializer)
    return helper.make_model(graph, ir_version=model.ir_version, opset_imports=model.opset_import)
