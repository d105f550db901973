"""Forms that keep their values. Those that stop rounding are in tests/operations/fix/test_quantised.py."""

from testkit.rewrite_cases import X

BYTES = "b = Constant <value = int8[5,2] {-128,127,3,-4,50,6,-70,8,9,0}> () z = Constant <value = int8[2] {3,-5}> ()"
STEP = "s = Constant <value = float {0.013}> () o = Constant <value = uint8 {100}> ()"

CASES = {
    "dequantise": [
        (X, f"{BYTES} a = DequantizeLinear <axis = 1> (b, w[2], z) y = MatMul (x, a)", 13, 21),
        (X, f"{BYTES} a = DequantizeLinear <axis = 0> (b, w[5]) y = MatMul (x, a)", 13),
        (X, f"{BYTES} a = DequantizeLinear <axis = 0, block_size = 2> (b, w[3,2]) y = MatMul (x, a)", 21),
        (X, f"{STEP} y = QuantizeLinear (x, s, o)"),
        (X, "y, y1, y2 = DynamicQuantizeLinear (x)"),
        (X, f"{BYTES} q, s, o = DynamicQuantizeLinear (x) y = MatMulInteger (q, b, o, z)"),
    ]
}
