"""A model of MNN's converter: the graph that a release writes for an ONNX model, with the target's options."""

from dataclasses import field

import numpy as np

from mobilediag.base.records import record
from mobilediag.convert.importer import import_model
from mobilediag.convert.net import SHAPE, ConverterFault, Net, NetOp, Params
from mobilediag.convert.passes import optimise
from mobilediag.convert.traits import ConverterTraits, converter_traits
from mobilediag.ir.graph import Graph, Op
from mobilediag.ir.ops import HALF_WEIGHTS, QUANTISED_WEIGHTS, WEIGHTED
from mobilediag.ir.source import SourceModel

__all__ = ["ConvertedGraph", "ConverterTraits", "convert", "converter_traits"]

# Lowering reads the contents of these ops' inputs after the first.
_NEED_CONSTANT_OPERANDS = frozenset(
    {"StridedSlice", "Padding", "Tile", "BroadcastTo", "Reduction", "Slice", "Squeeze", "Unsqueeze", "CumSum"}
    | {"TopKV2", "Interp", "OneHot", "ReverseSequence"}
)
_MAX_OPERAND_SIZE = 1 << 16  # elements
_UNFUSED = "MNN's converter takes it only when its result is cast and scaled"
_INT32 = np.iinfo(np.int32)


@record(slots=True, eq=False)
class ConvertedGraph(Graph):
    """What the converter would write, with the mistakes that it would make."""

    faults: list[ConverterFault] = field(default_factory=list)  # those in bodies too


def convert(model: SourceModel, traits: ConverterTraits) -> ConvertedGraph:
    return _graph(import_model(model, traits))


def _graph(net: Net) -> ConvertedGraph:
    ops = [_finished(op, net.traits) for op in optimise(net) if op.type != SHAPE or op.nodes]
    inner = [fault for op in ops for body in op.bodies if isinstance(body, ConvertedGraph) for fault in body.faults]
    omitted, faults = net.omitted_constants, [*net.faults.values(), *inner]
    return ConvertedGraph([*net.inputs], [*net.outputs, *net.dangling], ops, omitted_constants=omitted, faults=faults)


def _finished(op: NetOp, traits: ConverterTraits) -> Op:
    if op.type in _NEED_CONSTANT_OPERANDS:
        for tensor in op.inputs[1:]:
            data = tensor.contents() if tensor.data is None and tensor.size <= _MAX_OPERAND_SIZE else None
            if data is not None:
                tensor.data = np.clip(data, _INT32.min, _INT32.max).astype(np.int32) if data.dtype == np.int64 else data
    bodies = [_graph(body) for body in op.bodies]
    unknown = op.unknown or (_UNFUSED if op.type == "MatMulInteger" else "")
    return Op(op.type, op.name, list(op.inputs), list(op.outputs), _packed(op, traits), op.nodes, bodies, unknown)


def _packed(op: NetOp, traits: ConverterTraits) -> Params:
    """The op's parameters once --fp16 or --weightQuantBits has packed the weights that it holds."""
    if op.type not in WEIGHTED or len(op.inputs) > 1 or "quanParameter" in op.params or traits.weight_bits == 32:
        return op.params
    bits = traits.weight_bits
    packing = {"type": HALF_WEIGHTS} if bits == 16 else {"type": QUANTISED_WEIGHTS, "aMaxOrBits": bits}
    return {**op.params, "quanParameter": packing}
