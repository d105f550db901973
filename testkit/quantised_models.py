"""Small models as each mode of onnxruntime's quantiser writes them."""

import numpy as np
import onnx
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from testkit.rewrite_cases import built

NETWORKS = {
    "cnn": (
        "float[n,3,12,12] x",
        """c = Conv <kernel_shape = [3,3], pads = [1,1,1,1]> (x, w[8,3,3,3], w[8]) r = Relu (c)
        p = MaxPool <kernel_shape = [2,2], strides = [2,2]> (r) d = Conv <kernel_shape = [1,1]> (p, w[8,8,1,1])
        s = Sigmoid (d) m = Mul (s, d) e = Add (m, p) l = LeakyRelu <alpha = 0.1> (e) j = Concat <axis = 1> (l, p)
        v = AveragePool <kernel_shape = [2,2]> (j) g = GlobalAveragePool (v) f = Reshape (g, [-1,16])
        y = Gemm <transB = 1> (f, w[24,16], w[24])""",
    ),
    "text": (
        "int64[n,6] x",
        """e = Gather (w[10,32], x) q = MatMul (e, w[32,32]) k = Transpose <perm = [0,2,1]> (e) s = MatMul (q, k)
        p = Softmax <axis = -1> (s) o = MatMul (p, e) b = Add (o, w[32]) y = MatMul (b, w[32,20])""",
    ),
    "fused": (
        "int32[n,6] x",
        """m = Equal (x, x) mask = Cast <to = 6> (m) s = Sub (x, x)
        e, lengths = com.microsoft.EmbedLayerNormalization (x, s, w[10,32], w[8,32], w[2,32], w[32], w[32], mask)
        y = com.microsoft.Attention <num_heads = 2> (e, w[32,96], w[96], lengths)""",
    ),
    "lstm": ("float[5,n,8] x", "y = LSTM <hidden_size = 16> (x, w[1,64,8], w[1,64,16])"),
}
_SIGNED = {"activation_type": QuantType.QInt8, "weight_type": QuantType.QInt8}
_UNSIGNED = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}
_MIXED = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QInt8, "per_channel": True}
_UNTYPED_ARE_FLOATS = {"DefaultTensorType": onnx.TensorProto.FLOAT}  # ONNX infers no type past a fused op
MODES = {
    "dynamic": {"weight_type": QuantType.QUInt8},
    "dynamic-channels": {"weight_type": QuantType.QInt8, "per_channel": True},
    "qdq": {"quant_format": QuantFormat.QDQ, **_SIGNED},
    "qdq-channels": {"quant_format": QuantFormat.QDQ, **_MIXED},
    "qdq-int4": {"quant_format": QuantFormat.QDQ, **_MIXED, "weight_type": QuantType.QInt4},
    "qdq-int16": {"quant_format": QuantFormat.QDQ, **_MIXED, "activation_type": QuantType.QUInt16},
    "operators": {"quant_format": QuantFormat.QOperator, **_UNSIGNED},
    "operators-channels": {"quant_format": QuantFormat.QOperator, **_MIXED},
}


def feeds(network, n, seed=0):
    rng = np.random.default_rng(seed)
    if network in ("text", "fused"):
        return {"x": rng.integers(0, 10, (n, 6)).astype(np.int64 if network == "text" else np.int32)}
    return {"x": rng.standard_normal((5, n, 8) if network == "lstm" else (n, 3, 12, 12), np.float32)}


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, network):
        self.batches = (feeds(network, 4, seed) for seed in range(3))

    def get_next(self):
        return next(self.batches, None)


def float_model(network, opset=17):
    model, rng = built(*NETWORKS[network], opset), np.random.default_rng(0)
    for stored in (each for each in model.graph.initializer if each.data_type == onnx.TensorProto.FLOAT):
        weights = rng.standard_normal(tuple(stored.dims), np.float32) / 4
        stored.CopyFrom(onnx.numpy_helper.from_array(weights, stored.name))
    return onnx.shape_inference.infer_shapes(model)


def quantise(network, mode, path):
    onnx.save(float_model(network, 21 if mode in ("qdq-int4", "qdq-int16") else 17), path)
    if "quant_format" in MODES[mode]:
        quantization.quantize_static(path, path, _Calibration(network), **MODES[mode])
    else:
        quantization.quantize_dynamic(path, path, extra_options=_UNTYPED_ARE_FLOATS, **MODES[mode])
    return path
