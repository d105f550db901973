from testkit.rewrite_cases import IMAGE, VOLUME, X

LOWEST = "low = Constant <value = float {-3.4e38}> () zero = Constant <value = float {0}> ()"
SCORES = "float[n,2,h,5] x"
MASKED = f"{SCORES}, bool[n,1,h,5] m"

CASES = {
    "finite-mask": [
        (MASKED, f"{LOWEST} f = Cast <to = 1> (m) a = Mul (f, low) s = Add (x, a) y = Softmax <axis = 3> (s)"),
        (MASKED, f"{LOWEST} a = Where (m, zero, low) s = Add (x, a) y = Softmax <axis = 3> (s)"),
        (MASKED, f"{LOWEST} a = Where (m, x, low) y = Softmax <axis = 3> (a)"),
        (SCORES, "c = Constant <value = float[5] {0, -1e9, 0, 0, -1e9}> () a = Add (x, c) y = Softmax <axis = 3> (a)"),
    ],
    "split-factor": [
        (X, f"c = Constant <value = float {{{number}}}> () y = {nodes}")
        for number, nodes in ((1e6, "Mul (c, x)"), (-1e-8, "Mul (x, c)"), (3e5, "Div (x, c)"))
    ],
    "stepped-mean": [
        ("float[n,h,2000] x", "y = ReduceMean <axes = [1, 2], keepdims = 0> (x)"),
        ("float[n,1031,2] x", "y = ReduceMean <axes = [1]> (x)"),
        ("float[h,400] x", "f = Reshape (x, [-1]) y = ReduceMean (f)"),
        ("float[n,2000] x", "y = ReduceSum (x, [1])", 17),
        (IMAGE, "y = GlobalAveragePool (x)"),
        (IMAGE, "y = AveragePool <kernel_shape = [7, 6]> (x)"),
        (IMAGE, "y = AveragePool <kernel_shape = [3, 2], strides = [2, 2]> (x)"),
    ],
    "gather-pixels": [
        (f"{IMAGE}, float[n,h,3,2] grid", f"y = GridSample <{attributes}> (x, grid)", 17)
        for attributes in ("align_corners = 0", "align_corners = 1", 'padding_mode = "border"', 'mode = "nearest"')
    ]
    + [
        (f"{inputs} grid", f'y = GridSample <mode = "{mode}", padding_mode = "reflection"{align}> (x, grid)', 20)
        for inputs in (f"{IMAGE}, float[n,h,3,2]", f"{VOLUME}, float[n,h,3,2,3]")
        for mode in ("nearest", "linear")
        for align in ("", ", align_corners = 1")
    ],
}  # fmt: skip
