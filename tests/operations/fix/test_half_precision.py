"""`fix` gets a model through half precision, or says that it needs precision High."""

import numpy as np
import onnx
import pytest

import mobilediag
from testkit.fix_trials import fixed, run, same
from testkit.rewrite_cases import built
from testkit.support import parse, run_cli, save

LOWEST = "low = Constant <value = float {-3.4e38}> () zero = Constant <value = float {0}> ()"
SCORES = "float[1,2,6,6] x, float[1,1,6,6] mask"


def number(name, value):
    return f"{name} = Constant <value = float {{{value}}}> ()"


def repaired(tmp_path, model, feeds, **options):
    """The rewrites that took it to a pass, after checking the outputs and that a second `fix` does nothing."""
    options |= {"inputs": feeds, "mnn": "3.6.1", "proof": True}
    assert mobilediag.verify(saved(tmp_path, model), inputs=feeds, mnn="3.6.1").verdict == "fail"
    result, source, output = fixed(model, tmp_path, **options)
    assert (result.verdict, [each.verdict for each in result.on_mnn]) == ("pass", ["pass"])
    assert same(run(source, feeds), run(output, feeds), 1e-5)
    assert mobilediag.fix(output, tmp_path / "again.onnx", **options).outcome == "unchanged"
    return [item.rewrite for item in result.rewrites]


def saved(folder, model):
    onnx.save(model, folder / "plain.onnx")
    return folder / "plain.onnx"


def normal(*shape, scale=1, seed=0):
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(np.float32)


@pytest.mark.parametrize(
    "masking",
    [
        "m = Mul (mask, low) s = Add (x, m)",
        "b = Greater (mask, zero) m = Where (b, low, zero) s = Add (x, m)",
        "b = Greater (mask, zero) s = Where (b, low, x)",
    ],
)
def test_rows_closed_by_left_padding_keep_their_weights(tmp_path, masking):
    closed = np.triu(np.ones((1, 1, 6, 6), np.float32), 1)
    closed[..., :2] = 1
    model = built(SCORES, f"{LOWEST} {masking} y = Softmax (s)", 17)
    assert repaired(tmp_path, model, {"x": normal(1, 2, 6, 6), "mask": closed}) == ["finite-mask"]


def test_a_mask_of_padding_alone_costs_no_launch(tmp_path):
    model = built("float[1,2,6,6] x, float[1,1,1,6] m", f"{LOWEST} a = Mul (m, low) s = Add (x, a) y = Softmax (s)", 17)
    result, _, _ = fixed(model, tmp_path)
    assert result.verdict == "pass"
    assert all(cost.launches[0] == cost.launches[1] for cost in result.costs)


@pytest.mark.parametrize("use", ["y1 = Identity (s)", "y1 = LogSoftmax <axis = 3> (s)", "y1 = Equal (m, low)"])
def test_a_constant_that_is_more_than_a_mask_is_left(tmp_path, use):
    model = built(SCORES, f"{LOWEST} m = Mul (mask, low) s = Add (x, m) y = Softmax (s) {use}", 17)
    result, _, _ = fixed(model, tmp_path)
    assert (result.verdict, result.rewrites) == ("fail", [])
    assert result.left[0].reason.endswith("needs precision High")


def test_a_mask_that_is_only_tested_and_then_filled_in_again(tmp_path):
    """As MPT's attention does."""
    mask = "b = Greater (mask, zero) m = Where (b, low, zero) c = Cast <to = 9> (m) s = Where (c, low, x)"
    result, _, _ = fixed(built(SCORES, f"{LOWEST} {mask} y = Softmax (s)", 17), tmp_path, proof=True)
    assert sorted(item.rewrite for item in result.rewrites) == ["compare-with-zero", "finite-mask", "finite-mask"]
    assert (result.verdict, result.left) == ("pass", [])


RMS = f"""{number("two", 2)} {number("eps", 1e-6)} p = Pow (r, two) m = ReduceMean <axes = [-1]> (p) e = Add (m, eps)
    q = Sqrt (e) n = Div (r, q) y = Mul (w[32], n)"""
RESIDUAL = f"{number('gain', 3e3)} h = MatMul (x, w[32,64]) a = Relu (h) big = Mul (w[64,32], gain)"
RESIDUAL += " o = MatMul (a, big) r = Add (o, x)"


