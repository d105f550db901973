import json
import subprocess
import sys

import pytest

from mobilediag import scan
from mobilediag.report.wording import conclusion_lines
from mobilediag.target import releases
from testkit.support import SAMPLES, save


def verdicts(result):
    return {each.backend: each for conclusion in result.conclusions for each in conclusion.backends}


def test_a_hang_counts_against_the_releases_that_have_it():
    result = scan(SAMPLES / "affine_warp.onnx", matrix=True)
    assert [conclusion.platform for conclusion in result.conclusions] == ["iOS", "Android"]
    assert verdicts(result)["metal"].wholly_on_gpu == releases.between("2.8.4")
    assert conclusion_lines(result.conclusions[0], "3.6.1")[0].startswith(
        "Metal runs it right and wholly on the GPU from MNN 2.8.4"
    )


def test_each_cell_has_the_errors_of_a_scan_for_it(tmp_path):
    text = """g (float[1,4,8,8,8] x, float[1,8,8,8,3] grid, float[2,6] rows, int32[1] like) => (y, c, e)
        <int64[4] p = {0,-1,0,-1}> { y = GridSample (x, grid) c = Pad (rows, p) e = CastLike (rows, like) }"""
    path = save(tmp_path, text, opset=20)
    cells = scan(path, matrix=True).matrix
    assert {"grid-sample-5d", "crop-only-pad", "unsupported-op"} <= {kind for cell in cells for kind in cell.errors}
    for cell in cells:
        findings = scan(path, backend=cell.backend, mnn=cell.releases[-1]).findings
        assert set(cell.errors) == {finding.kind for finding in findings if finding.severity == "error"}


def test_a_fallback_is_right_but_not_wholly_on_the_gpu(tmp_path):
    result = scan(save(tmp_path, "g (float[1,4,8,8] x) => (y) { y = Erf (x) }"), matrix=True)
    metal = verdicts(result)["metal"]
    assert (metal.right_on, metal.wholly_on_gpu, metal.on_cpu) == (releases.known(), (), 1)
    assert [line.split()[0] for line in conclusion_lines(result.conclusions[0], "3.6.1")] == ["CPU", "Metal"]


@pytest.mark.parametrize("model", ["affine_warp.onnx", "tiny_bert.onnx"])
def test_a_second_core_changes_nothing(model):
    command = [sys.executable, "-m", "mobilediag", "scan", SAMPLES / model, "--matrix", "--format", "json", "--jobs"]
    alone, shared = (subprocess.run([*command, jobs], capture_output=True, text=True).stdout for jobs in "12")
    assert json.loads(alone)["models"][0]["matrix"] and shared == alone
