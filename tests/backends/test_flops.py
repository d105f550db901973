import pytest

from mobilediag import scan
from testkit.fault_examples import example_model
from testkit.support import MODELS


# Twice the multiply-adds that each model's paper gives.
@pytest.mark.parametrize(("name", "flops"), [("mobilenet_v2", 0.6e9), ("swin_t", 9e9), ("vit_base", 35.2e9)])
def test_real_models_have_their_published_arithmetic(name, flops):
    assert scan(MODELS / f"{name}.onnx").totals.flops == pytest.approx(flops, rel=0.02)


@pytest.mark.parametrize(
    ("text", "multiply_adds"),
    [
        ("g (float[2,6,8,8] x, float[4,6,3,3] W) => (y) { y = Conv (x, W) }", 2 * 4 * 36 * 6 * 9),
        ("g (float[2,6,8,8] x, float[4,6,3,3] w) => (y) { y = Conv (x, w) }", 2 * 4 * 36 * 6 * 9),
        ("g (float[1,6,8,8] x, float[6,1,3,3] W) => (y) { y = Conv <group = 6> (x, W) }", 6 * 36 * 9),
        ("g (float[1,6,8,8] x, float[6,4,2,2] W) => (y) { y = ConvTranspose <strides = [2,2]> (x, W) }", 384 * 16),
        ("g (float[5,7] a, float[7,3] b) => (y) { y = MatMul (a, b) }", 105),
        ("g (float[4,5,7] a, float[4,7,3] b) => (y) { y = MatMul (a, b) }", 420),
        ("g (float[4,5,7] a, float[7,3] W) => (y) { y = MatMul (a, W) }", 420),
        ("g (float[4,5,7] a) => (y) { y = Transpose (a) }", 0),
    ],
)
def test_a_multiply_add_counts_as_two_in_both_file_types(text, multiply_adds, tmp_path, engine):
    path = tmp_path / "model.onnx"
    path.write_bytes(example_model(text, 17)[0].SerializeToString())
    assert [scan(file).totals.flops for file in (path, engine.convert(path))] == [2 * multiply_adds] * 2


def test_a_budget_of_flops():
    over, under = (scan(MODELS / "mobilenet_v2.onnx", thresholds={"budget": {"flops": n}}) for n in (10**8, 10**9))
    assert ([finding.rule for finding in over.findings], under.findings) == (["budget"], [])
