"""`fix` passes only what has run right on MNN, and then says how to convert it."""

import json
import os
import re
import shlex

import pytest

import mobilediag
from mobilediag.runtime.engine import Engine
from testkit.fix_trials import fixed
from testkit.rewrite_cases import built
from testkit.support import SAMPLES, run_cli, save

GUARDED = "g (float[n,8] x) => (float[n,8] y) { b = IsNaN (x) t = Tanh (x) y = Where (b, x, t) }"


@pytest.fixture
def model(tmp_path):
    return save(tmp_path, GUARDED)


def test_a_stock_export_fails_and_runs_right_after_fix(tmp_path):
    source = str(SAMPLES / "tiny_bert.onnx")
    assert run_cli("scan", source).returncode == 1
    fixing = run_cli("fix", source, "-o", "fixed.onnx", cwd=tmp_path)
    assert (fixing.returncode, run_cli("verify", "fixed.onnx", cwd=tmp_path).returncode) == (0, 0)
    assert re.search(r"node +rule +rewrite\n", fixing.stdout)  # no rule here counts anything
    result = mobilediag.scan(tmp_path / "fixed.onnx")
    assert [axis.name for axis in result.free_axes] == ["batch", "sequence"]
    assert mobilediag.fix(tmp_path / "fixed.onnx", dry_run=True).outcome == "unchanged"


@pytest.mark.parametrize("rewritten", ["t = Neg (x)", "b = IsNaN (x) n = Neg (x) t = Where (b, x, n)"])
def test_a_model_that_mnn_gets_wrong_only_at_a_second_size_fails(tmp_path, rewritten):
    """MNN's Abs rounds integers past 2^24, which no scan can foresee. Only the second row has one."""
    text = """g (float[n,8] x) => (float[n,8] t, int32[?] y) <int32[3] table = {5, -16777217, 7}, int64[1] at = {0}> {
        %s  size = Shape (x)  rows = Gather (size, at)  s = Slice (table, at, rows)  y = Abs (s) }"""
    path = save(tmp_path, text % rewritten)
    result = mobilediag.fix(path, tmp_path / "fixed.onnx")
    assert (result.verdict, result.commands) == ("fail", [])
    assert result.on_mnn[0].problems[0].message.endswith(", with inputs of [2,8]")
    assert mobilediag.fix(path, tmp_path / "fixed.onnx", static=True).verdict == "pass"


@pytest.mark.parametrize("opset", [9, 17])
def test_a_model_that_draws_random_numbers_is_repaired_and_proved(tmp_path, opset):
    text = """g (float[n,8] x) => (float[n,16] y) {
        b = IsNaN (x)  t = Tanh (x)  w = Where (b, x, t)  r = RandomNormalLike (w)  y = Concat <axis = 1> (w, r) }"""
    result = mobilediag.fix(save(tmp_path, text, opset=opset), tmp_path / "fixed.onnx")
    assert (result.verdict, len(result.rewrites), len(result.proof)) == ("pass", 1, 2)
    assert b"seed" not in (tmp_path / "fixed.onnx").read_bytes()
    # Before opset 10 a Slice can't take a computed length.
    assert any("ran at one size" in notice for notice in result.on_mnn[0].notices) == (opset == 9)


def test_steps_that_differ_only_in_names_are_shown_once(tmp_path):
    save(tmp_path, "g (float[8] x) => (bool[8] y, bool[8] z) { t = Tanh (x) [a] y = IsNaN (x) [b] z = IsNaN (t) }")
    assert "# a and 1 like it" in run_cli("fix", "model.onnx", "--dry-run", cwd=tmp_path).stdout


