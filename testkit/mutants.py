"""Seeded damage to ONNX models: to the bytes, and to the structure."""

import random

import numpy as np
import onnx
from onnx import helper, numpy_helper

ODD_NUMBERS = (0, 1, -1, 2, -2, 3, 7, -9, 255, 2**31 - 1, -(2**31), 2**62, -(2**63))
OP_TYPES = sorted({schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain})


def damaged_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 5))):
        place = rng.randrange(len(data))
        data[place : place + rng.choice((1, 1, 1, 1, 4))] = rng.randbytes(rng.choice((1, 1, 1, 1, 1, 0, 4)))
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.05 else data)


def _damage(model, rng):
    graph = model.graph
    node, kind = rng.choice(graph.node), rng.randrange(10)
    names = [
        "",
        *(item.name for item in (*graph.input, *graph.initializer)),
        *(n for m in graph.node for n in m.output),
    ]
    if kind == 0:
        node.op_type = rng.choice(OP_TYPES)
    elif kind == 1 and node.input:
        node.input[rng.randrange(len(node.input))] = rng.choice(names)
    elif kind == 2:
        node.input[:] = node.input[:-1] if rng.random() < 0.5 else [*node.input, rng.choice(names)]
    elif kind == 3 and node.attribute:
        attribute, number = rng.choice(node.attribute), rng.choice(ODD_NUMBERS)
        numbers = [rng.choice((number, old)) for old in attribute.ints]
        value = rng.choice([number, numbers or [number], [*numbers, number], numbers[1:] or 0.5, "x"])
        attribute.CopyFrom(helper.make_attribute(attribute.name, value))
    elif kind == 4 and node.attribute:
        del node.attribute[rng.randrange(len(node.attribute))]
    elif kind in (5, 6) and graph.initializer:
        tensor = rng.choice(graph.initializer)
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            values = numpy_helper.to_array(tensor).copy()
            with np.errstate(all="ignore"):
                values.flat[: rng.randint(1, 3)] = np.array(rng.choice(ODD_NUMBERS)).astype(values.dtype)
            values = rng.choice((values, values, values.ravel()[1:], values[None], values.astype(np.float32)))
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    elif kind == 7 and graph.input and (dims := rng.choice(graph.input).type.tensor_type.shape.dim):
        rng.choice(dims).dim_value = rng.choice(ODD_NUMBERS)
    elif kind == 8:
        model.opset_import[0].version = rng.randint(0, 30)
    else:
        node.output[:] = rng.choice((node.output[:-1], [*node.output, "spare"], ["", *node.output]))


def mutant(model, seed):
    """The bytes of a damaged copy."""
    rng = random.Random(seed)
    if rng.random() < 0.3:
        return damaged_bytes(model.SerializeToString(), rng)
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for _ in range(rng.choice((1, 1, 2, 3))):
        _damage(copy, rng)
    return copy.SerializeToString()
