"""Free axes stay free, and seeded random graphs keep their outputs."""

import onnx
import pytest

import mobilediag
from testkit.fix_trials import EAGER, feeds_for, fixed, free_model, keeps_outputs, run
from testkit.random_graphs import random_model
from testkit.support import parse

TARGETS = [{"mnn": "2.8.2"}, {"backend": "vulkan", "mnn": "3.6.1"}, {"backend": "opencl"}]
FREE = {
    "transpose": "g (float[n,7,h,9,w,5] x) => (float[5,9,7,w,h,n] y) { y = Transpose <perm = [5,3,1,4,2,0]> (x) }",
    "repeats from a shape": """g (float[n,8,1,1,2,2] m, float[n,8,h,w,2,1] p) => (float[n,8,h,w,2,1] y)
        <int64[2] ones = {1,1}> {
        s = Shape <start = 2, end = 4> (p)  r = Concat <axis = 0> (ones, s, ones)
        t = Tile (m, r)  y = MatMul (t, p) }""",
    "a length that only looks fixed": """g (float[n,h,w,4,6] x) => (float[n,?,w,4,3] y)
        <int64[2] s = {0,0}, int64[2] e = {16,3}, int64[2] a = {1,4}> { y = Slice (x, s, e, a) }""",
    "an axis that is 1 only sometimes": """g (float[n,16,h,5,4] x, float[w,1,h,1,4] s) => (float[?,16,h,5,4] y) {
        y = Mul (x, s) }""",
    "a start before the axis": """g (float[n,h,w] x) => (float[n,?,w] y)
        <int64[1] s = {-50}, int64[1] e = {1000}, int64[1] a = {1}> { y = Slice (x, s, e, a) }""",
}
SIZES = {"n": 40, "h": 40, "w": 40}


@pytest.mark.parametrize("name", FREE)
def test_the_result_takes_every_size_that_the_original_does(tmp_path, name):
    dims = {**SIZES, "n": 3, "w": 3} if name == "transpose" else SIZES
    result, source, output = fixed(model := parse(FREE[name]), tmp_path, mnn="2.8.2", dims=dims, thresholds=EAGER)
    assert result.rewrites
    assert onnx.load(output).graph.input == model.graph.input
    for sizes in ({"n": 2, "h": 5, "w": 1}, {"n": 1, "h": 70, "w": 3}, {"n": 3, "h": 1, "w": 3}):
        assert keeps_outputs(result, source, output, feeds_for(model, sizes))


def test_the_proof_has_two_sizes_of_every_free_axis(tmp_path):
    result, *_ = fixed(parse(FREE["transpose"]), tmp_path, proof=True, dims={"n": 6, "h": 8, "w": 10})
    first, second = (proof.shapes["x"] for proof in result.proof)
    assert all(first[axis] != second[axis] for axis in (0, 2, 4))


def test_a_rewrite_for_these_sizes_only_needs_static(tmp_path):
    model = parse(
        """g (float[1,1,h,h] x) => (float[1,1,16,16] y) <float[1,1,3,3] w = {1,2,3,4,5,6,7,8,9}> {
        y = ConvTranspose <strides = [2,2], output_shape = [16,16]> (x, w) }"""
    )
    result, source, output = fixed(model, tmp_path, dims={"h": 8})
    assert result.verdict == "fail" and "--static" in result.left[0].reason
    assert not mobilediag.scan(source, dims={"h": 8}).findings[0].fixable
    result, source, output = fixed(model, tmp_path, dims={"h": 8}, static=True, proof=True)
    assert (result.outcome, result.verdict) == ("fixed", "pass")
    assert [dim.dim_value for dim in onnx.load(output).graph.input[0].type.tensor_type.shape.dim] == [1, 1, 8, 8]


@pytest.mark.parametrize("first", range(0, 180, 30))
def test_random_graphs_keep_their_outputs(tmp_path, first):
    rewritten = 0
    for seed in range(first, first + 30):
        model, sizes = free_model(seed) if seed % 2 else (random_model(seed), {})
        options = {**TARGETS[seed // 2 % 3], "dims": sizes, "thresholds": EAGER}
        result, source, output = fixed(model, tmp_path, **options)
        rewritten += bool(result.rewrites)
        assert keeps_outputs(result, source, output, feeds_for(model, sizes)), seed
        assert not mobilediag.fix(output, dry_run=True, **options).rewrites, seed
        for others in (dict.fromkeys(sizes, 3), *(sizes | {name: 0} for name in sizes)):
            feeds = feeds_for(model, others)
            try:
                run(source, feeds)
            except Exception:  # the original doesn't take these sizes either
                continue
            assert keeps_outputs(result, source, output, feeds), (seed, others)
    assert rewritten >= 5
