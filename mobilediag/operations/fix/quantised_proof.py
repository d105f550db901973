"""The proof for a dequantised model. It no longer rounds, and one flipped rounding grows through a deep model."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from math import prod

from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.proto import all_graphs
from mobilediag.ir.source import SourceModel, Value
from mobilediag.operations.fix.difference import HALF_TOLERANCE
from mobilediag.operations.fix.noisy_proof import Nodes, NoisyProof
from mobilediag.rewrites.dequantise import REWRITE
from mobilediag.rewrites.engine.draft import Draft
from mobilediag.rewrites.engine.repair import Applied
from mobilediag.rewrites.parts.quantisation import quantiser_of

_DYNAMIC = frozenset({"DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM"})
_TOLERANCE = 1e-4
_ROUNDS_INSIDE = 0.05  # for a fused op, whose rounded activations can't be read
_STEPS = 2  # onnxruntime's integer kernels look values up in tables


class QuantisedProof(NoisyProof):
    """False if nothing was dequantised."""

    def __init__(self, model: SourceModel, applied: Sequence[Applied]) -> None:
        super().__init__(model, [item.choice.draft for item in applied if item.choice.rewrite == REWRITE.name])
        # An op that rounds inside, or integers that come from the model's inputs.
        if any(d.ops[-1].op_type == "QuantizeLinear" or d.node.attrs.get("accuracy_level", 0) > 1 for d in self.drafts):
            self.least_noise = _ROUNDS_INSIDE

    def __bool__(self) -> bool:
        return bool(self.drafts)

    def dithered(self, seeds: Iterator[float]) -> "pb.ModelProto":
        """It moves each activation by up to half a step before it quantises it."""
        proto, nodes = deepcopy(self.model.proto), Nodes()
        uniform = {
            node.outputs[0].name
            for node in self.model.graph.walk()
            if node.op_type == "QuantizeLinear" and not node.outputs[0].constant
            if (scale := node.input(1)) and prod(scale.shape or ()) == 1
        }
        for graph in list(all_graphs(proto.graph)):
            place = 0
            for node in list(graph.node):
                nodes.clear()
                if node.op_type in _DYNAMIC or uniform.intersection(node.output):
                    x = node.input[0]
                    dynamic = node.op_type in _DYNAMIC
                    step = nodes.add("DynamicQuantizeLinear", x, results=3)[1] if dynamic else node.input[1]
                    noise = nodes.add("RandomUniformLike", x, low=-0.5, high=0.5, seed=next(seeds))
                    node.input[0] = nodes.add("Add", x, *nodes.add("Mul", *noise, step))[0]
                for offset, added in enumerate(nodes):
                    graph.node.insert(place + offset, added)
                place += len(nodes) + 1
        return proto

    def substitutes(self, draft: Draft, nodes: Nodes) -> dict[Value, str]:
        """For each activation whose rounding the draft drops, a tensor with the rounded values."""
        if any(op.op_type == "Ceil" for op in draft.ops):  # it spells the rounding out
            return {}
        found: dict[Value, str] = {}
        operands = (value for node in draft.covers for value in node.inputs if value)
        for quantiser, _ in filter(None, map(quantiser_of, operands)):
            if (x := quantiser.input(0)) and x not in found:
                grid = quantiser.proto.output[1:] or quantiser.proto.input[1:]
                attrs = {name: value for name, value in quantiser.attrs.items() if name in ("axis", "block_size")}
                found[x] = nodes.add("DequantizeLinear", quantiser.outputs[0].name, *grid, **attrs)[0]
                nodes[-1].domain = quantiser.domain
        return found

    def tolerance(self, draft: Draft, value: Value, largest: float) -> float:
        node = draft.node
        if draft.ops[-1].op_type == "QuantizeLinear" or value.dtype in ("int8", "uint8"):
            return _STEPS / largest
        if node.domain and (node.op_type in _DYNAMIC or node.attrs.get("accuracy_level", 0) > 1):
            return _ROUNDS_INSIDE
        return HALF_TOLERANCE if value.dtype == "float16" else _TOLERANCE
