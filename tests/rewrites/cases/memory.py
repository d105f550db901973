"""Work in pieces. A free axis is tiled, so that there are rows enough to cut."""

TALL = "t = Tile (x, [1,1,5,1])"
LONG = "t = Tile (x, [1,5,1]) k = Transpose <perm = [0,2,1]> (t) s = MatMul (t, k)"

CASES = {
    "convolve-bands": [
        ("float[n,2,35,6] x", "y = Conv <pads = [1,1,1,1]> (x, w[3,2,3,3], w[3])"),
        ("float[n,2,70,6] x", "y = Conv <pads = [3,0,1,1], strides = [2,1], dilations = [2,1]> (x, w[3,2,3,3])"),
        ("float[n,2,33,6] x", 'y = Conv <auto_pad = "SAME_UPPER", strides = [2,2], group = 2> (x, w[2,1,4,4])'),
        ("float[n,2,h,6] x", f"{TALL} y = Conv <pads = [1,1,1,1]> (t, w[3,2,3,3], w[3])"),
        ("float[n,2,h,6] x", f"{TALL} y = Conv <pads = [2,1,0,1], strides = [2,2]> (t, w[3,2,3,3])"),
        ("float[n,2,40] x", "y = Conv <pads = [2,2]> (x, w[3,2,5])"),
    ],
    "chunk-attention": [
        ("float[n,h,4] x", f"{LONG} a = Softmax <axis = -1> (s) y = MatMul (a, t)"),
        (
            "float[n,2,35,4] x, float[n,2,4,h] k, float[n,1,35,h] m, float[n,2,h,3] v",
            "a = MatMul (x, k) s = Mul (a, w[1]) b = Add (m, s) p = Softmax <axis = 3> (b) y = MatMul (p, v)",
        ),
        (
            "float[n,h,4] x",
            f"""{LONG} r = ReduceMax <axes = [2]> (t) c = Greater (r, w[1]) m = Where (c, w[1], s)
            p = Softmax <axis = 2> (m) y = MatMul (p, t)""",
        ),
    ],
}
