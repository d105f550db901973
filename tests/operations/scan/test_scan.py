"""`mobilediag scan` as a user runs it."""

import json
import re

import pytest

import mobilediag
from mobilediag.backends import raster_cost
from mobilediag.base.rule_pages import all_rules
from mobilediag.checks import run_checks
from mobilediag.checks.cost.region_explosion import raster_severity
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.loading import analyse
from mobilediag.target import Target, parse_target, releases
from testkit.random_graphs import random_model
from testkit.support import MODELS, SAMPLES, run_cli, save

ORDINARY = ["flow_upsample", "llama_gqa", "mobilenet_v2", "rtdetr", "segformer_b0", "swin_t", "vit_base"]


def found(result, rule):
    return [finding for finding in result.findings if finding.rule == rule]


def unanalysed_severities(path):
    """As the rule gives them. A report shows them only once the op's own error is ignored."""
    return [finding.severity for finding in run_checks(analyse(path, Target(), Sizes()), ["unanalysed-ops"])]


def test_the_original_report_blames_the_three_tiles():
    run = run_cli("scan", MODELS / "affine_warp.onnx")
    assert run.returncode == 1
    for expected in ("64 x 104 x 80 = 532,480", "2.8.2 and 2.8.3", "/Tile ", "/Tile_1", "/Tile_2", "--mnn"):
        assert expected in run.stdout


def test_json_follows_the_contract():
    run = run_cli("scan", MODELS / "affine_warp.onnx", "--mnn", "2.8.2", "--format", "json")
    document = json.loads(run.stdout)
    (model,) = document["models"]
    assert (document["schema"], model["verdict"]) == (1, "fail")
    assert model["target"] == {
        "backend": "metal",
        "mnn": "2.8.2",
        "precision": "normal",
        "memory": "normal",
        "converter": [],
    }
    assert (model["totals"]["regions"], model["totals"]["rasters"]) == (1_597_452, 12)
    assert [row["nodes"][0] for row in model["rasters"] if row["regions"] == 532_480] == ["/Tile", "/Tile_1", "/Tile_2"]
    assert (532_480, 1, ["/MatMul"]) in [(row["iterations"], row["commands"], row["nodes"]) for row in model["loops"]]
    first = model["findings"][0]
    assert (first["rule"], first["severity"], len(first["nodes"])) == ("region-explosion", "error", 3)


def test_on_the_newest_release_only_the_matmul_remains():
    result = mobilediag.scan(MODELS / "affine_warp.onnx", mnn="3.6.1")
    assert result.verdict == "pass"
    assert [(f.rule, f.severity, f.places[0].count) for f in result.findings if f.severity != "note"] == [
        ("high-rank-matmul", "warning", 532_480)
    ]


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_models_pass(name):
    result = mobilediag.scan(MODELS / f"{name}.onnx")
    assert (result.verdict, result.totals.unanalysed) == ("pass", 0)


def test_the_healthy_sample_has_no_findings_and_says_what_was_assumed():
    run = run_cli("scan", SAMPLES / "healthy.onnx")
    assert run.returncode == 0
    assert "no findings" in run.stdout
    assert re.search(r"assumed +batch=1", run.stdout)


@pytest.mark.parametrize(
    ("backend", "mnn", "severity", "upgrade"),
    [
        ("metal", "2.8.3", "error", "2.8.4"),
        ("metal", "3.6.1", "note", ""),
        ("opencl-buffer", "3.6.1", "note", ""),
        ("vulkan", "3.6.1", "error", ""),
    ],
)
def test_severity_follows_the_cost_on_the_target(backend, mnn, severity, upgrade):
    (finding,) = found(mobilediag.scan(MODELS / "repeat_upsample.onnx", backend=backend, mnn=mnn), "region-explosion")
    assert (finding.severity, finding.upgrade, finding.releases) == (severity, upgrade, (mnn,))


def test_a_finding_says_how_it_grows():
    (finding,) = found(mobilediag.scan(SAMPLES / "video_patches.onnx"), "region-explosion")
    assert finding.growth == ["grows in step with batch: 2,048 at batch=2"]


def test_a_billion_regions_are_counted_without_listing_them(tmp_path):
    text = """g (float[1000,1,1,2,2,2] x) => (float[?,?,?,?,?,?] y) <int64[6] repeats = {1,1000,1000,1,1,1},
    int64[6] shape = {1000,1000,1000,2,2,2}> { r = Relu (x)  t = Tile (r, repeats)  s = Reshape (t, shape)  y = Relu (s) }"""  # noqa: E501
    result = mobilediag.scan(save(tmp_path, text), mnn="2.8.2", matrix=True)
    assert max(row.regions for row in result.rasters) == 10**9
    assert "1,000 x 1,000 x 1,000 = 1,000,000,000" in result.findings[0].message


