"""Writes the models that `speed.py` times into a folder.

usage: python benchmarks/speed_models.py FOLDER
"""

import random
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from speed_decoder import decoder

from mobilediag.formats.onnx.writer import with_weights
from mobilediag.runtime.engine import Engine

GRAPHS = Path(__file__).parent.parent / "tests" / "data" / "models"


def model_of(nodes, inputs, output, constants):
    infos = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in inputs.items()]
    tensors = [numpy_helper.from_array(np.asarray(values), name) for name, values in constants.items()]
    graph = helper.make_graph(nodes, "g", infos, [helper.make_tensor_value_info(output, 1, None)], tensors)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def chain(length: int) -> onnx.ModelProto:
    """One deep chain of movement and arithmetic, with a Tile that explodes about every 100 nodes."""
    rng, nodes = random.Random(0), []

    def add(op_type, *inputs, **attributes):
        name = f"/block{len(nodes) // 50}/{op_type}_{len(nodes)}"
        source = nodes[-1].output[0] if nodes else "x"
        nodes.append(helper.make_node(op_type, [source, *inputs], [f"{name}_output"], name, **attributes))

    while len(nodes) < length:
        kind = rng.random()
        if kind < 0.012:
            add("Tile", "repeats")
            add("ReduceMax", axes=[1])
        elif kind < 0.3:
            add("Transpose", perm=[0, 1, 2, 4, 3])
        elif kind < 0.5:
            add("Add", "bias")
        elif kind < 0.6:
            add("Reshape", "flat")
            add("Softmax")
            add("Reshape", "full")
        else:
            add(rng.choice(["Relu", "Tanh", "Neg"]))
    constants = {"repeats": [1, 40, 1, 1, 1], "bias": np.ones(4, np.float32), "flat": [-1, 4], "full": [32, 1, 2, 4, 4]}
    return model_of(nodes, {"x": [32, 1, 2, 4, 4]}, nodes[-1].output[0], constants)


def tile(repeats: list[int]) -> onnx.ModelProto:
    node = helper.make_node("Tile", ["x", "repeats"], ["y"])
    return model_of([node], {"x": [1, 1, 1, 2, 2, 2]}, "y", {"repeats": [*repeats, 1, 1, 1]})


def products(side: int) -> onnx.ModelProto:
    """30 square matrices, all inside the file."""
    names = ["x", *(f"t{index}" for index in range(30))]
    nodes = [helper.make_node("MatMul", [names[index], f"w{index}"], [names[index + 1]]) for index in range(30)]
    model = model_of(nodes, {"x": [1, side]}, names[-1], {})
    for index in range(30):
        model.graph.initializer.add(name=f"w{index}", data_type=1, dims=[side, side], raw_data=bytes(4 * side * side))
    return model


def main(folder: Path) -> None:
    for name in ("vit_base", "swin_t", "rtdetr", "segformer_b0", "llama_gqa", "mobilenet_v2", "affine_warp"):
        with_weights(GRAPHS / f"{name}.onnx", folder / f"{name}.onnx")
    with Engine() as engine:
        engine.convert(folder / "swin_t.onnx", folder / "swin_t.mnn")
    builders = {
        "chain_5000": lambda: chain(5000),
        "chain_50000": lambda: chain(50000),
        "decoder_8": lambda: decoder(8, 256),
        "decoder_80": lambda: decoder(80, 256),
        "decoder_8_wide": lambda: decoder(8, 1024),
        "tile_10": lambda: tile([10, 1, 1]),
        "tile_1e9": lambda: tile([1000, 1000, 1000]),
        "weights_small": lambda: products(64),
        "weights_2gb": lambda: products(4096),
    }
    for name, build in builders.items():
        onnx.save(build(), folder / f"{name}.onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
