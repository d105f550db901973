"""A model's random draws as inputs, so that both runtimes get the same."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from mobilediag.base.phrases import listed
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.proto import RANDOM_OPS, attribute_proto, tensor_proto, value_info
from mobilediag.formats.onnx.writer import save_with_weights
from mobilediag.ir.sizes import Sizes
from mobilediag.ir.source import Node
from mobilediag.operations.prepared import PreparedModel, prepare
from mobilediag.operations.verify.subgraphs import Cutter, Subgraph
from mobilediag.runtime.runs import Feeds

_SHAPED_BY_INPUT = ("RandomNormalLike", "RandomUniformLike")
_FIRST_OPSET_WITH_COMPUTED_BOUNDS = 10
_SPARE_DRAWS, _SMALLEST_POOL = 4, 1 << 14


def without_randomness(prepared: PreparedModel, seed: int, can_change: bool) -> PreparedModel:
    if not (drawing := _drawing(prepared)):
        return prepared
    names = listed([node.name for node in drawing])
    if not can_change:
        raise MobilediagError(
            f"random numbers are drawn at {names}, so no .mnn file, --batch or --pad can be compared", prepared.path
        )
    prepared.notices.append(f"Random numbers are drawn at {names}. Both runtimes get the same draw as an input.")
    results = [node.outputs[0].name for node in drawing]
    drawn = prepared.engine.run_onnx_seeded(prepared.file, prepared.feeds, results, seed).outputs
    if resizing := [node for node in drawing if _can_resize(node, prepared)]:
        prepared = _prepared_anew(prepared, _pooled(prepared, resizing, drawn, seed), seed)
    if drawing := _drawing(prepared):
        cutter = Cutter(prepared, seed)
        cutter.known |= {name: drawn[name] for name in results}
        prepared = _prepared_anew(prepared, cutter.cut([each for each in cutter.cuttable if each not in drawing]), seed)
    return prepared


def _drawing(prepared: PreparedModel) -> list[Node]:
    return [node for node in prepared.source.graph.nodes if node.live and node.op_type in RANDOM_OPS]


def _can_resize(node: Node, prepared: PreparedModel) -> bool:
    is_free = bool(prepared.source.free_axes) or node.outputs[0].shape is None
    return is_free and node.op_type in _SHAPED_BY_INPUT and node.opset >= _FIRST_OPSET_WITH_COMPUTED_BOUNDS


def _prepared_anew(prepared: PreparedModel, changed: Subgraph, seed: int) -> PreparedModel:
    return replace(prepare(prepared.engine, changed.file, Sizes(), changed.feeds, seed), notices=prepared.notices)


def _pooled(prepared: PreparedModel, drawing: list[Node], drawn: Feeds, seed: int) -> Subgraph:
    """Each takes its numbers from the start of a long input. An input of the draw's shape would suit no other run."""
    model, feeds = deepcopy(prepared.source.proto), dict(prepared.feeds)
    steps = {}
    for node in drawing:
        draw = drawn[name := node.outputs[0].name]
        pool = feeds[f"{name} pool"] = np.resize(draw, max(_SPARE_DRAWS * draw.size, _SMALLEST_POOL))
        model.graph.input.append(value_info(f"{name} pool", pool.dtype.name, pool.shape))
        steps[name] = _from_pool(node.proto)
    nodes = [step for node in model.graph.node for step in steps.get(next(iter(node.output), ""), [deepcopy(node)])]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    file = prepared.engine.scratch(".onnx", standing_for=prepared.path)
    save_with_weights(model, prepared.path, file, seed)
    return Subgraph(file, feeds)


def _from_pool(draw: "pb.NodeProto") -> list["pb.NodeProto"]:
    name = draw.output[0]
    pool, start, shape, end, taken = (f"{name} {part}" for part in ("pool", "start", "shape", "end", "taken"))
    zero = attribute_proto("value", tensor_proto(np.zeros(1, np.int64)))
    return [
        pb.NodeProto(op_type="Constant", output=[start], attribute=[zero]),
        pb.NodeProto(op_type="Shape", input=draw.input, output=[shape]),
        pb.NodeProto(op_type="ReduceProd", input=[shape], output=[end]),
        pb.NodeProto(op_type="Slice", input=[pool, start, end], output=[taken]),
        pb.NodeProto(op_type="Reshape", input=[taken, shape], output=[name], name=draw.name),
    ]
