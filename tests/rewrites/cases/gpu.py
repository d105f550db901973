"""The rewrites that avoid a GPU's kernel, or a fallback to the CPU."""

from testkit.rewrite_cases import IMAGE, VOLUME, X

GRID = f"{VOLUME}, float[n,2,3,2,3] grid"
CASES = {
    "fewer-axes": [
        (X, "y = ReduceMean <axes = [1], keepdims = 0> (x)"),
        (VOLUME, "y = ReduceMean <axes = [1,3,4]> (x)"),
        (VOLUME, "y = ReduceSum (x, [2])", 17),
        ("float[n,2,1,1] x", "y = GlobalAveragePool (x)"),
        (IMAGE, "y = ArgMax <axis = 1, keepdims = 0> (x)"),
        (IMAGE, "y, y1 = TopK <axis = 2> (x, [3])"),
        (X, "y, y1 = TopK (x, [2])"),
        (IMAGE, "y = LogSoftmax <axis = 1> (x)", 17),
        (IMAGE, "y = LpNormalization <axis = 2> (x)"),
        (X, "y = LayerNormalization (x, w[5], w[5])", 17),
        (VOLUME, "y = LayerNormalization <axis = 3> (x, w[5,5])", 17),
        (VOLUME, "y = BatchNormalization (x, w[2], w[2], w[2], w[2])"),
        (VOLUME, "y = InstanceNormalization (x, w[2], w[2])"),
        (VOLUME, "y = LogSoftmax <axis = 3> (x)", 11),
        (VOLUME, "y = PRelu (x, w[2,1,1,1])"),
        (IMAGE, "y = Reciprocal (x)"),
        (X, "i = Constant <value = int64[2,2] {0,4,1,2}> () y = Gather <axis = 2> (x, i)"),
    ],
    "full-rank": [
        (X, "y = Add (x, w[5])"),
        (f"{X}, bool[h,5] c", "y = Where (c, x, w[5])"),
        ("float[3,5] x", "y = MatMul (x, w[5])"),
        ("float[3,5] x", "y = MatMul (w[3], x)"),
    ],
    "compare-difference": [(f"{X}, float[n,1,5] z", f"y = {op} (x, z)") for op in ("Greater", "Less")],
    "arithmetic-where": [(f"{t}[n,h] x, {t}[h] z, bool[n,1] c", "y = Where (c, x, z)") for t in ("int32", "int64")],
    "count-rivals": [
        ("int32[n,h,3] x", "y = ArgMax <axis = 1> (x)"),
        ("int64[n,6] x", "y = ArgMin <axis = 1, keepdims = 0, select_last_index = 1> (x)", 17),
    ],
    "split-log": [(X, "y = Log (x)")],
    "each-direction": [
        ("float[4,2,3] x", 'y, y1 = GRU <hidden_size = 2, direction = "bidirectional"> (x, w[2,6,3], w[2,6,2])'),
        (
            "float[h,2,3] x",
            'y, y1 = RNN <hidden_size = 2, direction = "bidirectional"> (x, w[2,2,3], w[2,2,2], w[2,4])',
        ),
    ],
    "chain-operands": [(f"{X}, float[n,h,5] z", f"y = {op} (x, z, x)") for op in ("Sum", "Mean", "Max", "Min")],
    "grow-layer": [
        (IMAGE, "y = Conv <pads = [0,0,1,1], strides = [2,1]> (x, w[3,2,1,1], w[3])"),
        ("float[n,2,h,6] x", "y = Conv <pads = [2,2,2,2]> (x, w[3,2,5,5])"),
        (IMAGE, "y = ConvTranspose (x, w[2,3,2,2], w[3])"),
        (X, "y = MatMul (x, w[5,3])"),
        ("float[n,5] x", "y = Gemm <transB = 1> (x, w[3,5], w[3])"),
    ],
    "spread-input": [
        (IMAGE, "y = ConvTranspose <strides = [2,2], dilations = [3,1], pads = [1,0,0,3]> (x, w[2,3,3,2], w[3])"),
        ("float[n,4,h,3] x", "y = ConvTranspose <group = 2, strides = [3,2], output_padding = [1,0]> (x, w[4,3,2,2])"),
        ("float[n,2,5] x", "y = ConvTranspose <group = 2, pads = [3,1]> (x, w[2,1,3])"),
    ],
    "in-pieces": [
        ("float[h,2,3] x", "y, y1 = RNN <hidden_size = 2> (x, w[1,2,3], w[1,2,2])"),
        ("float[4,2,3] x", 'y, y1, y2 = LSTM <hidden_size = 1> (x, w[1,4,3], w[1,4,1], "", "", w[1,2,1], w[1,2,1])'),
        ("float[2,6,h,3] x, float[2,2,2,2] grid", "y = GridSample (x, grid)", 16),
        ("float[n,300,2] x", "y = MatMul (x, w[2,3])"),
    ],
    "multiplied-power": [
        *((X, f"e = Constant <value = float {{{e}}}> () y = Pow (x, e)") for e in (2, 3, 6, -1)),
        ("int64[n,5] x", "b = Mod <fmod = 1> (x, [3]) y = Pow (b, [0,1,2,13,30])", 13),
        ("int64[n,5] x", "b = Sign (x) y = Pow (b, [31,32,33,100,1001])", 13),
        ("int64[n,4] x", "e = Mod <fmod = 1> (x, [4]) y = Pow ([1,-1,2,-5], e)", 13),
    ],
    "top-in-pieces": [
        ("float[n,2500] x", "y, y1 = TopK (x, [300])"),
        ("float[5200,2] x", "y, y1 = TopK <axis = 0, largest = 0> (x, [512])"),
        ("float[1,2500] x", "y, y1 = TopK (x, [520])", 17),
        ("float[2,1300] x", "y, y1 = TopK <k = 130> (x)", 9),
        (X, "k = Shape <start = 1, end = 2> (x) y, y1 = TopK <axis = 1> (x, k)", 17),
    ],
    "divided-remainder": [
        *(("int64[n,2] x", f"y = Mod <fmod = {fmod}> (x, [3,-7])") for fmod in (0, 1)),
        (X, "d = Constant <value = float[5] {3,-7,0.3,1,-2}> () y = Mod (x, d)", 28),
    ],
    "by-halves": [
        ("int32[n,7] x", "y = ReduceMin <axes = [1]> (x)", 17),
        (IMAGE, "y = ReduceProd <axes = [1,2], keepdims = 0> (x)"),
    ],
    "plain-sums": [
        (IMAGE, f"k = Constant <value = int64 {{2}}> () y = CumSum <reverse = {r}, exclusive = {e}> (x, k)")
        for r, e in ((0, 0), (1, 0), (0, 1))
    ],
    "bytes-as-floats": [
        ("uint8[n,4] x, uint8[n,4] z, bool[n,4] c", "y = Where (c, x, z)"),
        ("int8[n,4] x", "y = Gather <axis = 1> (x, [3,0])"),
    ],
    "own-constant": [(X, "y = Greater (x, w[5])"), (X, "y = Gather <axis = 2> (x, [3,0])")],
    "native-function": [
        *((X, f"y = {op} (x)") for op in ("Erf", "Asin", "Acos")),
        *(("bool[n,h] x, bool[h] z", f"y = {op} (x, z)") for op in ("Or", "Xor")),
    ],
    "scaled-norm": [
        (X, "y = LayerNormalization (x, w[5], w[5])", 17),
        (IMAGE, "y = LayerNormalization <axis = 2, epsilon = 0.5> (x, w[7,6])", 17),
        (IMAGE, "y = InstanceNormalization (x, w[2], w[2])"),
    ],
    "sample-planes": [
        (GRID, f'y = GridSample <padding_mode = "{padding}", align_corners = {corners}> (x, grid)', 20)
        for padding, corners in (("border", 0), ("zeros", 1))
    ],
}
# A zero in a wider kernel meets an infinity, and the original norm's squares overflow.
