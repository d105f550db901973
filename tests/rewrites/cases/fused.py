from testkit.rewrite_cases import IMAGE, X

MS = "com.microsoft"
TOKENS = "float[n,h,16] x"
QKV = "float[n,h,16] q, float[n,h,16] k, float[n,h,16] v"
GROUPS = "float[n,h,64] q, float[n,h,32] k, float[n,h,32] v"
PAST = "float[n,2,3,8] pk, float[n,2,3,8] pv"
MASK = "c = Less (z, w[1]) m = Cast <to = 6> (c)"


def grouped(past, attrs="", more=""):
    """With the lengths that a model works out from its mask."""
    lengths = f"""s = Shape <start = 1, end = 2> (q) t = Add (s, [{past}]) total = Cast <to = 6> (t) u = Sub (t, [1])
        b = Shape <end = 1> (q) e = Expand (u, b) last = Cast <to = 6> (e)"""
    cache = f", float[n,2,{past},16] pk, float[n,2,{past},16] pv" if past else ""
    operands = f"""q, k, v, {"pk, pv" if past else '"", ""'}, last, total{more}"""
    node = f"y, y1, y2 = {MS}.GroupQueryAttention <num_heads = 4, kv_num_heads = 2{attrs}> ({operands})"
    return (GROUPS.replace("n,h", "n,1") if past else GROUPS) + cache, f"{lengths} {node}", 17


def linear(rule, heads, inputs, operands, op_type="LinearAttention", opset=27):
    attrs = f'update_rule = "{rule}", q_num_heads = {heads[0]}, kv_num_heads = {heads[1]}'
    return inputs, f"y, y1 = {op_type} <{attrs}> (q, k, v{operands})", opset


STEPS = "float[n,3,16] q, float[n,3,8] k, float[n,3,6] v"
STATE = f"{STEPS}, float[n,2,4,3] s"
CASES = {
    "loop-steps": [
        linear("gated_delta", (4, 2), f"{STATE}, float[n,3,2] d, float[n,3,2] b".replace("n,3,", "n,h,"), ", s, d, b"),
        linear("linear", (4, 2), STEPS.replace("n,3,", "n,h,"), ""),
    ],
    "unroll-attention": [
        linear("linear", (4, 2), STEPS, ""),
        linear("gated", (4, 2), f"{STATE}, float[n,3,8] d", ", s, d"),
        linear("delta", (4, 2), f"{STEPS}, float[n,3,1] b", ', "", "", b'),
        linear("gated_delta", (4, 2), f"{STATE}, float[n,3,2] d, float[n,3,2] b", ", s, d, b"),
        linear(
            "gated_delta",
            (2, 4),
            "float[n,1,8] q, float[n,1,8] k, float[n,1,12] v, float[n,4,4,3] s, float[n,1,4] d, float[n,1,4] b",
            ", s, d, b",
            f"{MS}.LinearAttention",
            17,
        ),
    ],
    "plain-activation": [
        (X, "y = Mish (x)", 18),
        (X, "y = Swish <alpha = 2.0> (x)", 24),
        (f"{X}, int32[1] i", "y = CastLike (x, i)", 17),
        (X, f"y = {MS}.QuickGelu (x)"),
        *((X, f"y = {MS}.{op_type} (x, w[5])") for op_type in ("BiasGelu", "FastGelu")),
    ],
    "unfuse-product": [
        (IMAGE, f'y = {MS}.FusedConv <activation = "LeakyRelu", activation_params = [0.2]> (x, w[3,2,3,3], w[3])'),
        (IMAGE, f'y = {MS}.FusedConv <activation = "Clip", activation_params = [0.0, 6.0]> (x, w[3,2,1,1])'),
        ("float[n,5] x", f'y = {MS}.FusedGemm <activation = "Relu", transB = 1> (x, w[3,5], w[3])'),
        (X, f"y = {MS}.FusedMatMul <transB = 1, alpha = 0.5> (x, x)"),
        (X, f"y = {MS}.FusedMatMul <transA = 1, transBatchA = 1, transBatchB = 1> (x, x)"),
    ],
    "plain-norm": [
        (X, "y = RMSNormalization (x, w[5])", 23),
        (X, "y = SimplifiedLayerNormalization <axis = -1, epsilon = 0.001> (x, w[5])", 17),
        ("float[n,6,h,2] x", "y = GroupNormalization <num_groups = 2> (x, w[6], w[6])", 21),
        (f"{X}, float[n,h,5] z", f'y, "", "", y3 = {MS}.SkipLayerNormalization (x, z, w[5], w[5], w[5])'),
        (f"{X}, float[n,h,5] z", f'y, "", "", y3 = {MS}.SkipSimplifiedLayerNormalization (x, z, w[5])'),
        (
            "float[n,h] z",
            f"{MASK} y, y1 = {MS}.EmbedLayerNormalization (m, m, w[9,8], w[999,8], w[2,8], w[8], w[8], m)",
        ),
    ],
    "plain-rotary": [
        ("float[n,2,h,8] x, float[n,h,4] c, float[n,h,4] s", "y = RotaryEmbedding (x, c, s)", 23),
        (
            f"{TOKENS}, float[n,h] z",
            f"{MASK} p = Cast <to = 7> (c) "
            "y = RotaryEmbedding <num_heads = 2, interleaved = 1, rotary_embedding_dim = 4> (x, w[9,2], w[9,2], p)",
            23,
        ),
        (TOKENS, f"y = {MS}.RotaryEmbedding (x, [2], w[999,4], w[999,4])"),
    ],
    "plain-attention": [
        (QKV, "y = Attention <q_num_heads = 2, kv_num_heads = 2, is_causal = 1, softcap = 2.0> (q, k, v)", 23),
        (
            "float[n,4,h,8] q, float[n,2,h,8] k, float[n,2,h,8] v, float[n,1,h,h] z",
            "c = Greater (z, w[1]) y = Attention (q, k, v, c)",
            23,
        ),
        (
            f"float[n,4,h,8] q, float[n,2,h,8] k, float[n,2,h,8] v, {PAST}",
            'y, y1, y2 = Attention <is_causal = 1> (q, k, v, "", pk, pv)',
            23,
        ),
        (f"{TOKENS}, float[n,h] z", f"{MASK} y = {MS}.Attention <num_heads = 2> (x, w[16,48], w[48], m)", 17),
        (
            f"{TOKENS}, float[2,n,2,3,8] p",
            f'y, y1 = {MS}.Attention <num_heads = 2, unidirectional = 1> (x, w[16,48], w[48], "", p)',
        ),
        (
            f"{QKV}, float[1,2,h,h] b",
            f'y = {MS}.MultiHeadAttention <num_heads = 2, scale = 0.5> (q, k, v, w[48], "", b)',
        ),
        (f"{QKV}, {PAST}", f'y, y1, y2 = {MS}.MultiHeadAttention <num_heads = 2> (q, k, v, "", "", "", pk, pv)'),
        (
            "float[2,2,3,8] q, float[2,2,6,8] k, float[2,2,6,8] v",
            'y = Attention <is_causal = 1> (q, k, v, "", "", "", [4,6])',
            24,
        ),
        (QKV, 'y, "", "", y3 = Attention <q_num_heads = 2, kv_num_heads = 2, qk_matmul_output_mode = 3> (q, k, v)', 23),
        grouped(0, ", local_window_size = 2"),
        grouped(3, ", do_rotary = 1", ", w[999,8], w[999,8]"),
    ],
}
