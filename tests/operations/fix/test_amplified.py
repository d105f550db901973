"""A model that turns the last bit of a float into another output, as a vocoder's summed phase does."""

import pytest

import mobilediag
from mobilediag.rewrites import fourier_matrix
from mobilediag.rewrites.engine.tensors import Tensor
from testkit.support import save

PHASE = """g (float[4,48,1] x) => (y) <float cycles = {{{}}}> {{
    f = DFT <onesided = 1> (x) p = Mul (f, cycles) y = Sin (p) }}"""


def fix(folder, cycles):
    return mobilediag.fix(save(folder, PHASE.format(cycles)), folder / "out.onnx", backend="cpu", precision="high")


@pytest.mark.parametrize(("cycles", "amplifies"), [(1, False), (3000, True)])
def test_the_outputs_get_the_leeway_that_the_original_needs(tmp_path, cycles, amplifies):
    result = fix(tmp_path, cycles)
    assert result.outcome == "fixed"
    assert any("amplifies rounding" in notice for notice in result.notices) == amplifies
    assert (max(check.tolerance for check in result.proof[0].checks) > 2e-4) == amplifies


def test_a_slightly_wrong_rewrite_does_not_hide_in_the_noise(tmp_path, monkeypatch):
    right = fourier_matrix._stored

    def stored(*arguments) -> Tensor:
        return right(*arguments) * 1.0001

    monkeypatch.setattr(fourier_matrix, "_stored", stored)
    assert fix(tmp_path, 1e7).outcome == "disproved"
