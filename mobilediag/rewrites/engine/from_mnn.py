"""Advice for a .mnn file: the ops around a place are written as ONNX, and the same rewrites are tried on that."""

from collections import defaultdict
from typing import Any

import numpy as np

from mobilediag.analysis import Analysis
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.core import ELEMENT_TYPES, pb
from mobilediag.formats.onnx.model import read_onnx
from mobilediag.formats.onnx.proto import attribute_proto, tensor_proto
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.ops import OpClass, mnn_ops
from mobilediag.ir.slices import slice_bounds
from mobilediag.results import Finding, Place
from mobilediag.rewrites.engine.planner import Planner, Proposal

_ADVICE_ONLY = "only an ONNX model can be rewritten"
_BINARY = {
    "ADD": "Add", "SUB": "Sub", "MUL": "Mul", "REALDIV": "Div", "DIV": "Div", "POW": "Pow", "MAXIMUM": "Max",
    "MINIMUM": "Min",
}  # fmt: skip
_TRANSPOSING = ("transposeA", "transposeB", "adjX", "adjY")
Translated = tuple[str, list[Tensor | list[int]], dict[str, Any]]


def _translated(op: Op) -> Translated | None:
    if not op.inputs or any(tensor.shape is None for tensor in (*op.inputs, *op.outputs)):
        return None
    x, params, result = op.inputs[0], op.params, list(op.outputs[0].shape or ())
    given = op.inputs[1].data.ravel().tolist() if len(op.inputs) > 1 and op.inputs[1].data is not None else []
    if op.type == "Tile":
        return "Tile", [x, [total // max(size, 1) for total, size in zip(result, x.shape or (), strict=False)]], {}
    if op.type == "BroadcastTo":
        return "Expand", [x, result], {}
    if op.type in mnn_ops(OpClass.TRANSPOSE) and (order := params.get("dims") or given):
        return "Transpose", [x], {"perm": [axis % len(order) for axis in order]}
    if op.type in mnn_ops(OpClass.BLOCK_SHUFFLE):
        mode = {"mode": params.get("mode", "DCR")} if op.type == "DepthToSpace" else {}
        return op.type, [x], {"blocksize": params["blockSize"], **mode}
    if op.type == "StridedSlice" and (bounds := slice_bounds(op)):
        ranges = [each.indices for each in bounds]
        ends = [taken.stop if taken.stop >= 0 else -(2**31) for taken in ranges]
        return "Slice", [x, [r.start for r in ranges], ends, [b.axis for b in bounds], [r.step for r in ranges]], {}
    if op.type == "Padding" and given:
        inputs: list[Tensor | list[int]] = [x, given[::2] + given[1::2], *op.inputs[2:]]
        return "Pad", inputs, {"mode": params.get("mode", "CONSTANT").lower()}
    if op.type == "BinaryOp" and params.get("opType", "ADD") in _BINARY:
        return _BINARY[params.get("opType", "ADD")], [*op.inputs], {}
    if op.type in ("MatMul", "BatchMatMul") and not any(params.get(key) for key in _TRANSPOSING):
        return "MatMul", [*op.inputs[:2]], {}
    return ("Where", [*op.inputs], {}) if op.type == "Select" else None


class MnnAdviser:
    """Nothing in a .mnn file is fixable, so only a finding's first place gets advice."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.ops = {op.origin: op for op in analysis.graph.walk()}
        self.producers = {tensor: op for op in self.ops.values() for tensor in op.outputs}
        self.readers: dict[Tensor, list[Op]] = defaultdict(list)
        for op in self.ops.values():
            for tensor in op.inputs:
                self.readers[tensor].append(op)

    def propose(self, place: Place, finding: Finding) -> Proposal:
        op = self.ops.get(place.node)
        if op is None or place is not finding.places[0] or not _translated(op):
            return Proposal(None, _ADVICE_ONLY)
        repeats = [self.producers[tensor] for tensor in op.inputs[:2] if tensor in self.producers]
        before = [other for other in repeats if other.type in ("Tile", "BroadcastTo")]
        after = self.readers[op.outputs[0]] if op.type in ("Tile", "BroadcastTo") else []
        try:
            model = read_onnx(self.analysis.model.path, proto=self._model([*before, op, *after[:8]]))
        except MobilediagError:
            return Proposal(None, _ADVICE_ONLY)
        choice, obstacle = Planner(self.analysis, model, static=True).propose(model.nodes[place.node], finding)
        return Proposal(choice, obstacle or _ADVICE_ONLY)

    def _model(self, near: list[Op]) -> "pb.ModelProto":
        proto = pb.ModelProto(ir_version=8, opset_import=[pb.OperatorSetIdProto(version=17)])
        graph = proto.graph
        ops = {op: translated for op in near if (translated := _translated(op))}
        known = {op.outputs[0] for op in ops}
        for op, (op_type, operands, attrs) in ops.items():
            node = graph.node.add(op_type=op_type, name=op.origin, output=[op.outputs[0].name])
            node.attribute.extend(attribute_proto(*item) for item in attrs.items())
            for index, operand in enumerate(operands):
                if isinstance(operand, list):
                    node.input.append(f"{node.name}/{index}")
                    graph.initializer.append(tensor_proto(np.array(operand, np.int64), node.input[-1]))
                    continue
                node.input.append(operand.name)
                if operand not in known:
                    known.add(operand)
                    declared = graph.input.add(name=operand.name).type.tensor_type
                    declared.elem_type = ELEMENT_TYPES["bool" if (op_type, index) == ("Where", 0) else operand.dtype]
                    declared.shape.SetInParent()
                    declared.shape.dim.extend(pb.TensorShapeProto.Dimension(dim_value=n) for n in operand.shape or ())
            readers = self.readers[op.outputs[0]]
            if not readers or any(reader not in ops for reader in readers):
                graph.output.add(name=op.outputs[0].name)
        return proto
