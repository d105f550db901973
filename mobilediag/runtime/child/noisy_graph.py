"""A copy of an ONNX graph that rounds differently on each run, as another runtime might.

It takes one more input, `MNN_FORMS`: 1 to compute GELU and Sigmoid by MNN's formulas, 0 by onnxruntime's.
"""

from collections.abc import Mapping
from copy import deepcopy
from itertools import count
from math import pi, sqrt

import numpy as np

from mobilediag.formats.onnx.core import DTYPES, pb
from mobilediag.formats.onnx.proto import tensor_proto, value_info
from mobilediag.ir.ops import OpClass, onnx_ops

MNN_FORMS = "mobilediag/mnn_forms"

# Relative errors, as shares of the tolerance: of each result, and of a float just before it is rounded or compared.
_RESULT_NOISE, _STEP_NOISE, _ROUGH_STEP_NOISE = 1e-3, 1e-2, 0.5
_HALF_NOISE = 2**-10
_LAST_BIT = 2**-23
_GELU_CUBIC = 0.044715
_TANH_ERROR, _TANH_WORST_AT = 2e-4, 3.75  # the tanh in MNN's GELU is itself off by 1e-4 there, as measured on 3.6.1
_TYPE_NUMBERS = {name: number for number, name in DTYPES.items()}

# Ops whose results are the same on any runtime, given the same inputs.
_EXACT = (
    onnx_ops(OpClass.RESHAPE, OpClass.CAST, OpClass.TRANSPOSE, OpClass.BLOCK_SHUFFLE, OpClass.REPEAT, OpClass.PAD)
    | onnx_ops(OpClass.SLICE, OpClass.SPLIT, OpClass.CONCAT, OpClass.GATHER, OpClass.GATHER_ELEMENTS, OpClass.SELECT)
    | {"ScatterND", "ScatterElements", "Trilu", "Compress", "Dropout", "OneHot", "Range", "ConstantOfShape", "If"}
    | {"Relu", "Clip", "Abs", "Neg", "Min", "Max", "MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin", "TopK"}
    | {"Floor", "Ceil", "Round", "Sign"}
)
_PICKS = frozenset({"ArgMax", "ArgMin", "TopK", "Hardmax"})
# Ops whose results jump when a float input moves by a hair, with how many of their inputs that holds for.
_DISCONTINUOUS = (
    dict.fromkeys(("Cast", "Floor", "Ceil", "Round", "Sign", "QuantizeLinear", "DynamicQuantizeLinear"), 1)
    | dict.fromkeys((*_PICKS, "Greater", "GreaterOrEqual", "Less", "LessOrEqual"), 1)
    | {"ThresholdedRelu": 1, "Mod": 1, "NonMaxSuppression": 2}
)
# Computed as a difference from 1, so a tiny result is only as exact as 1 is.
_THROUGH_ONE = frozenset({"Tanh", "Softplus", "Elu", "Selu", "Celu", "LogSoftmax", "Log", "Sinh", "Asinh", "Atanh"})
_CONVOLUTIONS = frozenset({"Conv", "ConvTranspose"})
_WEIGHTED = _CONVOLUTIONS | {"MatMul", "Gemm"}


def add_noise(model: "pb.ModelProto", floats: Mapping[str, str], tolerance: float, rough: bool) -> bool:
    """Changes `model`. `floats` has the type of each float tensor that depends on the inputs. True if it has steps."""
    noise = _Noise(floats, tolerance, rough)
    noise.rewrite(model.graph)
    model.graph.input.append(value_info(MNN_FORMS, "float32", ()))
    return noise.has_steps


