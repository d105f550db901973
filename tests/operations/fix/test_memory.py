"""`fix` on models that take too much memory."""

import onnx
import pytest

from mobilediag import fix, scan
from testkit.rewrite_cases import built

CONVOLUTION = "float[1,256,{0},{0}] x", "y = Conv <pads = [1,1,1,1]> (x, w[256,256,3,3], w[256])"
ATTENTION = (
    "float[1,8,{0},64] q, float[1,8,64,{0}] k, float[1,8,{0},64] v",
    "s = MatMul (q, k) t = Mul (s, w[1]) p = Softmax <axis = -1> (t) y = MatMul (p, v)",
)


def saved(folder, graph, size):
    onnx.save(built(graph[0].format(size), graph[1], 17), folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize(
    ("graph", "size", "backend", "rewrite"),
    [
        (CONVOLUTION, 640, "opencl-buffer", "convolve-bands"),
        (ATTENTION, 4096, "cpu", "chunk-attention"),
        (ATTENTION, 6000, "opencl-buffer", "chunk-attention"),
    ],
)
def test_pieces_save_memory(graph, size, backend, rewrite, free, tmp_path):
    target = {"backend": backend, "mnn": "3.6.1", "dims": {"n": size} if free else None}
    result = fix(saved(tmp_path, graph, "n" if free else size), tmp_path / "fixed.onnx", proof=False, **target)
    assert {each.rewrite for each in result.rewrites} == {rewrite}
    before, after = (scan(path, **target).memory.session_bytes for path in (result.path, result.output))
    assert after < 0.65 * before
    assert fix(result.output, dry_run=True, **target).outcome == "unchanged"


def test_an_old_release_that_needs_no_bands_does_not_keep_an_error(tmp_path):
    result = fix(saved(tmp_path, CONVOLUTION, 640), dry_run=True, backend="opencl-buffer", precision="high")
    assert [each.rewrite for each in result.rewrites] == ["convolve-bands"]
    assert (result.before.verdict, result.after.verdict) == ("fail", "pass")


def test_the_finding_keeps_its_other_remedies(tmp_path):
    found = scan(saved(tmp_path, CONVOLUTION, 640), backend="opencl-buffer", mnn="3.6.1").findings
    advice = next(each.suggestion for each in found if each.rule == "memory")
    assert advice.summary.startswith("Convolve overlapping bands")
    assert "--weightQuantBits" in advice.summary
    assert "Concat" in advice.onnx


def test_a_model_that_fits_is_left(tmp_path):
    assert fix(saved(tmp_path, CONVOLUTION, 64), dry_run=True, backend="opencl-buffer").outcome == "unchanged"
