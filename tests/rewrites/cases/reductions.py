from testkit.rewrite_cases import IMAGE, X


def reduction(op_type, dtype="float"):
    return f"{dtype}[n,h,5] x", f"y = {op_type} (x, [1])", 18


CASES = {
    "reduce-with-sum": [
        *map(reduction, ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare")),
        reduction("ReduceL2", "float16"),
        (X, "y = ReduceLogSumExp <axes = [0,2]> (x)", 9, 13),
    ],
    "drop-reduction": [
        *(
            (X, f"y = Reduce{kind} <noop_with_empty_axes = 1> (x)", 18)
            for kind in ("Sum", "Mean", "Max", "Min", "Prod")
        ),
    ],
    "flat-softmax": [
        *((X, f"y = {op_type} <axis = 1> (x)") for op_type in ("Softmax", "LogSoftmax")),
    ],
    "last-index": [
        (X, "y = ArgMax <axis = 2, select_last_index = 1> (x)", 12, 18),
        ("float[n,5,h] x", "y = ArgMin <axis = 1, keepdims = 0, select_last_index = 1> (x)", 12, 18),
    ],
    "unfuse-norm": [
        (X, "s = Mul (x, x) v = ReduceMean <axes = [2]> (s) e = Add (v, w[1]) r = Sqrt (e) y = Div (x, r)")
    ],
    "explicit-epsilon": [
        (IMAGE, "y = BatchNormalization (x, w[2], w[2], w[2], w[2])"),
        (IMAGE, "y = InstanceNormalization (x, w[2], w[2])"),
    ],
    "negative-axis": [
        (X, "y = LayerNormalization <axis = 2> (x, w[5])", 17),
    ],
}