class _Noise:
    def __init__(self, floats: Mapping[str, str], tolerance: float, rough: bool) -> None:
        self.floats, self.tolerance, self.rough = floats, tolerance, rough
        self.inexact: set[str] = set()
        self.has_steps = False
        self.nodes: list[pb.NodeProto] = []
        self.serials = count()

    def rewrite(self, graph: "pb.GraphProto") -> None:
        outer, self.nodes = self.nodes, []
        for node in map(deepcopy, graph.node):
            bodies = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
            for body in bodies:
                self.rewrite(body)
            rounds = node.op_type not in _EXACT and any(name in self.floats for name in node.output)
            if rounds or bodies or not self.inexact.isdisjoint(node.input):
                self.inexact.update(filter(None, node.output))
            self._disturb_inputs(node, rounds)
            self.nodes.append(node)
            for index, name in enumerate(node.output):
                if rounds and name in self.floats:
                    node.output[index] = self._name()
                    self._as_type(self._result(node, node.output[index], self.floats[name]), self.floats[name])
                    self.nodes[-1].output[0] = name
        del graph.node[:]
        graph.node.extend(self.nodes)
        self.nodes = outer

    def _disturb_inputs(self, node: "pb.NodeProto", rounds: bool) -> None:
        keeps_float = node.op_type == "Cast" and node.output[0] in self.floats
        for index, name in enumerate(node.input):
            if name not in self.floats:
                if name and self.rough and rounds and node.op_type in _WEIGHTED:  # no pool averages this error away
                    dtype = self.floats[node.output[0]]
                    node.input[index] = self._as_type(self._shaken(self._as_type(name), dtype), dtype)
            elif name in self.inexact and index < _DISCONTINUOUS.get(node.op_type, 0) and not keeps_float:
                self.has_steps = True
                # Another pick may be any distance away, so it gets no more room than rounding needs.
                share = _ROUGH_STEP_NOISE if self.rough else _RESULT_NOISE if node.op_type in _PICKS else _STEP_NOISE
                nudged = self._nudged(self._as_type(name), self.tolerance * share)
                node.input[index] = self._as_type(nudged, self.floats[name])
            elif name not in self.inexact and rounds and not index:  # its terms may cancel in a sum
                shaken = self._shaken(self._as_type(name), self.floats[name])
                node.input[index] = self._as_type(shaken, self.floats[name])

    def _result(self, node: "pb.NodeProto", name: str, dtype: str) -> str:
        value = self._as_type(name)
        if node.op_type in ("Erf", "Gelu", "Sigmoid"):
            other = self._mnn_form(node.op_type, self._as_type(node.input[0]))
            value = self._op(
                "Add", self._op("Mul", other, MNN_FORMS), self._op("Mul", value, self._op("Sub", 1, MNN_FORMS))
            )
        if node.op_type in _THROUGH_ONE:
            value = self._op("Add", value, self._random(value, _LAST_BIT))
        elif node.op_type in _CONVOLUTIONS:  # Winograd's method spreads a value's rounding over its neighbours
            largest = self._op("GlobalMaxPool", self._op("Abs", value))
            value = self._op(
                "Add", value, self._op("Mul", largest, self._random(value, self.tolerance * _RESULT_NOISE))
            )
        return self._shaken(value, dtype)

    def _mnn_form(self, op_type: str, x: str) -> str:
        """MNN's converter turns GELU into its tanh approximation. onnxruntime's Sigmoid is rough below 1e-5."""
        if op_type == "Sigmoid":
            return self._op("Reciprocal", self._op("Add", self._op("Exp", self._op("Neg", x)), 1))
        whole = self._op("Mul", x, sqrt(2)) if op_type == "Erf" else x
        cubic = self._op("Mul", self._op("Mul", whole, whole), _GELU_CUBIC)
        erf = self._op("Tanh", self._op("Mul", self._op("Mul", whole, sqrt(2 / pi)), self._op("Add", cubic, 1)))
        distance = self._op("Abs", self._op("Sub", self._op("Abs", whole), _TANH_WORST_AT))
        rough = self._op("Mul", self._op("Exp", self._op("Mul", distance, -3)), self._random(erf, _TANH_ERROR))
        erf = self._op("Add", self._op("Add", erf, rough), self._random(erf, _LAST_BIT))
        return erf if op_type == "Erf" else self._op("Mul", self._op("Mul", x, 0.5), self._op("Add", erf, 1))

    def _shaken(self, value: str, dtype: str) -> str:
        size = max(self.tolerance * _RESULT_NOISE, _HALF_NOISE if dtype == "float16" else _LAST_BIT)
        return self._op("Mul", value, self._op("Add", self._random(value, size), 1))

    def _nudged(self, value: str, size: float) -> str:
        """By a share of itself and of a typical value, so that a threshold at 0 is met too. An exact 0 stays."""
        magnitude = self._op("Abs", value)
        logarithms = self._op("Log", self._op("Min", self._op("Max", magnitude, 1e-12), 1e12))
        typical = self._op("Exp", self._op("ReduceMean", logarithms))
        reach = self._op("Min", self._op("Max", magnitude, typical), self._op("Mul", magnitude, 1e6), 1e30)
        return self._op("Add", value, self._op("Mul", reach, self._random(value, size)))

    def _random(self, like: str, size: float) -> str:
        drawn = self._op("RandomUniformLike", like)
        for name, value in {"low": -size, "high": size, "seed": next(self.serials)}.items():
            self.nodes[-1].attribute.add(name=name, f=value, type=pb.AttributeProto.FLOAT)
        return drawn

    def _as_type(self, value: str, dtype: str = "float32") -> str:
        cast = self._op("Cast", value)
        self.nodes[-1].attribute.add(name="to", i=_TYPE_NUMBERS[dtype], type=pb.AttributeProto.INT)
        return cast

    def _op(self, op_type: str, *operands: str | float) -> str:
        inputs = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        self.nodes.append(pb.NodeProto(op_type=op_type, input=inputs, output=[self._name()]))
        return self.nodes[-1].output[0]

    def _constant(self, value: float) -> str:
        name = self._op("Constant")
        tensor = tensor_proto(np.array(value, np.float32))
        self.nodes[-1].attribute.add(name="value", t=tensor, type=pb.AttributeProto.TENSOR)
        return name

    def _name(self) -> str:
        return f"mobilediag/{next(self.serials)}"
