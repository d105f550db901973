"""The installed MNN counts the regions and computes the results."""

import re

import pytest

import mobilediag
from mobilediag.base.rule_pages import all_rules
from mobilediag.checks import is_about_cost
from mobilediag.formats.onnx.writer import with_weights
from testkit.fix_trials import feeds_for, fixed, keeps_outputs, run, same
from testkit.support import MODELS, SAMPLES, parse, recorded

WRONG = [case for case in recorded("hazards.jsonl") if case["fires"] and case["rule"] != "unsupported-op"]
HIGH = "int64[10] high = {2,2,2,2,2,2,2,2,2,2}, int64[1] flat = {-1}"
MORE = {
    "arithmetic at rank 10": f"""g (float[1024] x, float[2,1,2,1,2] s) => (float[?] y)
        <{HIGH}, int64[2] axes = {{1,4}}> {{
        a = Reshape (x, high)  b = Mul (a, s)  c = Tanh (b)  d = Softmax <axis = 3> (c)  e = Concat <axis = 2> (d, a)
        f = ReduceSum (e, axes)  y = Reshape (f, flat) }}""",
    "movement at rank 10": f"""g (float[1024] x) => (float[?] y, float[?] z)
        <{HIGH}, int64[10] r = {{1,2,1,1,1,1,1,1,1,3}},
        int64[20] p = {{0,0,1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,0,0}}, int64[3] i = {{1,0,1}}> {{
        a = Reshape (x, high)  b = Tile (a, r)  c = Pad (b, p)  d, e = Split <axis = 1> (c)
        f = Gather <axis = 4> (d, i)
        g = MatMul (a, a)  y = Reshape (f, flat)  h = Reshape (e, flat)  k = Reshape (g, flat)
        z = Concat <axis = 0> (h, k) }}""",
    "flip of two axes": """g (float[2,3,9,8] x) => (float[2,3,3,8] y) <int64[2] s = {8,-1}, int64[2] e = {5,-99},
        int64[2] a = {2,3}, int64[2] t = {-1,-1}> { y = Slice (x, s, e, a, t) }""",
    "crop and mirror": """g (float[1,2,6,6] x) => (float[1,2,7,6] y) <int64[8] p = {0,0,-1,2,0,0,2,-2}> {
        y = Pad <mode = "reflect"> (x, p) }""",
    "3-D average of a batch": """g (float[2,2,4,5,5] x) => (float[2,2,2,3,3] y) {
        y = AveragePool <kernel_shape = [3,3,3], strides = [2,2,2], pads = [1,1,1,1,1,1]> (x) }""",
    "transposed gemm": """g (float[2,3] a) => (float[3,2] y) <float[2,2] w = {1,2,3,4}> {
        y = Gemm <transA = 1> (a, w) }""",
    "reflected grid": """g (float[1,2,5,6] x, float[1,7,7,2] p) => (float[1,2,7,7] y) {
        y = GridSample <padding_mode = "reflection"> (x, p) }""",
    "padding as long as the kernel": """g (float[1,2,7,5] x) => (float[1,2,19,6] y) <float[2,1,3,1] w = {1,2,3,4,5,6}> {
        y = ConvTranspose <group = 2, strides = [3,2], output_shape = [19,6]> (x, w) }""",
    "last index of floats": """g (float[4,9,3] x) => (int64[4,3] y) {
        r = Round (x)  y = ArgMin <axis = 1, keepdims = 0, select_last_index = 1> (r) }""",
    "dilated maximum": """g (float[1,3,7,6] x) => (float[1,3,7,6] y) {
        y = MaxPool <kernel_shape = [2,2], strides = [1,1], dilations = [2,2], pads = [1,1,1,1]> (x) }""",
    "slope on the last axis": """g (float[2,3,3] x) => (float[2,3,3] y) <float[3] s = {1,2,3}> { y = PRelu (x, s) }""",
    "log of large exponentials": """<ir_version: 8, opset_import: ["" : 18]> g (float[6,5] x) => (float[6,1] y)
        <int64[1] a = {1}, float k = {100}> { t = Mul (x, k)  y = ReduceLogSumExp (t, a) }""",
    "last index": "g (int32[30,9] x) => (int64[30,1] y) { y = ArgMax <axis = 1, select_last_index = 1> (x) }",
}


def regions(engine, path):
    return [command.regions for command in engine.trace(engine.convert(path)) if command.type == "Raster"]


@pytest.mark.parametrize("text", [*(c["onnx"] for c in WRONG), *MORE.values()], ids=[*(c["id"] for c in WRONG), *MORE])
def test_mnn_is_right_after_the_fix(engine, tmp_path, text):
    result, source, output = fixed(model := parse(text), tmp_path, mnn="3.6.1")
    assert not is_about_cost(result.rewrites[0].rule) and result.verdict == "pass"
    feeds = feeds_for(model)
    assert keeps_outputs(result, source, output, feeds)
    assert same(run(source, feeds), engine.run_mnn(engine.convert(output), feeds).outputs, 1e-3)


@pytest.mark.parametrize("rule", [rule.name for rule in all_rules().values() if rule.rewrites])
def test_the_example_on_a_rules_page_is_fixed_as_scan_says(tmp_path, rule):
    page = all_rules()[rule]
    model = parse(re.search(r"```onnx\n(.*?)```", page.page, re.DOTALL)[1])
    result, source, output = fixed(model, tmp_path, **page.example)
    assert rule not in [finding.rule for finding in result.after.findings]
    assert keeps_outputs(result, source, output, feeds_for(model))
    finding = next(f for f in mobilediag.scan(source, **page.example).findings if f.rule == rule)
    done = next(item for item in result.rewrites if item.rule == rule)
    assert (finding.places[0].count_after_fix, finding.suggestion.onnx) == (done.after, done.steps.onnx)


@pytest.mark.parametrize(("backend", "release"), [("metal", "2.8.2"), ("vulkan", "3.6.1")])
def test_no_recorded_case_keeps_a_costly_raster_or_loop(engine, tmp_path, backend, release):
    for case in recorded("regions.jsonl"):
        before = case["mnn"][release]
        if max([*before["rasters"], *(commands for _, commands in before["loops"])], default=0) >= 100:
            result, source, output = fixed(model := parse(case["onnx"]), tmp_path, backend=backend, mnn=release)
            after = regions(engine, output) if release == engine.version else [r.regions for r in result.after.rasters]
            assert max([*after, *(loop.commands for loop in result.after.loops)]) < 100, case["id"]
            assert keeps_outputs(result, source, output, feeds_for(model)), case["id"]


def test_the_original_report(engine, tmp_path):
    source = with_weights(MODELS / "affine_warp.onnx", tmp_path / "warp.onnx")
    result = mobilediag.fix(source, tmp_path / "fixed.onnx")
    before, after = next(cost.regions for cost in result.costs if cost.mnn == "2.8.2")
    assert (result.outcome, before) == ("fixed", 1_597_452) and after <= 40
    assert max(loop.iterations for loop in result.after.loops) <= 64
    assert sum(regions(engine, tmp_path / "fixed.onnx")) == result.after.totals.regions


def test_a_converted_file_gets_advice_but_is_not_fixable(engine):
    converted = engine.convert(SAMPLES / "affine_warp.onnx")
    tile, product = mobilediag.scan(converted).findings[:2]
    assert "Remove the Tile" in tile.suggestion.summary and not tile.fixable
    assert ".reshape(64, 8320, 2) @ " in product.suggestion.pytorch and not product.fixable
    with pytest.raises(mobilediag.MobilediagError, match="only an ONNX model"):
        mobilediag.fix(converted, dry_run=True)
