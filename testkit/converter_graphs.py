"""Small graphs, one for each op and pattern that the converter treats specially."""

import re

import numpy as np
import onnx

from testkit.support import parse

IMAGE = "float[1,8,6,6] x"
TOKENS = "float[2,5,8] x"
CONV = "c = Conv <kernel_shape=[3,3], pads=[1,1,1,1]> (x, W8x8x3x3)\n"
CENTRED = """m = ReduceMean <axes=[-1]> (x) d = Sub (x, m) p = Pow (d, F2) v = ReduceMean <axes=[-1]> (p)
e = Add (v, F0_001) s = Sqrt (e) n = Div (d, s)\n"""
RMS = "p = Pow (x, F2) v = ReduceMean <axes=[-1]> (p) e = Add (v, F0_001) s = Sqrt (e)\n"
ERF = "a = Div (x, F1_4142135) e = Erf (a) p = Add (e, F1)\n"
DYNAMIC = """q, s, z = DynamicQuantizeLinear (x) f = Constant <value = int8[8,2] {1,2,3,4,5,6,7,8,1,2,3,4,5,6,7,8}> ()
n = Constant <value = int8 {0}> () i = MatMulInteger (q, f, z, n) k = Mul (s, F0_5) t = Cast <to=1> (i)\n"""