def test_a_chain_deeper_than_pythons_stack(tmp_path):
    steps = "".join(f"t{i + 1} = Tile (s{i}, twice)  s{i + 1} = Slice (t{i + 1}, one, three) " for i in range(2000))
    text = f"""g (float[2] s0) => (float[2] s2000) <int64[1] twice = {{2}}, int64[1] one = {{1}}, int64[1] three = {{3}}>
    {{ {steps} }}"""  # noqa: E501
    assert mobilediag.scan(save(tmp_path, text)).totals.rasters == 4000


def test_unknown_is_never_a_pass(tmp_path):
    text = "g (float[4,4] x) => (int64[?,?] y) { found = NonZero (x)  y = Transpose (found) }"
    result = mobilediag.scan(save(tmp_path, text))
    (finding,) = found(result, "unanalysed-ops")
    assert (result.verdict, finding.severity, finding.nodes) == ("fail", "error", ["found", "y"])


def test_selecting_boxes_makes_regions_too(tmp_path):
    text = "g (float[1,100,4] boxes, float[1,2,100] scores) => (y) { y = NonMaxSuppression (boxes, scores) }"
    assert unanalysed_severities(save(tmp_path, text)) == ["error"]


def test_the_rest_of_the_graph_is_still_analysed(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 17, "mine" : 1]>
    g (float[2000,1,1,1] x) => (float[?] y) <int64[4] repeats = {1,2,1,1}> { t = Tile (x, repeats)  y = mine.Op (t) }"""
    result = mobilediag.scan(save(tmp_path, text))
    assert found(result, "region-explosion")[0].nodes == ["t"]
    assert (found(result, "unsupported-op")[0].nodes, found(result, "unanalysed-ops")) == (["y"], [])
    assert unanalysed_severities(result.path) == ["error"]


def test_the_worse_branch_counts(tmp_path):
    text = """g (float[2000,1,1,1] x, bool c) => (float[?,?,?,?] y) <int64[4] repeats = {1,2,1,1}> {
        y = If (c) <then_branch = a () => (float[?,?,?,?] p) { p = Concat <axis = 1> (x, x) },
                    else_branch = b () => (float[?,?,?,?] q) { q = Tile (x, repeats) }> }"""
    assert found(mobilediag.scan(save(tmp_path, text)), "region-explosion")[0].nodes == ["q"]


def test_skipping_releases_never_changes_what_is_found(tmp_path):
    """The rule lowers only the releases that could matter; here every one is lowered."""
    thresholds, hits = {"region-explosion": {"warning": 12}}, 0
    for seed in range(60):
        (path := tmp_path / "model.onnx").write_bytes(random_model(seed).SerializeToString())
        analysis = analyse(path, parse_target()[0], Sizes(), thresholds)
        reported = {n for f in run_checks(analysis, ["region-explosion"]) if f.severity != "note" for n in f.nodes}
        limits = analysis.thresholds("region-explosion")
        costly = {
            raster.nodes[0]
            for release in releases.known()
            for raster in analysis.on_release(release).plan.rasters
            if raster_severity(raster, raster_cost(raster, Target("metal", release)), limits) in ("error", "warning")
        }
        assert reported == costly, seed
        hits += bool(costly)
    assert hits > 5


@pytest.mark.parametrize(
    "rule", [rule for rule in all_rules().values() if rule.category != "faults"], ids=lambda rule: rule.name
)
def test_each_rules_example_fires(tmp_path, rule):
    assert re.findall(r"^## (.*)", rule.page, re.MULTILINE) == ["What", "Why", "Example", "Remedy"]
    (example,) = re.findall(r"```onnx\n(.*?)```", rule.page, re.DOTALL)
    assert found(mobilediag.scan(save(tmp_path, example), **rule.example), rule.name)


def test_rules_and_explain():
    assert all(name in run_cli("rules").stdout for name in ("region-explosion", "unanalysed-ops"))
    assert "64 x 104 x 80" in run_cli("explain", "region-explosion").stdout
    unknown = run_cli("explain", "region-explosions")
    assert (unknown.returncode, "did you mean region-explosion?" in unknown.stderr) == (2, True)
