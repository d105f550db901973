"""Bad input gets one line that names the file and the cause, and exit status 2."""

import random

import onnx
import pytest
from onnx import helper

import mobilediag
from mobilediag import MobilediagError
from mobilediag.base.limits import MAX_NESTING
from testkit.fuzz import fuzzed
from testkit.random_graphs import random_model
from testkit.support import SAMPLES, parse, run_cli, save

HEALTHY = (SAMPLES / "healthy.onnx").read_bytes()


def from_text(text):
    return parse(text).SerializeToString()


BAD_FILES = {
    "missing": (None, "No such file"),
    "empty": (b"", "empty"),
    "truncated": (HEALTHY[: len(HEALTHY) // 2], "truncated"),
    "text": (b"<!DOCTYPE html><title>404</title>", "not an ONNX model"),
    "zeros": (bytes(4096), "not an ONNX model"),
    "noise": (random.Random(1).randbytes(4096), "not an ONNX model"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
    "cycle": (from_text("g (float[2] x) => (float[2] y) { a = Add (x, y)  y = Relu (a) }"), "cycle"),
    "dangling": (from_text("g (float[2] x) => (float[2] y) { y = Add (x, ghost) }"), "'ghost'"),
    "attribute": (from_text('g (float[1,2] x) => (float[2] y) { y = Squeeze <axes = "x"> (x) }'), "wrong type"),
    "mismatch": (from_text("g (float[2] x, float[3] z) => (float[2] y) { y = Add (x, z) }"), "[2] and [3]"),
}


def assert_refused(run, name, cause):
    assert (run.returncode, run.stdout) == (2, "")
    (line,) = run.stderr.splitlines()
    assert name in line
    assert cause in line


@pytest.mark.parametrize("kind", BAD_FILES)
def test_bad_file(tmp_path, kind):
    content, cause = BAD_FILES[kind]
    if content is not None:
        (tmp_path / "bad.onnx").write_bytes(content)
    assert_refused(run_cli("scan", tmp_path / "bad.onnx"), "bad.onnx", cause)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        (["--shape", "image:1x3x32"], "[batch,3,32,32]"),
        (["--shape", "image:1x4x32x32"], "[batch,3,32,32]"),
        (["--shape", "img:1x3x32x32"], "'image'"),
        (["--dim", "bacth=2"], "batch"),
    ],
)
def test_sizes_that_do_not_fit_the_inputs(option, cause):
    assert_refused(run_cli("scan", SAMPLES / "healthy.onnx", *option), "healthy.onnx", cause)


def test_sizes_that_do_not_fit_a_later_node(tmp_path):
    path = save(tmp_path, "g (float[n,w] x) => (float[?,?] y) <int64[2] s = {-1,7}> { y = Reshape (x, s) }")
    assert_refused(run_cli("scan", path, "--shape", "x:2x5"), "model.onnx", "Reshape 'y' gets [2,5]")
    assert_refused(run_cli("scan", path), "model.onnx", "give --shape or --dim")


def test_no_cut_of_a_model_passes(tmp_path):
    data = (SAMPLES / "affine_warp.onnx").read_bytes()
    for length in range(len(data)):
        (tmp_path / "cut.onnx").write_bytes(data[:length])
        with pytest.raises(MobilediagError):
            mobilediag.scan(tmp_path / "cut.onnx")


def test_fuzzing_finds_no_crash_under_caps_on_time_and_memory(tmp_path):
    paths = [tmp_path / f"{seed}.onnx" for seed in range(100)]
    for seed, path in enumerate(paths):
        onnx.save(random_model(seed), path)
    assert min(fuzzed(1000, tmp_path, [*paths, *SAMPLES.glob("*.onnx")])) > 100


def test_nesting_past_the_limit(tmp_path):
    result = helper.make_tensor_value_info("y", 1, [1])
    model = parse("g (float[1] x) => (float[1] y) <bool c = {1}> { y = Relu (x) }")
    leaf = helper.make_graph(model.graph.node, "leaf", [], [result])
    for _ in range(MAX_NESTING + 1):
        inner = helper.make_graph(model.graph.node, "inner", [], [result])
        model.graph.node[0].CopyFrom(helper.make_node("If", ["c"], ["y"], then_branch=inner, else_branch=leaf))
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(MobilediagError, match="nest more than 16 deep"):
        mobilediag.scan(tmp_path / "model.onnx")


def test_functions_that_expand_past_the_limit(tmp_path):
    header = '<domain: "f", opset_import: ["" : 17, "f" : 1]>'
    levels = "".join(f"{header} F{i} (a) => (c) {{ b = f.F{i + 1} (a)  c = f.F{i + 1} (b) }}" for i in range(40))
    text = f"""<ir_version: 8, opset_import: ["" : 17, "f" : 1]> g (float[1] x) => (float[1] y) {{ y = f.F0 (x) }}
    {levels} {header} F40 (a) => (c) {{ c = Relu (a) }}"""
    with pytest.raises(MobilediagError, match="1,000,000 nodes"):
        mobilediag.scan(save(tmp_path, text))


def test_a_constant_past_the_limit_is_not_folded(tmp_path):
    text = """g (float[8] x) => (float[?] y) <int64[1] huge = {100000000000}> {
        ones = ConstantOfShape <value = int64[1] {8}> (huge)  size = ReduceMax (ones)  y = Reshape (x, size) }"""
    result = mobilediag.scan(save(tmp_path, text))
    assert result.verdict == "fail"
    assert any("too large to compute" in finding.message for finding in result.findings)


@pytest.mark.parametrize("name", ["MODEL.ONNX", "my model.onnx", "模型 1.onnx", "no_suffix"])
def test_names_as_people_save_them(tmp_path, name):
    (tmp_path / name).write_bytes(HEALTHY)
    run = run_cli("scan", tmp_path / name)
    assert (run.returncode, name in run.stdout) == (0, True)


def test_an_attributes_name_that_is_not_utf_8(tmp_path):
    text = """g (float[2,4,6] c, float[2,4,6] a, float[6] b) => (y) <float z = {0}> {
        m = Greater (c, z)  y = Where <oddity = 1> (m, a, b) }"""
    (tmp_path / "model.onnx").write_bytes(from_text(text).replace(b"oddity", b"odd\xa3ty"))
    (finding,) = mobilediag.scan(tmp_path / "model.onnx").findings
    assert (finding.rule, finding.fixable) == ("where-broadcast", True)
