"""Small models in ONNX's text syntax that several test modules use."""

EXPLODES = """g (float[2,3,4,5,6] x) => (float[4,6,8,10,12] y) <int64[5] r = {2,2,2,2,2}> { y = Tile (x, r) }"""
DYNAMIC = """g (float[n,6,h,4] x) => (float[n,?] y) <int64[1] first = {0}, int64[1] rest = {-1}> {
    t = Transpose <perm = [0,3,2,1]> (x)  s = Shape (t)  n = Gather (s, first)  w = Concat <axis = 0> (n, rest)
    y = Reshape (t, w) }"""
BRANCHES = """g (float[n,3] x, bool c) => (float[?,?] y) <int64[2] r = {2,3}, int64 zero = {0}, int64 one = {1}> {
    s = Shape (x)  rows = Gather (s, zero)  single = Equal (rows, one)
    y = If <then_branch = a () => (float[?,?] t) { t = Tile (x, r) },
            else_branch = b () => (float[?,?] e) { e = Relu (x) }> (CONDITION) }"""
LOOP = """g (float[2,3] x, int64 n) => (float[2,3] z, float[?,3,2] s) <int64 five = {5}, bool yes = {1}> {
    z, s = Loop <body = b (int64 i, bool go, float[2,3] v) => (bool on, float[2,3] w, float[3,2] t) {
        on = Identity (go)  w = Add (v, x)  t = Transpose <perm = [1,0]> (w) }> (TRIPS, yes, x) }"""
TILE = "g (float[16,1,12,1,4] x) => (float[16,6,12,5,4] y) <int64[5] r = {1,6,1,5,1}> { y = Tile (x, r) }"
UPSAMPLE = """g (float[1,8,16,16] x, float[8,8,1,1] w) => (float[1,8,48,32] y)
    <int64[6] s = {1,8,16,1,16,1}, int64[6] r = {1,1,1,3,1,2}, int64[4] j = {1,8,48,32}> {
    a = MaxPool <kernel_shape = [1,1], strides = [1,1]> (x)  b = Reshape (a, s)  c = Tile (b, r)  d = Reshape (c, j)
    y = MaxPool <kernel_shape = [1,1], strides = [1,1]> (d) }"""
