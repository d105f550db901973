from testkit.support import SAMPLES

RUNTIME_SAMPLES = SAMPLES / "runtime"

BRANCHING = """g (float[2,3] x, bool c) => (float[2,3] y) <float[3] k = {1,2,3}> {
    r = Sigmoid (x)
    y = If (c) <then_branch = a () => (float[2,3] p) { p = Add (r, k) },
                else_branch = b () => (float[2,3] q) { q = Sub (r, k) }>
}"""
SIZED_BY_DATA = """g (float[2,3] x) => (float[M,2] y) {
    r = Relu (x)  n = NonZero (r)  t = Transpose (n)  c = Cast <to = 1> (t)  ["join"] y = Concat <axis = 0> (c, c)
}"""
CRASHING = """g (float[2,3,6,5] x) => (float[2,3,6,5] y)
<int64[1] s = {-1}, int64[1] e = {-1000}, int64[1] a = {2}, int64[1] t = {-1}> { ["flip"] y = Slice (x, s, e, a, t) }"""


def blamed(result):
    return [(problem.kind, problem.place and problem.place.node) for problem in result.problems]