# Constants are named after their contents: W2x3 is a weight of that shape, F0_5 the float 0.5, S2 the integer 2,
# and I1_m1 the integers [1, -1]. Each entry is the inputs, the nodes, and the opset if it is not 17.
GRAPHS = {
    "identity": (IMAGE, "a = Identity (x) b = Relu (a) y = Identity (b)"),
    "copy": (IMAGE, "y = Identity (x)"),
    "dropout": (IMAGE, CONV + "d = Dropout (c) y = Relu (d)"),
    "duplicates": (IMAGE, "a = Tile (x, I1_1_2_1) b = Tile (x, I1_1_2_1) y = Concat <axis=1> (a, b)"),
    "equal-transposes": (IMAGE, "a = Transpose <perm=[0,2,3,1]> (x) b = Transpose <perm=[0,2,3,1]> (x) y = Add (a, b)"),
    "needless-cast": (IMAGE, "a = Transpose <perm=[0,2,3,1]> (x) b = Cast <to=1> (a) y = Exp (b)"),
    "cast-of-unknown-type": (IMAGE, "a = Exp (x) b = Cast <to=1> (a) y = Neg (b)"),
    "cast-of-comparison": (IMAGE, "a = Less (x, F1) b = Cast <to=7> (a) y = Add (b, S2)"),
    "neutral": (IMAGE, "a = Mul (x, F1) b = Add (F0, a) y = Exp (b)"),
    "sum-of-three": (IMAGE, "a = Exp (x) b = Neg (x) y = Sum (a, b, x)"),
    "not": (IMAGE, "a = Less (x, F1) b = Not (a) y = Where (b, x, F0)"),
    "activations": (IMAGE, "a = Softplus (x) b = Softsign (a) c = Celu (b) d = Shrink (c) y = ThresholdedRelu (d)"),
    "hard-sigmoid": (IMAGE, CONV + "h = HardSigmoid (c) y = Mul (c, h)"),
    "hard-swish": (IMAGE, "a = Add (x, F3) b = Clip (a, F0, F6) c = Mul (x, b) y = Div (c, F6)"),
    "silu": (IMAGE, CONV + "s = Sigmoid (c) y = Mul (c, s)"),
    "gelu": (TOKENS, ERF + "m = Mul (x, p) y = Mul (m, F0_5)"),
    "gelu-halved-early": (TOKENS, ERF + "m = Mul (F0_5, p) y = Mul (x, m)"),
    "tanh-gelu": (
        TOKENS,
        """p = Pow (x, F3) a = Mul (p, F0_04) b = Add (x, a) c = Mul (b, F0_8) t = Tanh (c) d = Add (t, F1)
        e = Mul (d, F0_5) y = Mul (x, e)""",
    ),
    "prelu": (IMAGE, CONV + "y = PRelu (c, W8x1x1)"),
    "prelu-4d": (IMAGE, CONV + "y = PRelu (c, W1x8x1x1)"),
    "prelu-single": (IMAGE, CONV + "y = PRelu (c, W1)"),
    "add-relu": (IMAGE, CONV + "a = Add (c, x) y = Relu (a)"),
    "reduce-l2": (TOKENS, "n = ReduceL2 <axes=[2], keepdims=1> (x) y = Div (x, n)"),
    "log-sum-exp": (TOKENS, "y = ReduceLogSumExp <axes=[1], keepdims=0> (x)"),
    "layer-norm": (TOKENS, "y = LayerNormalization <axis=-1> (x, W8, W8)"),
    "layer-norm-positive-axis": (TOKENS, "y = LayerNormalization <axis=2> (x, W8, W8)"),
    "layer-norm-by-hand": (TOKENS, CENTRED + "g = Mul (n, W8) y = Add (g, W8)"),
    "layer-norm-gamma-first": (TOKENS, CENTRED + "g = Mul (W8, n) y = Add (g, W8)"),
    "rms-norm": (TOKENS, RMS + "r = Div (F1, s) n = Mul (x, r) y = Mul (W8, n)"),
    "rms-norm-reciprocal": (TOKENS, RMS + "r = Reciprocal (s) n = Mul (x, r) y = Mul (W8, n)"),
    "keras-norm": (
        TOKENS,
        """m = ReduceMean <axes=[2]> (x) d = Sub (x, m) q = Mul (d, d) v = ReduceMean <axes=[2]> (q)
        e = Add (v, F0_001) s = Sqrt (e) r = Reciprocal (s) k = Mul (r, W8) a = Mul (x, k) b = Mul (m, k)
        c = Sub (W8, b) y = Add (a, c)""",
    ),
    "instance-norm": (IMAGE, CONV + "n = InstanceNormalization (c, W8, W8) y = Relu (n)"),
    "other-norms": (IMAGE, "a = MeanVarianceNormalization <axes=[0,2,3]> (x) y = LpNormalization <axis=1> (a)"),
    "softmax": (IMAGE, CONV + "y = Softmax <axis=1> (c)"),
    "old-softmax": (IMAGE, "y = Softmax <axis=2> (x)", 11),
    "log-softmax": (TOKENS, "y = LogSoftmax <axis=1> (x)"),
    "conv-norm-relu": (IMAGE, CONV + "b = BatchNormalization (c, W8, W8, W8, W8) y = Clip (b, F0, F6)"),
    "conv-bias": (IMAGE, CONV + "b = Add (c, W1x8x1x1) y = Relu (b)"),
    "conv-constant-first": (IMAGE, CONV + "m = Mul (W1x8x1x1, c) y = Conv <kernel_shape=[1,1]> (m, W4x8x1x1)"),
    "conv-measured": (IMAGE, CONV + "r = Relu (c) s = Shape (c) y = Reshape (r, s)"),
    "folded-outer": (IMAGE, CONV + 'e = Einsum <equation="i,j->ij"> (W6, W6) y = Add (c, e)'),
    "folded-empty": (
        IMAGE,
        CONV + "e = Slice (I6_6, I0, I0) s = Concat <axis=0> (e, Im1) r = Reshape (W2x3, s) y = Add (c, r)",
    ),
    "folded-split": (IMAGE, CONV + "a, b = Split <axis=0> (W12, I6_6) s = Add (a, b) y = Add (c, s)"),
    "pad-conv": (IMAGE, "p = Pad (x, I0_0_1_2_0_0_1_0) y = Conv <kernel_shape=[3,3]> (p, W4x8x3x3)"),
    "mirror-pad-conv": (
        IMAGE,
        'p = Pad <mode="reflect"> (x, I0_0_1_1_0_0_1_1) y = Conv <kernel_shape=[3,3]> (p, W4x8x3x3)',
    ),
    "old-pad-slice": (IMAGE, "p = Pad <pads=[0,0,1,1,0,0,1,1]> (x) y = Slice <starts=[1], ends=[4], axes=[2]> (p)", 9),
    "depthwise": (IMAGE, "y = Conv <kernel_shape=[3,3], group=8> (x, W8x1x3x3)"),
    "groups": (IMAGE, "c = Conv <kernel_shape=[3,3], group=2> (x, W6x4x3x3) y = Relu (c)"),
    "small-groups": (IMAGE, "c = Conv <kernel_shape=[3,3], group=4> (x, W12x2x3x3) y = Relu (c)"),
    "depth-multiplier": (IMAGE, "y = Conv <kernel_shape=[3,3], group=8> (x, W16x1x3x3)"),
    "runtime-weights": (IMAGE + ", float[4,8,3,3] w", "y = Conv <kernel_shape=[3,3]> (x, w)"),
    "runtime-groups": (IMAGE + ", float[4,4,3,3] w", "y = Conv <kernel_shape=[3,3], group=2> (x, w)"),
    "conv-1d": (
        TOKENS,
        "c = Conv <kernel_shape=[3]> (x, W4x5x3) r = Relu (c) d = Conv <kernel_shape=[1]> (r, W4x4x1) y = Mul (d, d)",
    ),
    "conv-1d-open": (
        "float[2,5,n] x",
        "c = Conv <kernel_shape=[1]> (x, W4x5x1) r = Relu (c) y = Conv <kernel_shape=[1]> (r, W4x4x1)",
    ),
    "deconv": (IMAGE, "c = ConvTranspose <kernel_shape=[2,2], strides=[2,2]> (x, W8x4x2x2) y = Relu (c)"),
    "deconv-groups": (IMAGE, "y = ConvTranspose <kernel_shape=[2,2], group=2> (x, W8x3x2x2)"),
    "deconv-depthwise": (IMAGE, "c = ConvTranspose <kernel_shape=[2,2], group=8> (x, W8x1x2x2) y = Relu (c)"),
    "conv-3d": (
        "float[2,3,5,6,6] x",
        "c = Conv <kernel_shape=[3,3,3], pads=[1,1,1,1,1,1]> (x, W4x3x3x3x3) r = Relu (c) y = Exp (r)",
    ),
    "conv-3d-flat": ("float[1,3,5,6,6] x", "y = Conv <kernel_shape=[1,3,3], strides=[2,1,1]> (x, W4x3x1x3x3)"),
    "deconv-3d": ("float[1,3,4,5,5] x", "y = ConvTranspose <kernel_shape=[2,2,2], strides=[2,2,2]> (x, W3x4x2x2x2)"),
    "pools": (IMAGE, "a = MaxPool <kernel_shape=[2,2], strides=[2,2]> (x) g = GlobalAveragePool (a) y = Flatten (g)"),
    "pool-1d": (TOKENS, "y = AveragePool <kernel_shape=[2], strides=[2]> (x)"),
    "pool-3d": ("float[1,3,4,6,6] x", "y = MaxPool <kernel_shape=[2,2,2], strides=[2,2,2]> (x)"),
    "lp-pool": (IMAGE, "y = LpPool <kernel_shape=[2,2], strides=[2,2]> (x)"),
    "resize": (IMAGE, 'r = Resize <mode="linear"> (x, , , I1_8_12_12) y = Concat <axis=1> (r, r)'),
    "grid-sample": (IMAGE + ", float[1,4,4,2] g", "y = GridSample (x, g)"),
    "lrn": (IMAGE, "y = LRN <size=3> (x)"),
    "split-packed": (IMAGE, CONV + "a, b = Split <axis=1> (c, I4_4) y = Mul (a, b)"),
    "old-split-packed": (IMAGE, CONV + "a, b = Split <axis=1, split=[4,4]> (c) y = Mul (a, b)", 11),
    "linear": (TOKENS, "m = MatMul (x, W8x6) a = Add (W6, m) r = Relu (a) y = MatMul (r, W6x3)"),
    "linear-gelu": ("float[2,5,4] w", "x = MatMul (w, W4x8)\n" + ERF + "m = Mul (x, p) y = Mul (m, F0_5)"),
    "query-key": (
        TOKENS,
        "q = MatMul (x, W8x4) k = MatMul (x, W8x4) t = Transpose <perm=[0,2,1]> (k) y = MatMul (q, t)",
    ),
    "matmul-vector": ("float[5,8] x", "y = MatMul (x, W8)"),
    "vector-matmul": ("float[8] x", "y = MatMul (x, W8x3)"),
    "batched-weight": (TOKENS, "y = MatMul (x, W2x8x3)"),
    "gemm": ("float[4,8] x", "y = Gemm <transB=1> (x, W6x8, W6)"),
    "gemm-scaled": ("float[8,4] x", "y = Gemm <transA=1, alpha=2.0> (x, W8x6, W6)"),
    "gemm-runtime": ("float[4,8] x, float[8,6] w", "y = Gemm <transB=0> (x, w, W6)"),
    "einsum-sum": (IMAGE, 'y = Einsum <equation="nchw->wc"> (x)'),
    "einsum-batch": (TOKENS + ", float[2,3,8] w", 'y = Einsum <equation="bid,bjd->bij"> (x, w)'),
    "einsum-heads": (IMAGE + ", float[1,8,5,6] w", 'y = Einsum <equation="bhid,bhjd->bhij"> (x, w)'),
    "einsum-columns": ("float[2,3,4,5] x, float[4,6,5] w", 'y = Einsum <equation="bhwc,wkc->bhwk"> (x, w)'),
    "conv-1d-output": (TOKENS, "y = Conv <kernel_shape=[3]> (x, W4x5x3)"),
    "conv-1d-relu-output": (TOKENS, "c = Conv <kernel_shape=[3]> (x, W4x5x3) y = Relu (c)"),
    "conv-1d-residual": (TOKENS, "c = Conv <kernel_shape=[3]> (x, W4x5x3) r = Relu (c) y = Add (r, c)"),
    "einsum-outer": ("float[3,4] x, float[5] w", 'y = Einsum <equation="ij,k->kij"> (x, w)'),
    "einsum-general": ("float[2,3,4,5] x, float[2,3,6,7] w", 'y = Einsum <equation="bcij,bckl->bikjl"> (x, w)'),
    "einsum-weight": (TOKENS, 'y = Einsum <equation="bid,dk->bik"> (x, W8x3)'),
    "gather-last": (TOKENS, "y = Gather <axis=-1> (x, Im1)"),
    "embedding": ("int64[2,5] x", "y = Gather (W10x8, x)"),
    "gather-elements": (TOKENS + ", int64[2,5,3] i", "y = GatherElements <axis=2> (x, i)"),
    "gather-nd": (TOKENS + ", int64[2,3,1] i", "y = GatherND <batch_dims=1> (x, i)"),
    "scatter-nd": (TOKENS + ", int64[3,2] i, float[3,8] u", "y = ScatterND (x, i, u)"),
    "scatter-elements": (TOKENS + ", int64[2,5,3] i, float[2,5,3] u", "y = ScatterElements <axis=2> (x, i, u)"),
    "arg-max": (IMAGE, CONV + "y = ArgMax <axis=1> (c)"),
    "top-k": (TOKENS, "y, i = TopK <axis=1> (x, I2)"),
    "one-hot": ("int64[2,5] x", "y = OneHot <axis=-1> (x, S4, W2)"),
    "trilu": (TOKENS, "y = Trilu (x)"),
    "cumulative": (TOKENS, "y = CumSum (x, S1)"),
    "rnn": (TOKENS, "y = RNN <hidden_size=3> (x, W1x3x8, W1x3x3, W1x6)"),
    "lstm-step": (
        "float[1,2,8] x, float[1,2,3] h, float[1,2,3] c",
        "y, p, q = LSTM <hidden_size=3> (x, W1x12x8, W1x12x3, W1x24, , h, c)",
    ),
    "quantised": (
        TOKENS,
        """z = Constant <value = int8 {0}> () q = QuantizeLinear (x, F0_5, z) d = DequantizeLinear (q, F0_5, z)
        y = Softmax <axis=1> (d)""",
    ),
    "dynamic-product": (TOKENS, DYNAMIC + "y = Mul (t, k)"),
    "dynamic-product-bias": (TOKENS, DYNAMIC + "m = Mul (t, k) y = Add (W2, m)"),
}

