import numpy as np
import pytest

from mobilediag import MobilediagError, verify
from testkit.runtime_models import RUNTIME_SAMPLES, blamed
from testkit.support import SAMPLES, save

CONSTANTS = """<int64[1] one = {1}, int64[1] two = {2}, int64[1] back = {-1}, int64[2] rows = {-1, 2}, float unit = {1},
float far = {10000}, float[1,2,3] w = {1,2,3,4,5,6}, float[2] b = {1,2}>"""


def sequence_model(tmp_path, body):
    """`h` is [N,2,T] and not zero in the padding; `m` is the mask as [N,1,T]."""
    start = "h = Sigmoid (x)  m = Unsqueeze (mask, one)"
    return save(tmp_path, f"g (float[N,2,T] x, float[N,T] mask) => (float[] y) {CONSTANTS} {{ {start} {body} }}")


def test_an_unmasked_mean_is_told_from_a_masked_one():
    options = {"pad": ["features:1"], "mask": ["mask"], "dims": {"frames": 552}, "batch": 2}
    assert blamed(verify(RUNTIME_SAMPLES / "unmasked_mean.onnx", **options)) == [("padding-leak", "/pool/ReduceMean")]
    result = verify(RUNTIME_SAMPLES / "masked_mean.onnx", **options)
    assert result.verdict == "pass"
    assert {(check.check, check.runtime) for check in result.consistency} == {
        (check, runtime) for check in ("batch", "padding") for runtime in ("onnxruntime", "MNN")
    }
    assert result.consistency[-1].case.startswith("552 padded to 568")


@pytest.mark.parametrize(
    ("body", "leaks"),
    [
        ('["n"] s = Softmax (h)  y = Mul (s, m)', True),
        ("o = Sub (m, unit)  p = Mul (o, far)  q = Add (h, p)  y = Softmax (q)", False),
        ('["n"] c = Conv <pads = [1,1], kernel_shape = [3]> (h, w)  y = Mul (c, m)', True),
        ("z = Mul (h, m)  y = Conv <pads = [1,1], kernel_shape = [3], strides = [2]> (z, w)", False),
        # The two means are both too small, and cancel.
        ("z = Mul (h, m)  p = ReduceMean <axes = [2]> (z)  q = ReduceMean <axes = [2]> (m)  y = Div (p, q)", False),
        (
            "z = Mul (h, m)  p = ReduceMean <axes = [2]> (z)  q = ReduceMean <axes = [2]> (m)  r = Div (p, q) "
            '["n"] s = ReduceSum (h, two)  y = Add (r, s)',
            True,
        ),
        # Merged with another axis on the way.
        ('f = Flatten (h)  e = Exp (f)  ["n"] y = ReduceMean <axes = [1]> (e)', True),
        ('c = Concat <axis = 2> (m, m)  r = Neg (c)  ["n"] y = ReduceMean <axes = [2]> (r)', True),
        ('["n"] y = Gather <axis = 2> (h, back)', True),
    ],
)
def test_where_padding_leaks_in(tmp_path, body, leaks):
    result = verify(sequence_model(tmp_path, body), pad=["x:-1"], mask=["mask"], dims={"N": 2, "T": 20})
    assert blamed(result) == [("padding-leak", "n")] * leaks


def test_a_leak_that_zeros_hide(tmp_path):
    path = sequence_model(tmp_path, '["n"] y = ReduceSum (x, two)')
    (problem,) = verify(path, pad=["x:2"]).problems
    assert problem.place.node == "n" and "--pad-value 0" in problem.advice
    assert verify(path, pad=["x:2"], pad_value=0).verdict == "pass"


def test_lengths_and_an_inverted_mask(tmp_path):
    text = """g (float[1,T] x, int64[1] n, float[1,U] skip) => (float[1,1] y) <int64[1] a = {1}, float u = {1}> {
        keep = Sub (u, skip)  z = Mul (x, keep)  s = ReduceSum (z, a)  f = Cast <to = 1> (n)  y = Div (s, f) }"""
    path = save(tmp_path, text)
    assert verify(path, pad=["x:1"], mask=["skip:0", "n"]).verdict == "pass"
    assert verify(path, pad=["x:1"], mask=["skip", "n"]).verdict == "fail"


@pytest.mark.parametrize(
    ("body", "leaks"),
    [
        ("t = Transpose <perm = [2,0,1]> (h)  r = Reshape (t, rows)  y = Mul (r, b)", False),
        ('r = Reshape (h, rows)  ["n"] a = ReduceMean <axes = [0]> (r)  y = Sub (r, a)', True),
    ],
)
def test_where_rows_mix(tmp_path, body, leaks):
    given = {"x": np.random.default_rng(0).standard_normal((2, 2, 6)), "mask": np.ones((2, 6))}
    assert blamed(verify(sequence_model(tmp_path, body), batch=3, inputs=given)) == [("batch-leak", "n")] * leaks


def test_a_fault_of_mnn_that_only_a_batch_shows(tmp_path):
    text = """g (float[N,4] x) => (float[N,4] y) <float z = {0}, float[4] b = {1,2,3,4}> {
        m = Greater (x, z)  ["n"] y = Where (m, x, b) }"""
    assert blamed(verify(save(tmp_path, text), batch=4)) == [("wrong-values", "n")]


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (RUNTIME_SAMPLES / "encoder.onnx", {"batch": 2}, "free batch axis"),
        (SAMPLES / "healthy.onnx", {"batch": 1}, "from 2"),
        (SAMPLES / "healthy.onnx", {"pad": ["image:2"]}, "fixed at 32"),
        (SAMPLES / "healthy.onnx", {"pad": ["image:4"]}, "needs an axis"),
        (SAMPLES / "healthy.onnx", {"pad": ["other:1"]}, "not an input"),
        (SAMPLES / "healthy.onnx", {"mask": ["image"]}, "need --pad"),
    ],
)
def test_options_that_do_not_fit(model, options, cause):
    with pytest.raises(MobilediagError, match=cause):
        verify(model, **options)
