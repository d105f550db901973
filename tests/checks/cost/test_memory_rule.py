import json

import pytest

import mobilediag
from testkit.support import save


def convolution(folder, side=640, name="model.onnx"):
    """The layer of alibaba/MNN#4782."""
    return save(
        folder,
        f"""g (float[1,256,{side},{side}] x) => (y) <int64[4] s = {{256,256,3,3}}> {{
            w = ConstantOfShape <value = float[1] {{0.01}}> (s)
            y = Conv <pads = [1,1,1,1]> (x, w)
        }}""",
        name,
    )


def found(path, **options):
    return [finding for finding in mobilediag.scan(path, **options).findings if finding.rule == "memory"]


def test_winograds_scratch_is_blamed_and_another_backend_named(tmp_path):
    result = mobilediag.scan(convolution(tmp_path), backend="opencl-buffer")
    (finding,) = result.findings
    assert result.memory.scratch == 2 * 4 * 256 * 640 * 640 * 2
    assert (result.memory.largest[0].kind, result.verdict) == ("scratch", "fail")
    assert [place.op_type for place in finding.places] == ["Conv"]
    assert "--backend vulkan" in finding.suggestion.summary
    assert "GB less" in finding.suggestion.summary


def test_each_remedy_has_its_own_owner_and_the_finding_its_backends_evidence(tmp_path):
    (finding,) = found(path := convolution(tmp_path), backend="opencl-buffer")
    owners = {choice.summary.split()[0]: choice.owner for choice in finding.suggestion.choices}
    assert owners == {"Convolve": "model", "Use": "app", "Convert": "app", "Export": "model"}
    assert finding.suggestion.summary == " Or: ".join(choice.summary for choice in finding.suggestion.choices)
    assert (finding.evidence, found(path, mnn="3.1.0")[0].evidence) == ("run", "source")


def test_metal_cuts_that_scratch_from_3_1_1(tmp_path):
    (finding,) = found(path := convolution(tmp_path), mnn="3.1.0")
    assert "Upgrade to MNN" in finding.suggestion.summary
    assert found(path, mnn="3.1.1") == []


@pytest.mark.parametrize(("side", "severities"), [(400, []), (500, ["warning"]), (640, ["error"])])
def test_it_warns_from_1_gb_and_fails_from_2(side, severities, tmp_path):
    assert [each.severity for each in found(convolution(tmp_path, side), backend="opencl-buffer")] == severities


def test_a_buffer_past_32_bits_fails_at_any_threshold(tmp_path):
    generous = {"memory": {"warning": 10**12, "error": 10**12}}
    for side, severities in ((1024, ["error"]), (1000, [])):  # Metal works out Winograd's bytes before it cuts them
        findings = found(convolution(tmp_path, side), thresholds=generous)
        assert [each.severity for each in findings if "32 bits" in each.message] == severities


def test_the_named_size_saves_what_it_says(tmp_path):
    text = """g (float[1,16,n,64] q) => (y) {
        k = Transpose <perm = [0,1,3,2]> (q) s = MatMul (q, k) p = Softmax (s) y = MatMul (p, q) }"""
    path = save(tmp_path, text)
    (finding,) = found(path, dims={"n": 4096})
    smaller, larger = (mobilediag.scan(path, dims={"n": n}).memory.session_bytes for n in (2048, 8192))
    assert "n=2048" in finding.suggestion.summary
    assert f"{smaller / 1e6:,.1f} MB in all" in finding.suggestion.summary
    assert finding.growth == [f"grows with n: {larger / 1e9:.1f} GB at n=8192"]


def test_a_budget_of_memory(tmp_path):
    path = convolution(tmp_path, 32)
    size = mobilediag.scan(path).memory.session_bytes
    over, within = (mobilediag.scan(path, thresholds={"budget": {"memory": most}}) for most in (size - 1, size))
    assert ([finding.rule for finding in over.findings], within.findings) == (["budget"], [])


def test_a_baseline_holds_the_memory_and_fails_when_a_finding_grows(scan, tmp_path):
    options = convolution(tmp_path), "--backend", "opencl-buffer"
    scan(*options, "--write-baseline", "base.json")
    assert json.loads((tmp_path / "base.json").read_text())["models"][0]["session_bytes"] > 2e9
    assert "PASS" in scan(*options, "--baseline", "base.json").out
    convolution(tmp_path, 700)
    out = " ".join(scan(*options, "--baseline", "base.json").out.split())
    assert "FAIL" in out
    assert "memory 2.3 GB -> 2.8 GB" in out


def test_diff_and_the_matrix_show_it(tmp_path):
    old, new = convolution(tmp_path, 32, "old.onnx"), convolution(tmp_path, 64)
    (change,) = (each for each in mobilediag.diff(old, new).targets[0].totals if each.name == "session_bytes")
    assert change.after > change.before
    assert sum(module.after for module in change.modules) == pytest.approx(change.after, rel=0.01)
    for verdict in (each for platform in mobilediag.scan(new, matrix=True).conclusions for each in platform.backends):
        assert verdict.session_bytes == mobilediag.scan(new, backend=verdict.backend).memory.session_bytes
