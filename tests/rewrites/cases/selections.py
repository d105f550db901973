"""Shapes that depend on data, in the forms that PyTorch's exporters write."""

from testkit.rewrite_cases import X

PLACES = "a = NonZero (m) i = Transpose <perm = [1,0]> (a)"
ROWS = "t = ReduceSum <keepdims = 0> (x, [1,2]) m = Greater (t, w[1])"
NUMBERS = (
    "zero = Constant <value = int64 {0}> () one = Constant <value = int64 {1}> () go = Constant <value = bool {1}> ()"
)


def stacked_bags(reduction):
    return f"""{NUMBERS} ids = Constant <value = int64[7] {{4,0,2,2,5,1,3}}> () q = Neg (w[7])
        size = Shape (o) bags = Gather (size, zero) all = Concat <axis = 0> (o, [7]) ends = Slice (all, [1], [99], [0])
        y = Loop (bags, go) <body = bag (int64 i, bool on) => (bool more, float[5] row) {{
            more = Cast <to = 9> (go) b = Gather (all, i) d = Gather (ends, i)
            s = Unsqueeze (b, [0]) e = Unsqueeze (d, [0]) some = Slice (ids, s, e, [0]) g = Gather (x, some)
            {reduction} }}>"""


def appended_bags(reduction):
    return f"""{NUMBERS} bags = Size (o) all = Concat <axis = 0> (o, [6]) any = Less (zero, bags)
        none = SequenceEmpty ()
        a, rows = Loop ("", any, zero, none) <body = bag (int64 i, bool on, int64 k, seq(float[1,5]) before)
        => (bool more, int64 next, seq(float[1,5]) after) {{
            at = Reshape (k, [-1]) j = Add (at, one) l = Add (j, one) s = Slice (all, at, j) e = Slice (all, j, l)
            empty = Equal (s, e) row = If (empty) <
                then_branch = nothing () => (float[1,5] z) {{ z = Constant <value = float[1,5] {{0,0,0,0,0}}> () }},
                else_branch = some () => (float[1,5] r) {{ {reduction} }}>
            after = SequenceInsert (before, row) next = Add (k, one) more = Less (next, bags) }}>
        y = ConcatFromSequence <axis = 0> (rows)"""


BAGS = "float[6,5] x, int64[h] o"
WEIGHTED = "p = Slice (q, s, e, [0]) c = Unsqueeze (p, [1]) r = Mul (g, c)"
TO_THE_END_ON_THE_LAST = """final = Sub (bags, one) last = Equal (k, final) g = If (last) <
    then_branch = rest () => (float[?,5] u) { n = Shape <end = 1> (x) u = Slice (x, s, n) },
    else_branch = part () => (float[?,5] v) { v = Slice (x, s, e) }> r = ReduceMax <axes = [0]> (g)"""

CASES = {
    "masked-where": [
        (
            X,
            """m = Greater (x, w[1]) a = NonZero (m) i = Transpose <perm = [1,0]> (a) s = Shape (i) c = Gather (s, [0])
            u = Expand (w[1], c) y = ScatterND (x, i, u)""",
        ),
        (
            X,
            """m = Greater (x, w[1]) a = NonZero (m) i = Transpose <perm = [1,0]> (a) g = GatherND (x, i)
            h = Mul (g, w[1]) u = Add (h, g) y = ScatterND (x, i, u)""",
        ),
        (
            "float[n,h,5] x",
            """t = ReduceMax <axes = [2], keepdims = 0> (x) r = Greater (t, w[1]) e = Unsqueeze (r, [-1]) s = Shape (x)
            m = Expand (e, s) a = NonZero (m) i = Transpose <perm = [1,0]> (a)
            f = NonZero (r) j = Transpose <perm = [1,0]> (f) g = GatherND (x, j) h = Mul (g, w[5])
            u = Reshape (h, [-1]) y = ScatterND (x, i, u)""",
            17,
        ),
    ],
    "counted-scatter": [
        (
            f"{X}, float[300] v",
            """m = Greater (x, w[1]) a = NonZero (m) i = Transpose <perm = [1,0]> (a) s = Shape (i) c = Gather (s, [0])
            u = Slice (v, [0], c, [0]) y = ScatterND (x, i, u)""",
        )
    ],
    "masked-reduction": [
        (X, f"m = Greater (x, w[1]) {PLACES} g = GatherND (x, i) y = ReduceMean (g)"),
        (X, f"{ROWS} {PLACES} g = GatherND (x, i) y = ReduceSum (g, [0,-1]) y1 = ReduceMin <axes = [0]> (g)", 17),
        (
            X,
            f"""{ROWS} {PLACES} f = Squeeze (i, [1]) l = Max (f) s = Shape (l) e = Expand (f, s) c = Unsqueeze (e, [-1])
            g = GatherND (x, c) y = ReduceMax <keepdims = 0> (g, [0])""",
            18,
        ),
        (f"{X}, int64[1] e", "a = Slice (x, [0], e, [1]) y = ReduceMean <axes = [1], keepdims = 0> (a)"),
        (f"{X}, int64[1] s", "a = Slice (x, s, [9223372036854775807], [-1]) y = ReduceSum (a)"),
        (f"{X}, int32[1] s, int32[1] e", "a = Slice (x, s, e) y = ReduceMax <axes = [0,2]> (a)"),
    ],
    "all-bags": [
        (BAGS, stacked_bags("row = ReduceMean <axes = [0], keepdims = 0> (g)"), 17),
        (BAGS, stacked_bags("row = ReduceMax <axes = [0], keepdims = 0> (g)"), 17),
        (BAGS, stacked_bags(f"{WEIGHTED} row = ReduceSum <keepdims = 0> (r, [0])"), 17),
        (BAGS, appended_bags("g = Slice (x, s, e) r = ReduceSum (g, [0])"), 17),
        (BAGS, appended_bags(TO_THE_END_ON_THE_LAST), 17),
    ],
}
