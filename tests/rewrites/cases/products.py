from testkit.rewrite_cases import X

CASES = {
    "fold-matmul": [("float[n,1,3,3] m, float[n,h,3,2] x", "y = MatMul (m, x)")],
    "multiply-sum": [("float[n,h,2,3] m, float[n,h,3,2] x", "y = MatMul (m, x)")],
    "transpose-first": [("float[3,n] x", "y = Gemm <transA = 1> (x, w[3,2])")],
    "unfused-constant": [
        ("float[n,3] x", "y = Gemm <beta = 2.0> (x, w[3,2], w[2])"),
        (X, "y = Add (x, w[5])"),
        *((X, f"y = {op_type} (w[1,1], x)") for op_type in ("Sub", "Mul", "Div", "Max", "Min", "Pow")),
    ],
}
