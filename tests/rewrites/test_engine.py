"""`fix` on whole models: bodies, functions, old opsets, several rounds and fixed sizes."""

import numpy as np
import onnx
import pytest

import mobilediag
from mobilediag.rewrites import compare_non_finite
from mobilediag.rewrites.engine.tensors import given
from testkit.fix_trials import OLD, feeds_for, fixed, run
from testkit.rewrite_cases import built
from testkit.support import parse, save

BRANCHES = """g (bool c, float[n,4] x) => (bool[n,4] y) {
    y = If (c) <then_branch = a () => (bool[n,4] t) { t = IsNaN (x) },
                else_branch = b () => (bool[n,4] t) { m = Neg (x)  t = IsInf (m) }> }"""


def op_types(path):
    return set(onnx.printer.to_text(onnx.load(path)).replace("(", " ").replace("<", " ").split())


def assert_cured(result, output, **target):
    assert (result.outcome, result.verdict) == ("fixed", "pass")
    onnx.checker.check_model(output, full_check=True)
    assert mobilediag.fix(output, dry_run=True, **target).outcome == "unchanged"


def test_both_branches_are_rewritten(tmp_path):
    text = """g (bool c, float[8,1,1,4] x) => (float[8,20,30,4] y) <int64[4] r = {1,20,30,1}> {
        y = If (c) <then_branch = a () => (float[8,20,30,4] t) { t = Tile (x, r) },
                    else_branch = b () => (float[8,20,30,4] t) { n = Neg (x)  t = Tile (n, r) }> }"""
    result, _, output = fixed(parse(text), tmp_path, **OLD)
    assert len(result.rewrites) == 2 and "Tile" not in op_types(output)


def test_a_loop_keeps_its_free_axis(tmp_path):
    text = """g (float[n,4] x) => (float[n,4] y) <int64 trips = {3}, bool go = {1}> {
        y = Loop (trips, go, x) <body = b (int64 i, bool c, float[n,4] s) => (bool d, float[n,4] t) {
            d = Identity (c)  h = Hardmax <axis = 0> (s)  t = Add (h, s) }> }"""
    result, source, output = fixed(model := parse(text), tmp_path, dims={"n": 3})
    feeds = feeds_for(model, {"n": 7})
    assert result.outcome == "fixed" and "Hardmax" not in op_types(output)
    assert np.array_equal(run(source, feeds)["y"], run(output, feeds)["y"])


@pytest.mark.parametrize("taken", [True, False])
def test_the_proof_catches_a_wrong_rewrite_in_either_branch(tmp_path, monkeypatch, taken):
    right = compare_non_finite.REWRITE

    def write(draft):
        return (given(draft) > 0).output() if draft.node.op_type == "IsInf" else right.write(draft)

    monkeypatch.setattr(compare_non_finite, "REWRITE", right._replace(write=write))
    result = mobilediag.fix(save(tmp_path, BRANCHES), tmp_path / "out.onnx", inputs={"c": np.array(taken)})
    assert result.outcome == "disproved"


def test_a_shape_that_depends_on_data_stops_no_elementwise_rewrite(tmp_path):
    text = "g (float[6] x, bool[6] c) => (bool[k] y) { t = Compress (x, c) y = IsNaN (t) }"
    result, _, output = fixed(parse(text), tmp_path)
    assert result.outcome == "fixed" and "IsNaN" not in op_types(output)


def test_local_functions_are_inlined(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 17, "own" : 1]> g (float[4] x) => (float[4] y) { y = own.Twice (x) }
        <domain: "own", opset_import: ["" : 17]> Twice (a) => (b) { b = Add (a, a) }"""
    result = mobilediag.fix(save(tmp_path, text), output := tmp_path / "out.onnx")
    assert_cured(result, output)
    assert result.before.verdict == "fail" and result.proof


def test_an_old_opset_is_raised(tmp_path):
    result, _, output = fixed(parse("g (float[3,4] x) => (float[3,4] y) { y = Hardmax (x) }", 7), tmp_path)
    assert_cured(result, output)
    assert onnx.load(output).opset_import[0].version == 9


def test_a_fused_op_is_one_finding_and_what_follows_is_analysed(tmp_path):
    model = built("float[8,1,1,4] x", "t = com.microsoft.BiasGelu (x, w[4]) y = Tile (t, [1,20,30,1])", 17)
    onnx.save(model, path := tmp_path / "fused.onnx")
    findings = {finding.rule: finding for finding in mobilediag.scan(path, **OLD).findings}
    assert "unanalysed-ops" not in findings and "region-explosion" in findings
    assert findings["unsupported-op"].fixable and "Erf(" in findings["unsupported-op"].suggestion.onnx
    assert fixed(model, tmp_path, **OLD)[0].verdict == "pass"


def test_static_cures_a_frozen_axis(tmp_path):
    model = parse("g (float[n,4] x) => (float[2,4] y) <int64[2] s = {2,4}> { y = Reshape (x, s) }")
    left = mobilediag.fix(save(tmp_path, onnx.printer.to_text(model)), dry_run=True, dims={"n": 2}).left
    assert [(each.rule, "--static" in each.reason) for each in left] == [("frozen-axis", True)]
    result, _, output = fixed(model, tmp_path, dims={"n": 2}, static=True)
    assert_cured(result, output)
