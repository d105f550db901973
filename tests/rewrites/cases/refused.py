from testkit.rewrite_cases import IMAGE, VOLUME, X


def guarded(mask):
    scores = "t = Transpose <perm = [0,2,1]> (x) s = MatMul (x, t) zero = Constant <value = float {0}> ()"
    guard = "p = Softmax <axis = 2> (m) a = IsNaN (p) y = Where (a, zero, p)"
    return f"{X}, float[n,h,h] z", f"{scores} c = Greater (z, w[1]) {mask} {guard}"


def masked(value):
    return guarded(f"low = Constant <value = float {{{value}}}> () b = Where (c, zero, low) m = Add (s, b)")


def einsum(equation, *shapes):
    names = "pqr"[: len(shapes)]
    inputs = ", ".join(f"float[{shape}] {name}" for shape, name in zip(shapes, names, strict=True))
    return inputs, f'y = Einsum <equation = "{equation}"> ({", ".join(names)})', 17


SCAN = """y, y1 = Scan <num_scan_inputs = 1, scan_input_axes = [2], scan_output_axes = [1], scan_input_directions = [1],
    body = step (s, e) => (t, u) { t = Add (s, e) u = Mul (t, z) }> (z, x)"""
CASES = {
    "guard-softmax": [masked("-inf"), masked("-3.4028234e38"), guarded("m = Identity (x)")],
    "compare-non-finite": [
        (X, "y = IsNaN (x)", 9, 20),
        *((X, f"y = IsInf {signs} (x)") for signs in ("", "<detect_negative = 0>", "<detect_positive = 0>")),
    ],
    "first-maximum": [
        ("int8[n,h,5] i", f"x = Cast <to = 1> (i) y = Hardmax {axis} (x)") for axis in ("", "<axis = 1>")
    ],
    "fold-columns": [
        ("float[n,8,6] x", "y = Col2Im (x, [3,4], [2,2])", 18),
        ("float[n,12,12] x", "y = Col2Im <strides = [2,1], pads = [1,0,2,1], dilations = [1,2]> (x, [6,6], [2,3])", 18),
    ],
    "bit-arithmetic": [
        *(
            (f"{dtype}[n,h,5] x, {dtype}[5] z", f"y = Bitwise{kind} (x, z)", 18)
            for kind, dtype in (("And", "int32"), ("Or", "int64"), ("Xor", "int64"), ("Xor", "int8"))
        ),
        ("int32[n,h] x", "y = BitwiseNot (x)", 18),
        *(
            (
                f"{dtype}[n,h,5] x",
                f'k = Constant <value = {dtype}[5] {{0,1,4,7,8}}> () y = BitShift <direction = "{way}"> (x, k)',
                opset,
            )
            for dtype, opset in (("uint8", 11), ("int8", 28))
            for way in ("LEFT", "RIGHT")
        ),
        ("int8[n,h] x", "y = BitCast <to = 2> (x)", 26),
        ("uint8[n,h] x", "y = BitCast <to = 3> (x)", 26),
    ],
    "fourier-matrix": [
        ("float[n,6,1] x", "y = DFT <onesided = 1> (x)", 17, 20),
        ("float[n,5,h,2] x", "k = Squeeze ([8]) y = DFT <inverse = 1> (x, k)", 17),
        ("float[n,h,1] x", "y = DFT <onesided = 1> (x)", 17),
        ("float[n,h,1] x", "s = Shape <start = 1, end = 2> (x) k = Squeeze (s) y = DFT <onesided = 1> (x, k)", 17),
        ("float[n,h,3,2] x", "y = DFT <inverse = 1> (x)", 17),
        ("float[n,h,2] x", "k = Squeeze ([6]) y = DFT (x, k)", 20),
        ("float[n,h,2] x", "p = Concat <axis = 1> (x, x) y = DFT <inverse = 1, onesided = 1> (p)", 20),
    ],
    "doubling-product": [
        (X, f"k = Squeeze ([2]) y = CumProd {how} (x, k)", 26) for how in ("", "<exclusive = 1, reverse = 1>")
    ],
    "gather-update": [
        ("float[2,h,5,3] x, float[2,h,2,3] u", "y = TensorScatter (x, u, [1,3])", 24),
        ("float[2,h,5,3] x, float[2,h,2,3] u", 'y = TensorScatter <mode = "circular"> (x, u, [4,0])', 24),
    ],
    "sample-offsets": [
        (
            f"{IMAGE}, float[n,16,4,5] o, float[n,8,4,5] m",
            "y = DeformConv <offset_group = 2, strides = [2,1], pads = [1,0,0,0]> (x, w[3,2,2,2], o, w[3], m)",
            19,
        )
    ],
    "unroll-scan": [(f"{X}, float[n,h] z", SCAN)],
    "carry-steps": [
        (f"{X}, float[n,h] z", SCAN),
        (f"{X}, float[n,5] z", SCAN.replace("axes = [2]", "axes = [1], scan_output_directions = [1]")),
    ],
    "loop-steps": [
        (X, f"i = Constant <value = int64 {{1}}> () y = CumProd {attrs} (x, i)", 26)
        for attrs in ("", "<reverse = 1, exclusive = 1>")
    ],
    "map-members": [
        (
            f"{X}, float[n,2,5] z",
            "s = SequenceConstruct (x, z) "
            "a = SequenceMap <body = each (float[p,q,5] e) => (float[p,q,5] t) { t = Neg (e) }> (s) "
            "y = ConcatFromSequence <axis = 1> (a)",
            17,
        )
    ],
    "plain-optional": [(X, f"o = Optional (x) y = Optional{verb}Element (o)", 18) for verb in ("Get", "Has")],
    "plain-grid": [
        (f"float[n,2,3] m, {X}", "b = Shape (x) s = Gather (b, [0,2,1,2]) y = AffineGrid (m, s)", 20),
        ("float[2,3,4] m", "y = AffineGrid <align_corners = 1> (m, [2,1,3,4,5])", 20),
    ],
    "inline-definition": [
        (X, "y = CenterCropPad <axes = [1,2]> (x, [6,3])", 18),
        (X, "s = Shape (x) k = Gather (s, [2]) l = Squeeze (k) y = HannWindow (l)", 17),
    ],
    "accepted-form": [
        (X, "y = Max (x)"),
        (f"{X}, float[5] z", "y = Mean (x, z)"),
        (X, "y = Pow (x, [3])", 17),
        ("int32[n,h] x", "y = Cast <to = 2> (x)"),
        ("uint8[n,h] x", "y = Cast <to = 3> (x)"),
        ("float[5,2,h] x", "y = ReverseSequence (x, [0,3])"),
        ("int8[3,2,4] i", "x = Cast <to = 1> (i) y, y1 = GRU <hidden_size = 3> (x, w[1,9,4], w[1,9,3])"),
    ],
    "unroll-recurrence": [
        (
            "float[3,n,4] x, float[2,n,3] c",
            'y, y1, y2 = LSTM <hidden_size = 3, direction = "bidirectional"> '
            '(x, w[2,12,4], w[2,12,3], w[2,24], "", "", c, w[2,9])',
        )
    ],
    "round-bfloat": [(X, "a = Cast <to = 16> (x) y = Cast <to = 1> (a)", 13)],
    "store-result": [(X, "y = BitwiseXor ([5,9], [3,-1])", 18)],
    "join-ends": [
        (X, 'y = Pad <mode = "wrap"> (x, [0,1,2,0,0,1])', 19),
        (X, 'y = Pad <mode = "wrap"> (x, [7,6], "", [-1])', 19),
    ],
    "plain-einsum": [
        einsum("ij,jk", "n,4", "4,h"),
        einsum("ij,jk->k", "n,4", "4,5"),
        einsum("ij,jk,kl->li", "n,4", "4,h", "h,2"),
        einsum("bii->ib", "n,3,3"),
        einsum("...ij->...ji", "n,h,2,3"),
        einsum("i...j,j...->...i", "n,2,3,4", "4,1,3"),
        einsum("i,j->ji", "n", "h"),
    ],
    "wider-type": [
        ("uint8[n,h] x, uint8[n,h] z", "y = Greater (x, z)"),
        ("uint8[n,h] x, uint8[n,h] z", "y = Sub (x, z)", 17),
        ("int32[n,h] x", "y = ReduceL2 <axes = [1]> (x)"),
    ],
    "resize-in-turns": [
        (VOLUME, 'k = Constant <value = float[5] {1,1,2,1.5,2}> () y = Resize <mode = "linear"> (x, "", k)', 17),
        (
            VOLUME,
            "b = Shape <end = 2> (x) s = Concat <axis = 0> (b, [7,3,8]) "
            'y = Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> (x, "", "", s)',
            17,
        ),
    ],
}
