"""Ops that MNN converts and then gets wrong, on every backend."""

from testkit.rewrite_cases import IMAGE, VOLUME, X

PLANES, INTEGERS = "float[2,n,h,6] x", "int32[n,h,5] x"
COORDINATES = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric")
ROUNDINGS = ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")


def floats(name, values):
    return f"{name} = Constant <value = float[{values.count(',') + 1}] {{{values}}}> ()"


def scaled(attrs, scales="1,1,2.5,0.75"):
    return f'{floats("s", scales)} y = Resize <{attrs}> (x, "", s)'


def scatter(op, attrs, indices):
    return f"i = Constant <value = int64{indices}> () y = {op} <{attrs}> (x, i, u)"


def layer(op, gates, attrs, outputs="y, y1", more="", directions=1):
    weights = f"w[{directions},{3 * gates},5], w[{directions},{3 * gates},3], w[{directions},{6 * gates}]"
    return f"{outputs} = {op} <hidden_size = 3{attrs}> (x, {weights}{more})"


LENGTHS = "l = Constant <value = int32[3] {4,1,2}> () "
LISTING = """e = SequenceEmpty () a = Loop <body = step (int64[1] i, bool go, seq(float[?,?,?]) s)
    => (bool on, seq(float[?,?,?]) t) {
    on = Identity (go) j = Add (i, [2]) p = Slice (x, i, j, [2]) t = SequenceInsert (s, p) }> ([3], "", e)
    y = ConcatFromSequence <axis = 2> (a)"""
COUNTED = """one = Constant <value = int64 {{1}}> () c = Constant <value = bool {{1}}> ()
    l = Shape (x) m = Gather (l, one)
    y, y1 = Loop (m, {start}, x) <
    body = trip (int64 i, bool go, float[n,h,5] s) => (bool on, float[n,h,5] t, float[n,5] r) {{
        on = {goes_on} t = Add (s, x) r = Gather <axis = 1> (t, i) }}>"""
PLANE_START = "p, j = MaxPool <kernel_shape = [1,1]> (x) f = Slice (j, [0,0], [1,1], [2,3])"
SQUEEZE_IF_ONE = """s = Shape (x) d = Gather (s, [1]) c = Equal (d, [1]) y = If (c) <
    then_branch = one () => (t) { t = Squeeze (x, [1]) }, else_branch = other () => (e) { e = Neg (x) }>"""

