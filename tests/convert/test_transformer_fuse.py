"""--transformerFuse: the modelled graph beside the file that the installed converter writes."""

import onnx
import pytest

import mobilediag
from mobilediag.errors import MobilediagError
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.loading import analyse
from mobilediag.target import Target
from testkit.fault_examples import example_model
from testkit.mnn_oracle import outline

FUSING = Target(converter=("--transformerFuse",))
MASKED = """g (float[1,6,2,4] q, float[1,6,2,4] k, float[1,6,2,4] v, float[1,1,6,6] m) => (y)
<float two = {2}, int64[3] s = {1,6,8}> {
  a = Transpose <perm = [0,2,1,3]> (q)  b = Transpose <perm = [0,2,3,1]> (k)  c = Transpose <perm = [0,2,1,3]> (v)
  d = MatMul (a, b)  e = Div (d, two)  f = Add (e, m)  p = Softmax (f)  o = MatMul (p, c)
  t = Transpose <perm = [0,2,1,3]> (o)  y = Reshape (t, s)
}"""
SELF = """g (float[1,n,8] x, float[8,8] Q, float[8,8] K, float[8,8] V) => (y)
<float half = {0.5}, int64[1] heads = {2}, int64[1] width = {4}, int64[3] s = {0,0,8}, int64[1] one = {1}> {
  all = Shape (x)  length = Gather (all, one)  split = Concat <axis = 0> (one, length, heads, width)
  q = MatMul (x, Q)  k = MatMul (x, K)  v = MatMul (x, V)
  qs = Reshape (q, split)  ks = Reshape (k, split)  vs = Reshape (v, split)
  a = Transpose <perm = [0,2,1,3]> (qs)  b = Transpose <perm = [0,2,3,1]> (ks)  c = Transpose <perm = [0,2,1,3]> (vs)
  d = MatMul (a, b)  e = Mul (d, half)  p = Softmax (e)  o = MatMul (p, c)
  t = Transpose <perm = [0,2,1,3]> (o)  y = Reshape (t, s)
}"""
NORM = """g (float[1,8,4,4] x, float[8,1,1] G, float[8,1,1] B) => (y)
<int64[3] s = {0,2,-1}, int64[4] back = {1,8,4,4}, float[2] ones = {1,1}, float[2] zeros = {0,0}> {
  a = Reshape (x, s)  b = InstanceNormalization (a, ones, zeros)  c = Reshape (b, back)  d = Mul (c, G)  y = Add (d, B)
}"""
GELU = """g (float[1,3,8] x) => (y)
<int64[1] z = {0}, int64[1] h = {4}, int64[1] e = {8}, int64[1] last = {-1}, float r = {1.4142135}, float one = {1},
 float half = {0.5}> {
  a = Slice (x, z, h, last)  b = Slice (x, h, e, last)  c = Div (b, r)  d = Erf (c)  f = Add (d, one)  g = Mul (b, f)
  i = Mul (g, half)  y = Mul (a, i)
}"""
CASES = {
    "masked": (MASKED, ["Attention"]),
    "no mask": (MASKED.replace("Softmax (f)", "Softmax (e)"), []),
    "self": (SELF, ["Attention"]),
    "self, fixed sizes": (SELF.replace("(one, length,", "(one, width,"), []),
    # The converter has fusions for these two, which its other passes forestall.
    "group norm": (NORM, []),
    "split gelu": (GELU, []),
}


def saved(folder, text):
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + text)
    weighted, _ = example_model(text.replace("[1,n,8]", "[1,4,8]"), 17)
    weighted.graph.input[0].CopyFrom(model.graph.input[0])
    onnx.save(weighted, folder / "model.onnx")
    return folder / "model.onnx"


def both(engine, path):
    ours = analyse(path, FUSING, Sizes({}, {"n": 4} if b"length" in path.read_bytes() else {}))
    return ours, analyse(engine.convert(path, options=FUSING.converter), FUSING, Sizes(ours.input_shapes))


@pytest.mark.parametrize("name", CASES)
def test_the_same_ops_are_fused(engine, tmp_path, name):
    text, fused = CASES[name]
    ours, theirs = both(engine, saved(tmp_path, text))
    assert [op.type for op in theirs.graph.ops if op.type in ("Attention", "GroupNorm", "SplitGeLU")] == fused
    assert outline(ours.graph) == outline(theirs.graph)
    assert ours.on(Target()).graph.ops[-1].type not in fused


def test_a_head_count_of_minus_one_spoils_the_file(engine, tmp_path):
    path = saved(tmp_path, SELF.replace("heads = {2}", "heads = {-1}"))
    findings = mobilediag.scan(path, converter=FUSING.converter).findings
    assert "fused-head-count" in [each.kind for each in findings]
    with pytest.raises(MobilediagError, match="its output would be"):
        both(engine, path)