@pytest.mark.parametrize(
    ("nodes", "scale"),
    [
        (f"{RESIDUAL} {RMS}", 1),
        (f"{RESIDUAL} {number('one', 1)} {RMS.replace('n = Div (r, q)', 'i = Div (one, q) n = Mul (r, i)')}", 1),
        (f"{RESIDUAL} y = LayerNormalization (r, w[32], w[32])", 1),
        (f"{RESIDUAL} {number('k', 1e-3)} s = Mul (w[32,8], k) y = MatMul (r, s)", 1),
        (f"g = MatMul (x, w[32,32]) u = MatMul (x, w[32,32]) t = Elu (g) r = Mul (t, u) {RMS}", 60),
        ("n = ReduceL2 <axes = [-1], keepdims = 1> (x) y = Div (x, n)", 300),
        ("s = Mul (x, x) m = ReduceMean <axes = [-1]> (s) y = Sqrt (m)", 300),
    ],
    ids=["rms-norm", "reciprocal-root", "layer-norm", "weights", "gate", "length", "square"],
)
def test_an_overflow_moves_into_weights_or_a_normalisation(tmp_path, nodes, scale):
    feeds = {"x": normal(2, 5, 32, scale=scale)}
    assert repaired(tmp_path, built("float[2,5,32] x", nodes, 17), feeds) == ["rescale"]


def test_a_mean_of_a_free_number_of_values_is_taken_in_steps(tmp_path):
    model = parse("g (float[2,n] x) => (float[2,1] y) { y = ReduceMean <axes = [1]> (x) }")
    assert repaired(tmp_path, model, {"x": normal(2, 70_001) + 2}) == ["stepped-mean"]


def test_a_total_that_only_a_run_shows_to_overflow(tmp_path):
    model = parse("g (float[1,2,60,60] x) => (float[1,2,1,1] y) { y = ReduceMean <axes = [2, 3]> (x) }")
    assert repaired(tmp_path, model, {"x": normal(1, 2, 60, 60, scale=10) + 50}) == ["stepped-mean"]


def test_a_huge_factor_is_applied_in_two_steps(tmp_path):
    model = built("float[4,8] x", f"{number('k', 1e6)} y = Mul (x, k)", 17)
    assert repaired(tmp_path, model, {"x": normal(4, 8, scale=1e-3)}) == ["split-factor"]


def test_an_output_that_overflows_needs_precision_high(tmp_path):
    model = save(tmp_path, f"g (float[4,8] x) => (float[4,8] y) {{ {number('k', 6e4)} y = Mul (x, k) }}")
    done = run_cli("fix", model, "-o", tmp_path / "out.onnx")
    assert (done.returncode, "needs precision High" in done.stdout, "MNNConvert" in done.stdout) == (1, True, False)
    assert (tmp_path / "out.onnx").read_bytes() == (tmp_path / "model.onnx").read_bytes()
    assert mobilediag.fix(model, tmp_path / "out.onnx", precision="high").verdict == "pass"


def test_masks_that_close_a_row_together_are_left_and_the_rest_is_done(tmp_path):
    masks = "a = Mul (pad, low) b = Mul (mask, low) m = Add (a, b) s = Add (x, m) y = Softmax <axis = 3> (s)"
    model = built(f"{SCORES}, float[1,1,1,6] pad", f"{LOWEST} {masks} y1 = Mish (x)", 18)
    feeds = {"x": normal(1, 2, 6, 6), "mask": np.triu(np.ones((1, 1, 6, 6), np.float32), 1)}
    feeds["pad"] = np.float32([[[[1, 1, 0, 0, 0, 0]]]])
    result, source, output = fixed(model, tmp_path, proof=True, inputs=feeds)
    assert (result.verdict, [item.rewrite for item in result.rewrites]) == ("fail", ["plain-activation"])
    assert "left padding" in result.left[0].reason
    assert same(run(source, feeds), run(output, feeds), 1e-5)
    assert fixed(model, tmp_path, proof=True, inputs=feeds | {"pad": feeds["pad"][..., ::-1]})[0].verdict == "pass"


def test_a_divisor_that_counts_a_free_size_goes_on_counting(tmp_path):
    model = built("float[n,512] x", "count = Size (x) total = Cast <to = 1> (count) y = Div (x, total)", 17)
    result, source, output = fixed(model, tmp_path, dims={"n": 256})
    assert ([item.rewrite for item in result.rewrites], result.left) == (["split-factor"], [])
    feeds = {"x": normal(3, 512)}
    assert same(run(source, feeds), run(output, feeds), 1e-6)
