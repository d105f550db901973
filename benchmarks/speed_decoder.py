"""A Llama-like decoder with a key and value cache, in the nodes that PyTorch's TorchScript exporter writes for one."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

HEADS, KV_HEADS, VOCABULARY, POSITIONS = 8, 2, 1000, 2048
FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64


class Decoder:
    def __init__(self, width: int) -> None:
        self.width, self.head = width, width // HEADS
        self.nodes, self.weights, self.scope = [], [], "/model"
        self.rng = np.random.default_rng(0)

    def op(self, op_type, *inputs, output="", **attributes):
        """Numbers and lists among the inputs become Constant nodes."""
        inputs = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = f"{self.scope}/{op_type}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [output or f"{name}_output_0"], name, **attributes))
        return self.nodes[-1].output[0]

    def constant(self, values):
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        return self.op("Constant", value=numpy_helper.from_array(array))

    def weight(self, *shape):
        values = self.rng.standard_normal(shape, np.float32) / np.float32(shape[0] ** 0.5)
        self.weights.append(numpy_helper.from_array(values, f"weight_{len(self.weights)}"))
        return self.weights[-1].name

    def length(self, x, axis):
        return self.op("Unsqueeze", self.op("Gather", self.op("Shape", x), axis, axis=0), [0])

    def reshape(self, x, *sizes):
        return self.op("Reshape", x, self.op("Concat", *sizes, axis=0))

    def norm(self, x):
        x = self.op("Cast", x, to=FLOAT)
        mean = self.op("ReduceMean", self.op("Pow", x, 2.0), axes=[-1])
        inverse = self.op("Div", 1.0, self.op("Sqrt", self.op("Add", mean, 1e-5)))
        return self.op("Mul", self.weight(self.width), self.op("Mul", x, inverse))

    def heads(self, x, count):
        projected = self.op("MatMul", x, self.weight(self.width, count * self.head))
        split = self.reshape(projected, self.length(x, 0), self.length(x, 1), [count], [self.head])
        return self.op("Transpose", split, perm=[0, 2, 1, 3])

    def rotated(self, x, cos, sin):
        half = self.head // 2
        first, second = (self.op("Slice", x, [start], [start + half], [3]) for start in (0, half))
        turned = self.op("Concat", self.op("Neg", second), first, axis=-1)
        return self.op("Add", self.op("Mul", x, cos), self.op("Mul", turned, sin))

    def cached(self, x, name):
        """Appended to the cache, and repeated for each head that shares it."""
        x = self.op("Concat", f"past_key_values.{name}", x, axis=-2, output=f"present.{name}")
        batch, total = self.length(x, 0), self.length(x, 2)
        shape = self.op("Concat", batch, [KV_HEADS], [HEADS // KV_HEADS], total, [self.head], axis=0)
        return self.reshape(self.op("Expand", self.op("Unsqueeze", x, [2]), shape), batch, [HEADS], total, [self.head])

    def layer(self, x, index, mask, cos, sin):
        self.scope = f"/model/layers.{index}/self_attn"
        normed = self.norm(x)
        query = self.rotated(self.heads(normed, HEADS), cos, sin)
        key = self.cached(self.rotated(self.heads(normed, KV_HEADS), cos, sin), f"{index}.key")
        value = self.cached(self.heads(normed, KV_HEADS), f"{index}.value")
        scores = self.op("Mul", self.op("MatMul", query, self.op("Transpose", key, perm=[0, 1, 3, 2])), self.head**-0.5)
        mixed = self.op("MatMul", self.op("Softmax", self.op("Add", scores, mask), axis=-1), value)
        mixed = self.reshape(self.op("Transpose", mixed, perm=[0, 2, 1, 3]), self.length(x, 0), self.length(x, 1), [-1])
        x = self.op("Add", x, self.op("MatMul", mixed, self.weight(self.width, self.width)))
        self.scope = f"/model/layers.{index}/mlp"
        normed = self.norm(x)
        gate, up = (self.op("MatMul", normed, self.weight(self.width, 2 * self.width)) for _ in range(2))
        hidden = self.op("Mul", self.op("Mul", gate, self.op("Sigmoid", gate)), up)
        return self.op("Add", x, self.op("MatMul", hidden, self.weight(2 * self.width, self.width)))


def decoder(layers: int, width: int) -> onnx.ModelProto:
    """Its mask is multiplied by the lowest float, as in many stock exports, so in half precision it needs `fix`."""
    net = Decoder(width)
    x = net.op("Gather", net.weight(VOCABULARY, width), "input_ids")
    present = net.op("Cast", net.op("Unsqueeze", "attention_mask", [1, 2]), to=FLOAT)
    mask = net.op("Mul", net.op("Sub", 1.0, present), float(np.finfo(np.float32).min))
    tables = (net.op("Gather", net.weight(POSITIONS, net.head), "position_ids") for _ in range(2))
    cos, sin = (net.op("Unsqueeze", table, [1]) for table in tables)
    for index in range(layers):
        x = net.layer(x, index, mask, cos, sin)
    net.scope = "/lm_head"
    net.op("MatMul", net.norm(x), net.weight(width, VOCABULARY), output="logits")

    info = helper.make_tensor_value_info
    caches = [f"{index}.{kind}" for index in range(layers) for kind in ("key", "value")]
    new, past, total = "sequence_length", "past_sequence_length", "past_sequence_length + sequence_length"
    lengths = {"input_ids": new, "attention_mask": total, "position_ids": new}
    inputs = [info(name, INT64, ["batch_size", length]) for name, length in lengths.items()]
    inputs += [info(f"past_key_values.{name}", FLOAT, ["batch_size", KV_HEADS, past, net.head]) for name in caches]
    outputs = [info("logits", FLOAT, ["batch_size", new, VOCABULARY])]
    outputs += [info(f"present.{name}", FLOAT, ["batch_size", KV_HEADS, total, net.head]) for name in caches]
    graph = helper.make_graph(net.nodes, "decoder", inputs, outputs, net.weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