# Given as other ops that make the same copies, so only their region counts can be compared.
SEQUENCES = {
    "unbind": (TOKENS, "s = SplitToSequence <axis=1, keepdims=0> (x) a = SequenceAt (s, S3) y = Exp (a)"),
    "chunks": (
        TOKENS,
        "s = SplitToSequence <axis=2> (x, S3) a = SequenceAt (s, S0) b = SequenceAt (s, S1) y = Add (a, b)",
    ),
    "stack": (TOKENS, "e = Exp (x) s = SequenceConstruct (x, e) y = ConcatFromSequence <axis=1, new_axis=1> (s)"),
}


def _constant(name, generator):
    kind, text = name[0], name[1:]
    if kind == "W":
        return generator.uniform(0.5, 1.5, [int(size) for size in text.split("x")]).astype(np.float32)
    if kind == "F":
        return np.array(float(text.replace("_", ".")), np.float32)
    numbers = [int(number) for number in text.replace("m", "-").split("_")]
    return np.array(numbers[0] if kind == "S" else numbers, np.int64)


def build(inputs, nodes, opset=17):
    """Every mention of a constant is an initializer of its own, as in most exports."""
    generator, initializers = np.random.default_rng(0), []

    def declare(match):
        name = f"{match[0]}_{len(initializers)}"
        initializers.append(onnx.numpy_helper.from_array(_constant(match[0], generator), name))
        return name

    nodes = re.sub(r"\b[WFSI]m?\d\w*", declare, nodes)
    model = parse(f"g ({inputs}) => (y) {{ {nodes} }}", opset)
    model.graph.initializer.extend(initializers)
    return model


def write(folder, *graph):
    path = str(folder / "model.onnx")
    onnx.save(build(*graph), path)
    return path