CASES = {
    "resize-by-axis": [
        *(
            (PLANES, scaled(f'mode = "{mode}", coordinate_transformation_mode = "{how}"'), 19)
            for mode in ("nearest", "linear", "cubic")
            for how in COORDINATES
        ),
        *((IMAGE, scaled(f'mode = "nearest", nearest_mode = "{how}"', "1,1,2,0.5"), 13) for how in ROUNDINGS),
        (IMAGE, scaled('mode = "cubic", cubic_coeff_a = -0.5, exclude_outside = 1'), 13),
        (IMAGE, scaled('mode = "linear", antialias = 1', "1,1,0.45,0.5"), 18),
        (IMAGE, scaled('mode = "cubic", antialias = 1', "1,1,0.45,0.5"), 18),
        (PLANES, 'y = Resize <mode = "linear", axes = [3,2]> (x, "", "", [5,9])', 18),
        (IMAGE, 'y = Resize <axes = [2,3], keep_aspect_ratio_policy = "not_larger"> (x, "", "", [14,14])', 18),
        (IMAGE, f'{floats("s", "1,1,2.5,0.75")} y = Resize <mode = "nearest"> (x, s)', 10),
        (IMAGE, f'{floats("s", "1,1,2,3")} y = Upsample <mode = "linear"> (x, s)', 9),
        (
            IMAGE,
            f"""{floats("r", "-0.2,0.1,0.9,1.3")} y = Resize <mode = "linear", axes = [2,3], extrapolation_value = 7.0,
            coordinate_transformation_mode = "tf_crop_and_resize"> (x, r, "", [5,9])""",
            18,
        ),
    ],
    "compare-with-zero": [(X, "y = Cast <to = 9> (x)", 9, 17), (INTEGERS, "y = Cast <to = 9> (x)")],
    "expand-comparison": [
        ("float[n,1,5] x, float[h,1] m", f"y = {op} (x, m)", 17) for op in ("Less", "Greater", "LessOrEqual")
    ],
    "separate-input": [(X, "y = Sigmoid (x)"), (INTEGERS, "y = Add (x, x)")],
    "separate-output": [(X, "y = Abs (x)"), (X, "y = Greater (x, w[5])")],
    "forward-bounds": [(X, "y = Slice (x, [-4,0], [99,-6], [0,1])")],
    "constant-mask": [(X, "y, y1 = Dropout (x)", 13)],
    "lasting-copy": [
        (X, "r = Constant <value = float {0}> () t = Constant <value = bool {1}> () y = Dropout (x, r, t)", 13),
        (X, "y = Dropout (x)"),
        (X, "y = Concat <axis = 1> (x)"),
        (INTEGERS, "y = Identity (x)"),
    ],
    "separate-layout": [
        (X, "y = Transpose <perm = [1,2,0]> (x)"),
        (X, "y = Pad (x, [0,0,0,0,2,0])"),
        (X, "y = Concat <axis = 1> (x, x)"),
        (X, "y, y1 = Split <axis = 2> (x, [2,3])", 13),
    ],
    "explicit-default": [
        (IMAGE, f'{floats("s", "1,1,2,2")} y = Resize (x, "", s)', 13),
        (
            X,
            f"""i = ArgMax <axis = 2> (x) f = Cast <to = 1> (i) {floats("v", "0,1")} {floats("d", "5")}
            y = OneHot (f, d, v)""",
        ),
    ],
    "expand-fill": [
        (X, "s = Shape (x) y = ConstantOfShape (s)"),
        (X, "s = Shape (x) y = ConstantOfShape <value = int8[1] {-3}> (s)"),
    ],
    "raw-constants": [(X, "i = Constant <value_int = 1> () y = Gather <axis = 2> (x, i)", 17)],
    "plain-scatter": [
        (
            "bool[2,4] x, bool[2,3] u",
            scatter("ScatterElements", 'axis = 1, reduction = "add"', "[2,3] {0,0,3,2,2,1}"),
            18,
        ),
        *(
            ("float[4,n,3] x, float[3,n,3] u", scatter("ScatterND", f'reduction = "{how}"', "[3,1] {1,-1,1}"), 18)
            for how in ("add", "mul", "max", "min")
        ),
        ("float[4,7,n] x, float[2,n] u", scatter("ScatterND", 'reduction = "none"', "[2,2] {0,-1,2,3}"), 18),
        *(
            (
                "float[2,4] x, float[2,3] u",
                scatter("ScatterElements", f'axis = -1, reduction = "{how}"', "[2,3] {0,-1,3,2,2,1}"),
                18,
            )
            for how in ("add", "max")
        ),
        *(
            (
                "float[3,4] x, float[2,2] u",
                scatter("ScatterElements", f'axis = 1, reduction = "{how}"', "[2,2] {0,-1,3,2}"),
                18,
            )
            for how in ("none", "min")
        ),
    ],
    "gather-rows": [
        (X, "i = ArgMax <axis = 1> (x) j = Sub (i, [0]) y = GatherElements <axis = 1> (x, j)"),
        ("float[3,4,n] x", "i = Constant <value = int64[2,3,1] {0,-1,2,1,1,-3}> () y = GatherElements (x, i)"),
        (
            "float[2,4,3,n] x",
            "i = Constant <value = int64[2,1,2] {1,0,-1,2}> () y = GatherND <batch_dims = 1> (x, i)",
            13,
        ),
        ("float[4,3,n] x", "y = ReverseSequence (x, [4,1,2])"),
        ("float[3,4,n] x", "y = ReverseSequence <time_axis = 1, batch_axis = 0> (x, [4,1,2])"),
    ],
    "unfold-pool": [
        (PLANES, "y, y1 = MaxPool <kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1]> (x)"),
        (IMAGE, "y1, y = MaxPool <kernel_shape = [3,2], dilations = [1,2], pads = [1,1,1,1], ceil_mode = 1> (x)"),
        (IMAGE, "y1, y = MaxPool <kernel_shape = [2,3], storage_order = 1> (x)"),
        (VOLUME, "y1, y = MaxPool <kernel_shape = [2,2,2], strides = [2,2,2]> (x)"),
        (IMAGE, "y, i = MaxPool <kernel_shape = [3,3], pads = [1,1,1,1]> (x)"),
        (PLANES, f"a, i = MaxPool <kernel_shape = [3,3], pads = [1,1,1,1]> (x) {PLANE_START} y = Sub (i, f)"),
        (IMAGE, "y = LpPool <kernel_shape = [2,2], strides = [2,2], ceil_mode = 1, p = 3> (x)", 18),
        (VOLUME, "y = GlobalLpPool (x)"),
    ],
    "plain-clip": [
        (INTEGERS, "y = Relu (x)", 14),
        (INTEGERS, 'm = Constant <value = int32 {2}> () y = Clip (x, "", m)', 13),
    ],
    "search-floats": [
        (INTEGERS, "y = ArgMin <axis = 1> (x)", 13),
        (X, "i = ArgMin <axis = 2, keepdims = 0> (x) y = Cast <to = 1> (i)"),
    ],
    "affine-apart": [
        ("float[n,4,5] x", f"y = LayerNormalization <axis = {a}> (x, w[4,5], w[4,5])", 17) for a in (-1, -2)
    ],
    "batch-moments": [
        (f"{IMAGE}, float[2] m", "y = BatchNormalization (x, w[2], w[2], m, w[2])"),
        (IMAGE, "y, y1, y2 = BatchNormalization <training_mode = 1> (x, w[2], w[2], w[2], w[2])", 17),
    ],
    "plain-loss": [
        ("float[3,4] x", "y, y1 = SoftmaxCrossEntropyLoss <ignore_index = 1> (x, [0,1,2])", 17),
        (X, "t = ArgMax <axis = 1, keepdims = 0> (x) y, y1 = SoftmaxCrossEntropyLoss (x, t)", 13),
        ("float[3,4] x", 'y = NegativeLogLikelihoodLoss <reduction = "sum"> (x, [3,1,2], w[4])', 17),
        ("float[3,4] x", "y = NegativeLogLikelihoodLoss <ignore_index = -100> (x, [3,-100,2], w[4])", 17),
        ("float[3,4] x", 'y = NegativeLogLikelihoodLoss <ignore_index = 3, reduction = "none"> (x, [3,1,2])', 17),
    ],
    "rank-rows": [
        (inputs, f"y, y1, y2, y3 = Unique <sorted = {ordered}{axis}> (x)")
        for inputs, axis in (("int64[n,h,5] x", ""), ("float[n,h] x", ""), ("int64[2,h,9] x", ", axis = -1"))
        for ordered in (0, 1)
    ],
    "fill-inputs": [
        (IMAGE, f'{floats("s", "1,1,2,2")} y = Resize (x, "", s)', 13),
        (X, 'y = Slice (x, [0,1], [9,9], "", [1,2])'),
        (X, 'y = Pad (x, [1,2], "", [2])', 18),
        (X, 'y = Clip (x, "", "")'),
    ],
    "whole-recurrence": [
        (
            "float[h,2,4] x, float[2,2,3] s",
            f'y, y1 = {op_type} <hidden_size = 3, direction = "bidirectional"> '
            f'(x, w[2,{gates},4], w[2,{gates},3], w[2,{2 * gates}], "", s)',
        )
        for op_type, gates in (("LSTM", 12), ("GRU", 9), ("RNN", 3))
    ],
    "spare-step": [
        (
            "float[h,2,4] x, float[1,2,3] s",
            f'{outputs} = {op_type} <hidden_size = 3, direction = "{way}"> '
            f'(x, w[1,{gates},4], w[1,{gates},3], w[1,{2 * gates}], "", s)',
        )
        for op_type, gates, outputs in (("GRU", 9, "y, y1"), ("LSTM", 12, "y, y1"), ("LSTM", 12, "y, y1, y2"))
        for way in ("forward", "reverse")
    ],
    "without-empties": [
        (X, "a, y1, y = Split <axis = 2> (x, [1,0,4])", 13),
        (X, "y = Slice (x, [2], [2], [2], [2])"),
        (X, "s = Slice (x, [2], [2], [2]) y = ReduceProd <axes = [2]> (s)", 17),
    ],
    "constant-last": [(X, f"m = {op} (w[5], x) n = Abs (m) y = Neg (n)", 17) for op in ("Mul", "Sub", "Div")],
    "slice-shape": [(X, "y = Shape <start = 1> (x)", 17), (X, "y = Shape <end = -1> (x)", 17)],
    "mask-triangle": [
        (X, "y = Trilu (x)", 17),
        (X, "k = Constant <value = int64 {-1}> () y = Trilu <upper = 0> (x, k)", 17),
    ],
    "split-groups": [
        (IMAGE, "y = Conv <group = 2, pads = [0,0,1,1]> (x, w[6,1,3,3], w[6])"),
        (VOLUME, "y = ConvTranspose <group = 2> (x, w[2,3,1,2,2], w[6])"),
    ],
    "spread-kernel": [(VOLUME, "y = ConvTranspose <dilations = [3,1,2]> (x, w[2,3,2,2,2], w[3])")],
    "sample-cubic": [
        (
            f"{IMAGE}, float[n,h,3,2] grid",
            f'y = GridSample <mode = "cubic", padding_mode = "{padding}", align_corners = {corners}> (x, grid)',
            20,
        )
        for padding in ("zeros", "border", "reflection")
        for corners in (0, 1)
    ],
    "plain-recurrence": [
        (X, layer("LSTM", 4, ', direction = "reverse"'), 17),
        (X, layer("GRU", 3, ', direction = "reverse"'), 17),
        (X, layer("RNN", 1, "", '"", y'), 17),
    ],
    "unroll-recurrence": [
        ("float[4,n,5] x", layer("LSTM", 4, ", clip = 0.5", "y, y1, y2"), 17),
        ("float[4,n,5] x", layer("LSTM", 4, ', input_forget = 1, activations = ["Sigmoid", "Relu", "Softsign"]'), 17),
        ("float[4,n,5] x", layer("GRU", 3, ", clip = 0.7"), 17),
        ("float[4,n,5] x", layer("GRU", 3, ", linear_before_reset = 1"), 17),
        ("float[4,n,5] x", layer("RNN", 1, ', activations = ["LeakyRelu"], activation_alpha = [0.2]'), 17),
        ("float[4,3,5] x", LENGTHS + layer("GRU", 3, ', direction = "bidirectional"', more=", l", directions=2), 17),
    ],
    "loop-steps": [
        ("float[h,n,5] x", layer("LSTM", 4, ', direction = "bidirectional"', "y, y1, y2", directions=2), 10, 17),
        ("float[h,n,5] x", layer("GRU", 3, ', direction = "reverse"'), 17),
        ("float[h,n,5] x", layer("RNN", 1, ", clip = 0.7"), 17),
        ("float[4,3,5] x", LENGTHS + layer("GRU", 3, ', direction = "bidirectional"', more=", l", directions=2), 17),
    ],
    "carry-steps": [
        (X, COUNTED.format(start='""', goes_on="Identity (go)"), 17),
        (X, COUNTED.format(start="c", goes_on="Less (i, one)"), 17),
        (X, LISTING, 17),
    ],
    "unroll-loop": [
        (X, LISTING, 17),
        (
            X,
            """m = Constant <value = int64 {3}> () c = Constant <value = bool {1}> () y, y1 = Loop (m, c, x) <
            body = trip (int64 i, bool go, float[n,h,5] s) => (bool on, float[n,h,5] t, float[n,h] r) {
                on = Identity (go) t = Add (s, x) r = Gather <axis = 2> (t, i) }>""",
            17,
        ),
    ],
    "take-branch": [("float[n,1,5] x", SQUEEZE_IF_ONE, 17)],
    "plain-sequence": [
        (X, "m = Neg (x) s = SequenceConstruct (x, m, x) a = SequenceErase (s) y = ConcatFromSequence <axis = 2> (a)"),
        (X, "a = SplitToSequence <axis = 2> (x, [1,1,3]) i = Constant <value = int64 {-1}> () y = SequenceAt (a, i)"),
        (X, "a = SequenceConstruct (x, x) m = Neg (x) s = SequenceInsert (a, m) y = ConcatFromSequence <axis = 1> (s)"),
    ],
    "accepted-form": [(f"{X}, float[5] m", f"y = {op} (m, x, m)", 17) for op in ("Sum", "Max")],
}
