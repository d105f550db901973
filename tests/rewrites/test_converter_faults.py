"""`fix` on the faults of MNN's converter, judged by the installed MNN."""

import onnx
import pytest

from testkit.converter_faults import FAULTS, graph_of
from testkit.fix_trials import fixed, keeps_outputs
from testkit.hazard_graphs import judged_by_mnn

MENDED = ["rows as a bias", "deep bias", "bias after relu", "scalar first", "squeeze", "einsum", "bare kernel"]
MENDED += ["first axis", "epsilon", "remainder"]
NODES = {name: FAULTS[name][2] for name in MENDED} | {
    "scaled bias": "y = Gemm <beta = 2.0> (square, matrix, rows)",
    "bias first": "t = MatMul (square, matrix) y = Add (rows, t)",
    "bare transposed kernel": "c = ConvTranspose (volume, w3) y = Neg (c)",
    "one row of blocks": "t = SpaceToDepth <blocksize = 2> (strip) y = Transpose <perm = [0, 2, 3, 1]> (t)",
}


@pytest.mark.parametrize("name", NODES)
def test_mnn_is_wrong_before_the_fix_and_right_after(engine, tmp_path, name):
    model, feeds = graph_of(NODES[name])
    assert not judged_by_mnn(engine, model, feeds).correct
    result, source, output = fixed(model, tmp_path, mnn=engine.version)
    assert result.verdict == "pass"
    assert keeps_outputs(result, source, output, feeds)
    assert judged_by_mnn(engine, onnx.load(output), feeds).correct
