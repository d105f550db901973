"""The text report stays short, and says each thing once."""

from pathlib import Path

import onnx
import pytest

import mobilediag
from mobilediag.target import BACKENDS
from testkit.projects import tiles
from testkit.support import MODELS, save

THREE_TARGETS = 'targets = [{backend = "metal", mnn = "3.6.1"}, {backend = "opencl", mnn = "3.6.1"}, {backend = "cpu"}]'


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["llama_gqa", "rtdetr"])
def test_a_model_gets_a_screenful_that_names_every_finding(scan, monkeypatch, name, backend):
    monkeypatch.setenv("COLUMNS", "120")
    arguments = MODELS / f"{name}.onnx", "--backend", backend
    out = scan(*arguments).out
    assert out.count("\n") <= 45
    findings = scan(*arguments, "--format", "json").models[0]["findings"]
    assert [finding["rule"] for finding in findings if f"{finding['severity']} {finding['rule']}" not in out] == []


def test_verbose_names_every_place(scan):
    heights = {f"/layer{number}/Tile": 10 + number for number in range(9)}
    tiles("m.onnx", heights)
    short, full = scan("m.onnx").out, scan("m.onnx", "--verbose").out
    assert not all(name in short for name in heights)
    assert all(name in full for name in heights)


def test_passing_models_get_a_line_each_and_none_when_quiet(scan):
    Path("mobilediag.toml").write_text(THREE_TARGETS, encoding="utf-8")
    models = [tiles(f"m{number}.onnx", {"/a/Tile": 10}) for number in range(5)]
    lines = scan(*models, "--jobs", 1).out.splitlines()
    assert (sum(line.startswith("PASS") for line in lines), len(lines)) == (15, 17)
    quiet = scan(*models, "--jobs", 1, "--quiet", "--sarif", "out.sarif")
    assert (quiet.status, quiet.out) == (0, "")


def test_quiet_prints_only_what_fails(scan):
    healthy = save(Path(), "g (float[8] x) => (y) { y = Sin (x) }")
    ran = scan(healthy, MODELS / "affine_warp.onnx", "--quiet", "--jobs", 1)
    assert ran.status == 1 and "error region-explosion" in ran.out
    assert "PASS" not in ran.out and "high-rank-matmul" not in ran.out


def test_an_op_with_an_error_is_not_also_unanalysed(tmp_path):
    path = save(tmp_path, 'g (float[3,4] a, float[4,5] b) => (y) { y = Einsum <equation = "ij,jk"> (a, b) }')
    assert [finding.kind for finding in mobilediag.scan(path).findings] == ["einsum-without-arrow"]


def test_a_grouped_convolution_is_not_told_to_get_the_constant_weights_that_it_has(tmp_path):
    weights = onnx.helper.make_tensor("w", onnx.TensorProto.FLOAT, [512, 2, 1, 1], [1.0] * 1024)
    path = save(tmp_path, "g (float[1,512,4,4] x) => (y) { y = Conv <group = 256> (x, w) }")
    model = onnx.load(path)
    model.graph.initializer.append(weights)
    onnx.save(model, path)
    findings = mobilediag.scan(path, mnn="2.8.2").findings
    (advice,) = [finding.suggestion.summary for finding in findings if finding.rule == "region-explosion"]
    assert "fewer groups" in advice and "constant weights" not in advice
