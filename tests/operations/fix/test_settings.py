"""`fix` under a configuration, with --static, and with inputs that have a stored default."""

import numpy as np
import onnx
import pytest

import mobilediag
from testkit.fix_trials import OLD, feeds_for, fixed, keeps_outputs
from testkit.model_texts import TILE, UPSAMPLE
from testkit.support import parse, run_cli, save

HEALTHY = "g (float[batch,length] x) => (float[batch,length] y) { y = Relu (x) }"


def configuration(folder, text):
    (folder / "mobilediag.toml").write_text(text)
    return folder / "mobilediag.toml"


def declared(infos):
    return [[dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim] for info in infos]


@pytest.mark.parametrize(
    ("text", "options", "shape"),
    [
        ("dims = { batch = 2, length = 77, other = 5 }", {"dims": {"batch": 3}}, [3, 77]),
        ('shapes = { x = "2x77" }', {"dims": {"batch": 3}}, [3, 77]),
        ("dims = { batch = 2, length = 77 }", {"shapes": {"x": (4, 5)}}, [4, 5]),
        ("dims = { batch = 2, length = 77 }", {"inputs": {"x": np.ones((4, 5), np.float32)}}, [4, 5]),
    ],
)
def test_options_override_only_the_sizes_that_they_name(tmp_path, text, options, shape):
    result, _, output = fixed(parse(HEALTHY), tmp_path, config=configuration(tmp_path, text), static=True, **options)
    graph = onnx.load(output).graph
    assert (result.outcome, declared(graph.input), declared(graph.output)) == ("fixed", [shape], [shape])


def test_static_on_a_healthy_model_is_reported_and_done_once(tmp_path):
    first = run_cli("fix", save(tmp_path, HEALTHY), "-o", tmp_path / "a.onnx", "--static", "--shape", "2x3")
    assert first.returncode == 0 and "as a whole" in first.stdout and "--no-proof" not in first.stdout
    assert mobilediag.fix(tmp_path / "a.onnx", dry_run=True, static=True).outcome == "unchanged"


def test_the_result_suits_every_configured_target(tmp_path):
    text = 'targets = [{ backend = "opencl-buffer", mnn = "3.6.1" }, { backend = "vulkan", mnn = "3.6.1" }]'
    config = configuration(tmp_path, text)
    result, source, output = fixed(parse(UPSAMPLE), tmp_path, config=config)
    assert [bool(scan.findings) for scan in mobilediag.scan_many([source], config=config).models] == [False, True]
    assert not any(scan.findings for scan in mobilediag.scan_many([output], config=config).models)
    assert [other.after.target.backend for other in result.other_targets] == ["vulkan"]
    assert not fixed(parse(UPSAMPLE), tmp_path, config=config, backend="opencl-buffer")[0].rewrites


def test_an_error_on_a_later_target_fails_the_run(tmp_path):
    config = configuration(tmp_path, 'targets = [{ backend = "metal", mnn = "3.6.1" }, { mnn = "2.8.2" }]')
    text = """g (float[80,1,1,4] x, int64[4] r) => (float[80,200,30,4] y) <int64[4] r = {1,200,30,1}> {
        y = Tile (x, r) }"""
    result, source, _ = fixed(parse(text), tmp_path, config=config)
    assert (result.after.verdict, result.verdict) == ("pass", "fail")
    assert [target.mnn for target in result.left[0].targets] == ["2.8.2"]
    done = run_cli("fix", source, "--dry-run", cwd=tmp_path)
    assert done.returncode == 1 and "Metal 2.8.2" in done.stdout


DEFAULTS = {
    "repeats": (
        "g (float[16,1,12,1,4] x, int64[5] k) => (float[?,?,?,?,?] y) <int64[5] k = {1,6,1,5,1}> { y = Tile (x, k) }",
        [1, 2, 1, 3, 1],
    ),
    "a shape further up": (
        """g (float[768] x, int64[5] k) => (float[?,?,?,?,?] y) <int64[5] k = {16,1,12,1,4}, int64[5] r = {1,6,1,5,1}> {
        s = Abs (k)  t = Reshape (x, s)  y = Tile (t, r) }""",
        [12, 1, 16, 1, 4],
    ),
    "indices": (
        "g (float[3,4] x, int64[2,1] k) => (float[2,4] y) <int64[2,1] k = {-1,0}> { y = GatherND (x, k) }",
        [[1], [-2]],
    ),
}


@pytest.mark.parametrize("name", DEFAULTS)
def test_an_input_with_a_stored_value_is_frozen_only_by_static(tmp_path, name):
    text, other = DEFAULTS[name]
    result, source, output = fixed(model := parse(text), tmp_path, **OLD)
    assert not result.rewrites and any("'k', so it needs --static" in left.reason for left in result.left)
    assert not any(finding.fixable for finding in mobilediag.scan(source, **OLD).findings)
    assert keeps_outputs(result, source, output, feeds_for(model) | {"k": np.array(other)})
    result, source, output = fixed(model, tmp_path, static=True, proof=True, **OLD)
    assert result.rewrites and [info.name for info in onnx.load(output).graph.input] == ["x"]


def test_weights_that_are_inputs_stay_so_through_a_rewrite(tmp_path):
    text = """g (float[2,3] a, float[2,2] w) => (float[3,2] y) <float[2,2] w = {1,2,3,4}> {
        y = Gemm <transA = 1> (a, w) }"""
    result, source, output = fixed(model := parse(text), tmp_path)
    assert result.rewrites
    assert keeps_outputs(result, source, output, feeds_for(model) | {"w": np.eye(2, dtype=np.float32)})


def test_before_ir_version_4_an_initializer_is_final(tmp_path):
    model = parse(TILE.replace(" x)", " x, int64[5] r)", 1), 9)
    model.ir_version = 3
    assert fixed(model, tmp_path, **OLD)[0].rewrites


@pytest.mark.parametrize(("named", "also"), [(None, ["3.0.0"]), ("3.6.1", [])])
def test_without_a_release_the_result_suits_the_installed_one_too(tmp_path, monkeypatch, named, also):
    monkeypatch.setattr("importlib.metadata.version", lambda _: "3.0.0")
    path = save(tmp_path, "g (float[n,6] x) => (y) { y = Shape <start = 1> (x) }")  # which 3.0.0 ignores
    result = mobilediag.fix(path, mnn=named, dry_run=True)
    assert [other.after.target.mnn for other in result.other_targets] == also
    assert [each.rewrite for each in result.rewrites] == ["slice-shape"] * len(also)
