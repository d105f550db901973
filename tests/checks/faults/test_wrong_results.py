"""The wrong-result rules against the recorded cases and the installed MNN."""

import numpy as np
import pytest

from mobilediag import scan
from mobilediag.target import releases
from testkit.hazard_graphs import MAKERS, judged_by_mnn, sweep
from testkit.support import parse, recorded, save

FLIP = """g (float[{batch},3,6,5] x) => (float[{batch},3,6,5] y)
<int64[1] s = {{-1}}, int64[1] e = {{-100}}, int64[1] a = {{{axis}}}, int64[1] t = {{-1}}>
{{ y = Slice (x, s, e, a, t) }}"""
CROP = "g (float[2,6] x) => (float[2,4] y) <int64[4] p = {0,-1,0,-1}> { y = Pad (x, p) }"
WRITE_PAST_THE_END = ("reverse-slice", "constant-pad")  # which may leave the values right


def found(path, rule, **options):
    return [finding for finding in scan(path, **options).findings if finding.rule == rule]


@pytest.mark.parametrize("case", recorded("hazards.jsonl"), ids=lambda case: case["id"])
def test_recorded_hazards_in_both_file_types(case, tmp_path, engine):
    paths = [save(tmp_path, case["onnx"])]
    if case["on_3.6.1"] not in ("does not convert", "does not run"):
        paths.append(engine.convert(paths[0]))
    for path in paths:
        # A .mnn file doesn't record the auto_pad that could make this crop right.
        severity = "warning" if path.endswith(".mnn") and case["id"] == "conv-transpose-output-shape-13" else "error"
        assert [finding.severity for finding in found(path, case["rule"])] == [severity] * case["fires"]


@pytest.mark.parametrize("rule", MAKERS)
def test_a_rule_fires_on_the_graphs_that_mnn_gets_wrong(rule, engine, monkeypatch):
    engine.restart()
    target, outcomes = {"backend": "cpu", "mnn": engine.version}, []
    monkeypatch.setattr(engine, "timeout", 15)  # MNN may hang in a heap that it has overwritten, which counts as wrong
    for case in sweep(engine, rule, 20, 0):
        flagged = bool(found(case.path, rule, **target))
        outcomes.append((case.correct, flagged))
        if flagged and rule in WRITE_PAST_THE_END:
            engine.restart()  # so that no graph pays for the one before
    assert (False, True) in outcomes
    assert (True, False) in outcomes
    assert (False, False) not in outcomes
    assert rule in WRITE_PAST_THE_END or (True, True) not in outcomes


@pytest.mark.parametrize(
    "text",
    [
        "g (bool[2,4,6] c, float[2,4,6] a, float[6] b) => (y) { n = Not (c) y = Where (n, b, a) }",
        "g (float[2,3,6,5] x) => (y) <int64[6] i = {5,4,3,2,1,0}> { y = Gather <axis = 2> (x, i) }",
        """g (float[3,3,6,5] x) => (y) <int64[8] p = {1,0,0,0,0,0,0,0}, int64[8] q = {0,0,1,0,0,0,0,0}> {
          t = Pad <mode = "edge"> (x, p) y = Pad <mode = "edge"> (t, q) }""",
        """g (float[3,1,5,4] a, float[1,3,4,2] b) => (y) <int64[4] s = {3,3,5,4}> {
          e = Expand (a, s) y = MatMul (e, b) }""",
        """g (float[1,1,8,8] x) => (y) <float[1,2,3,3] w = {1,2,3,4,5,6,7,8,9,9,8,7,6,5,4,3,2,1}> {
          y = ConvTranspose <strides = [2, 2], pads = [1,1,0,0], kernel_shape = [3, 3]> (x, w) }""",
    ],
)
def test_the_suggested_forms_are_right_in_mnn(text, engine):
    engine.restart()
    model, rng = parse(text), np.random.default_rng(0)
    feeds = {}
    for info in model.graph.input:
        values = rng.standard_normal([dim.dim_value for dim in info.type.tensor_type.shape.dim]).astype(np.float32)
        feeds[info.name] = values > 0 if info.name == "c" else values
    case = judged_by_mnn(engine, model, feeds)
    assert case.correct
    assert scan(case.path).verdict == "pass"


@pytest.mark.parametrize("axis", [0, 3])
def test_a_flip_that_an_assumed_batch_hides_is_a_warning(axis, tmp_path, engine):
    path = save(tmp_path, FLIP.format(batch="N", axis=axis))
    (finding,) = found(path, "reverse-slice")
    assert finding.severity == "warning"
    assert "from 2 on" in finding.message
    assert found(engine.convert(path), "reverse-slice", shapes={"x": (2, 3, 6, 5)})[0].severity == "error"
    assert not found(path, "reverse-slice", dims={"N": 1})
    assert [finding.severity for finding in found(path, "reverse-slice", dims={"N": 2})] == ["error"]


def test_a_where_that_an_assumed_batch_hides_is_a_warning(tmp_path):
    text = "g (bool[N,4] c, float[N,4] a, float[{}] b) => (float[N,4] y) {{ y = Where (c, a, b) }}"
    assert [each.severity for each in found(save(tmp_path, text.format("1,4")), "where-broadcast")] == ["warning"]
    assert not found(save(tmp_path, text.format("N,4")), "where-broadcast")


def test_a_fault_names_its_releases_and_the_upgrade(tmp_path):
    crop = save(tmp_path, CROP)
    assert releases.describe(found(crop, "constant-pad")[0].releases) == f"3.4.0 to {releases.newest()}"
    assert not found(crop, "constant-pad", mnn="3.3.0")
    text = "g (float[3,2] x, float[1,2] u) => (float[3,2] y) <int64[1,1] i = {-1}> { y = ScatterND (x, i, u) }"
    assert found(save(tmp_path, text), "negative-index", mnn="3.0.0")[0].upgrade == "3.0.3"
    assert not found(save(tmp_path, text), "negative-index")
