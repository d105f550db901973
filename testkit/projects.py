"""Small models and a command line to try the gate with."""

import json
from typing import NamedTuple

import onnx
import pytest
from onnx import TensorProto, helper

from mobilediag.cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def models(self):
        return json.loads(self.out)["models"]


def cli(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(["scan", *map(str, arguments)])
    return Ran(ended.value.code, *capsys.readouterr())


def tiles(path, heights, after="Exp", batch=1, trace=None):
    """A branch for each `{node name: height}`. On MNN 2.8.2 each Tile makes 640 x height x batch regions."""
    nodes, outputs, constants = [], [], []
    for index, (name, height) in enumerate(heights.items()):
        constants.append(helper.make_tensor(f"r{index}", TensorProto.INT64, [6], [1, 1, height, 10, 1, 1]))
        tile = helper.make_node("Tile", ["x", f"r{index}"], [f"t{index}"], name)
        if trace:
            tile.metadata_props.add(key="pkg.torch.onnx.stack_trace", value=trace)
        nodes += [tile, helper.make_node(after, [f"t{index}"], [f"y{index}"], f"{name}_reader")]
        outputs.append(helper.make_tensor_value_info(f"y{index}", TensorProto.FLOAT, None))
    source = helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch, 64, 1, 1, 2, 2])
    graph = helper.make_graph(nodes, "tiles", [source], outputs, constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10), path)
    return path
