from testkit.rewrite_cases import X

CASES = {
    "split-broadcast": [
        ("float[n,3,h,2,4] x, float[n,1,h,1,4] s", f"y = {op_type} (x, s)") for op_type in ("Div", "Max", "Less")
    ],
    "expand-where": [("bool[n,h,5] c, float[n,h,5] x, float[n,1,5] s", "y = Where (c, x, s)")],
    "signed-remainder": [
        (f"{X}, float[5] d", "y = Mod <fmod = 1> (x, d)"),
        ("int32[n,h,1] x", "d = Cast <to = 6> ([7,-3]) y = Mod <fmod = 1> (x, d)"),
    ],
    "round-to-even": [
        (X, "y = Round (x)"),
        (X, "k = Cast <to = 1> ([2]) m = Mul (x, k) f = Floor (m) h = Div (f, k) y = Round (h)"),
    ],
    "plain-prelu": [
        (X, "y = PRelu (x, w[5])"),
    ],
}
