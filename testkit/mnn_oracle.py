"""MNN's own view of a .mnn file. The functions that import MNN run in an Engine's child process."""

import json
from pathlib import Path

import numpy as np

from mobilediag.runtime.errors import EngineError


def _convert(arguments):
    import _tools

    _tools.mnnconvert(["mnnconvert", *arguments])


def _tensors(path):
    from MNN import expr

    types = {expr.float: "float32", expr.int: "int32", expr.uint8: "uint8", expr.int8: "int8"}
    layouts = {expr.NCHW: "NCHW", expr.NHWC: "NHWC", expr.NC4HW4: "NC4HW4"}
    return {
        var.name: (tuple(var.shape), types.get(var.dtype), layouts[var.data_format])
        for var in expr.load_as_list(path)
        if var.shape is not None
    }


def tensors(engine, path):
    """The shape, type and layout of every tensor that MNN can infer, by name."""
    return engine.call(EngineError, path, _tensors, str(path))


def dump(engine, path):
    written = engine.scratch(".json")
    engine.call(EngineError, path, _convert, ["-f", "MNN", "--modelFile", str(path), "--JsonFile", written])
    return json.loads(Path(written).read_text(encoding="utf-8"))


def from_json(engine, net):
    source, written = engine.scratch(".json"), engine.scratch(".mnn")
    Path(source).write_text(json.dumps(net), encoding="utf-8")
    engine.call(EngineError, source, _convert, ["-f", "JSON", "--modelFile", source, "--MNNModel", written])
    return written


def net(*ops, **fields):
    """A model in the converter's JSON form. An op is its type, input names, output names and parameters."""
    names = list(dict.fromkeys(name for op in ops for name in op[2]))
    return {"oplists": [_op(names, *op) for op in ops], "tensorName": names, "sourceType": "TENSORFLOW", **fields}


def subgraph(name, inputs, outputs, *ops):
    body = net(*(("Input", [], [port], ("Input", {})) for port in inputs), *ops)
    ports = {"inputs": inputs, "outputs": outputs}
    places = {side: [body["tensorName"].index(port) for port in names] for side, names in ports.items()}
    return {"name": name, "tensors": body["tensorName"], "nodes": body["oplists"], **places}


def _op(names, kind, inputs, outputs, parameters=None):
    places = {"inputIndexes": list(map(names.index, inputs)), "outputIndexes": list(map(names.index, outputs))}
    main = {"main_type": parameters[0], "main": parameters[1]} if parameters else {}
    return {"type": kind, "name": outputs[0], **places, **main}


def placeholder(name, shape, layout="NHWC"):
    return "Input", [], [name], ("Input", {"dims": list(shape), "dformat": layout})


def constant(name, values, layout="NHWC"):
    array = np.asarray(values)
    dtype, field = ("DT_FLOAT", "float32s") if array.dtype.kind == "f" else ("DT_INT32", "int32s")
    blob = {"dims": array.shape, "dataFormat": layout, "dataType": dtype, field: array.ravel().tolist()}
    return "Const", [], [name], ("Blob", blob)


def disagreements(engine, model):
    """The tensors that the reader types otherwise than MNN does."""
    theirs = tensors(engine, model.path)
    return [
        (op.type, tensor.name, ours, theirs[tensor.name])
        for op in model.graph.ops
        for tensor in op.outputs
        if (ours := (tensor.shape, tensor.dtype, tensor.layout)) != theirs.get(tensor.name, ours)
    ]


def computed(graph):
    return [op for op in graph.ops if not op.outputs[0].constant]


def outline(graph):
    """Each op's type, its outputs, and which op each input comes from."""
    ops = computed(graph)
    places = {tensor: index for index, op in enumerate(ops) for tensor in op.outputs}
    return [
        (
            op.type,
            [(tensor.shape, tensor.dtype, tensor.layout) for tensor in op.outputs],
            [places.get(tensor) for tensor in op.inputs if not tensor.constant],
        )
        for op in ops
    ]
