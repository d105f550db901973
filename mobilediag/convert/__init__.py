"""A model of MNN's converter: the graph that a release writes for an ONNX model, with default options."""

from dataclasses import dataclass, field

import numpy as np

from mobilediag.convert.importer import import_model
from mobilediag.convert.net import SHAPE, ConverterFault, Net, Step
from mobilediag.convert.passes import optimise
from mobilediag.convert.traits import ConverterTraits, converter_traits
from mobilediag.ir.graph import Graph, Op
from mobilediag.ir.source import SourceModel

__all__ = ["ConvertedGraph", "ConverterTraits", "convert", "converter_traits"]

# Lowering reads the contents of these ops' inputs after the first.
_STEERED_BY_CONSTANTS = frozenset(
    {"StridedSlice", "Padding", "Tile", "BroadcastTo", "Reduction", "Slice", "Squeeze", "Unsqueeze", "CumSum"}
    | {"TopKV2", "Interp", "OneHot", "ReverseSequence"}
)
_MAX_STEERING = 1 << 16  # elements
_UNFUSED = "MNN's converter takes it only when its result is cast and scaled"
_INT32 = np.iinfo(np.int32)


@dataclass(slots=True, eq=False)
class ConvertedGraph(Graph):
    faults: list[ConverterFault] = field(default_factory=list)  # those in bodies too


def convert(model: SourceModel, traits: ConverterTraits) -> ConvertedGraph:
    return _graph(import_model(model, traits))


def _graph(net: Net) -> ConvertedGraph:
    ops = [_finished(step) for step in optimise(net) if step.type != SHAPE or step.nodes]
    inner = [fault for op in ops for body in op.bodies if isinstance(body, ConvertedGraph) for fault in body.faults]
    return ConvertedGraph(list(net.inputs), [*net.outputs, *net.loose_ends], ops, faults=[*net.faults.values(), *inner])


def _finished(step: Step) -> Op:
    if step.type in _STEERED_BY_CONSTANTS:
        for wire in step.inputs[1:]:
            data = wire.contents() if wire.data is None and wire.size <= _MAX_STEERING else None
            if data is not None:
                wire.data = np.clip(data, _INT32.min, _INT32.max).astype(np.int32) if data.dtype == np.int64 else data
    bodies = [_graph(body) for body in step.bodies]
    unknown = step.unknown or (_UNFUSED if step.type == "MatMulInteger" else "")
    return Op(step.type, step.name, list(step.inputs), list(step.outputs), step.params, step.nodes, bodies, unknown)