def test_a_table_that_is_resized_to_the_patches_of_any_image_is_repaired(tmp_path):
    """As the positions of DINOv2 and YOLOS are."""
    text = """g (float[1,1,height,width] x) => (float[1,1,?,?] y)
        <int64[4] patch = {1,1,14,14}, float[1,1,2,2] table = {1,5,-3,2}> {
        size = Shape (x)  grid = Div (size, patch)  positions = Resize <mode = "cubic"> (table, "", "", grid)
        patches = AveragePool <kernel_shape = [14,14], strides = [14,14]> (x)  y = Add (patches, positions) }"""
    result = mobilediag.fix(save(tmp_path, text), tmp_path / "fixed.onnx")
    assert (result.verdict, result.left) == ("pass", [])
    assert [run.shapes["x"][2:] for run in result.proof] == [(224, 224), (225, 225), (448, 224), (224, 448)]
    assert [item.rewrite for item in result.rewrites] == ["resize-by-axis"]


def test_every_target_is_run_and_each_set_of_options_gets_a_command(tmp_path, model):
    config = tmp_path / "mobilediag.toml"
    config.write_text('targets = [{backend = "metal"}, {backend = "cpu"}, {backend = "vulkan", converter = "--fp16"}]')
    result = mobilediag.fix(model, output := str(tmp_path / "my model.onnx"), config=config)
    assert [(run.target.backend, run.verdict, run.path) for run in result.on_mnn] == [
        (backend, "pass", output) for backend in ("metal", "cpu", "vulkan")
    ]
    start = ["MNNConvert", "-f", "ONNX", "--modelFile", output, "--MNNModel"]
    assert list(map(shlex.split, result.commands)) == [
        [*start, str(tmp_path / "my model.mnn")],
        [*start, str(tmp_path / "my model-2.mnn"), "--fp16"],
    ]


def test_every_report_gives_the_command_and_no_scratch_path(tmp_path, model):
    command = "MNNConvert -f ONNX --modelFile out.onnx --MNNModel out.mnn"
    text = run_cli("fix", "model.onnx", "-o", "out.onnx", "--html", "r.html", cwd=tmp_path)
    data = run_cli("fix", "model.onnx", "-o", "out.onnx", "--format", "json", cwd=tmp_path).stdout
    assert (text.returncode, json.loads(data)["commands"]) == (0, [command])
    assert command in text.stdout
    assert "out.mnn" in (tmp_path / "r.html").read_text()
    assert ".mobilediag-" not in data


def test_a_result_that_fails_on_mnn_is_kept_and_is_no_pass(tmp_path):
    model = built("float[8,64] x", "b = IsNaN (x) t = MatMul (x, w[64,64]) y = Where (b, x, t)", 17)
    result, _, _ = fixed(model, tmp_path, proof=True, converter="--weightQuantBits 2")
    assert (result.verdict, result.outcome, result.commands) == ("fail", "fixed", [])
    assert (tmp_path / "fixed.onnx").exists()


def test_without_mnn_the_proved_result_is_kept_and_is_no_pass(tmp_path, model):
    (tmp_path / "hidden").mkdir()
    (tmp_path / "hidden" / "MNN.py").write_text("raise ImportError('not installed')")
    done = run_cli("fix", model, "-o", tmp_path / "out.onnx", env=os.environ | {"PYTHONPATH": str(tmp_path / "hidden")})
    assert (done.returncode, "could not be checked on MNN" in " ".join(done.stdout.split())) == (2, True)
    assert "MNNConvert" not in done.stdout
    assert mobilediag.verify(tmp_path / "out.onnx").verdict == "pass"


def test_mnn_is_held_to_the_run_that_proved_the_result(tmp_path, model, monkeypatch):
    fed, run_onnx = [], Engine.run_onnx

    def recorded(engine, path, feeds, *arguments, **options):
        fed.append((str(path), [array.tobytes() for array in feeds.values()]))
        return run_onnx(engine, path, feeds, *arguments, **options)

    monkeypatch.setattr(Engine, "run_onnx", recorded)
    assert mobilediag.fix(model, tmp_path / "out.onnx").verdict == "pass"
    on_result = [feeds for path, feeds in fed if path.endswith("out.onnx")]
    assert on_result.count(on_result[0]) == 1
