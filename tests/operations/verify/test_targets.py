"""Where `verify` runs, what it says about that, and that neither this machine's faults nor the target's mislead it."""

import os
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from mobilediag import MobilediagError, verify
from mobilediag.checks.faults import all_faults
from mobilediag.operations.verify.emulation import HalfRun
from mobilediag.report.sheet import as_text
from mobilediag.report.verify_sheet import sheet
from mobilediag.runtime.errors import MnnRunError
from mobilediag.runtime.runs import this_machine
from mobilediag.runtime.tools.engine import ToolEngine
from testkit.runtime_models import CRASHING, RUNTIME_SAMPLES, SIZED_BY_DATA, blamed
from testkit.stand_ins import StandIns, needs_a_shell
from testkit.support import SAMPLES, parse, save

HEALTHY, OVERFLOWING = SAMPLES / "healthy.onnx", RUNTIME_SAMPLES / "fp16_overflow.onnx"
on_x86 = pytest.mark.skipif(not this_machine().x86, reason="only x86-64 has these faults")


def text_of(result):
    return " ".join(as_text(sheet(result)).split())


@pytest.mark.parametrize(
    ("options", "emulated"),
    [
        ({}, True),
        ({"backend": "opencl", "emulate": True}, True),
        ({"precision": "high"}, False),
        ({"backend": "cpu"}, False),
    ],
)
def test_half_precision_is_emulated_where_the_target_has_it(options, emulated):
    result = verify(OVERFLOWING, **options)
    assert (result.verdict, result.emulation is not None) == ("fail" if emulated else "pass", emulated)
    assert (result.ran.backend, result.ran.half, "half precision emulated" in text_of(result)) == (
        "cpu",
        False,
        emulated,
    )


def test_the_report_says_what_was_not_checked():
    text = text_of(verify(HEALTHY, mnn="2.9.0", memory="low"))
    assert all(words in text for words in ("Metal's own kernels", "the memory mode low", "MNN 2.9.0, the target's"))


def test_a_backend_that_the_engine_lacks_is_refused():
    with pytest.raises(MobilediagError, match="has no Vulkan"):
        verify(HEALTHY, backend="vulkan")
    with pytest.raises(MobilediagError, match="can't go with --tools"):
        verify(HEALTHY, emulate=True, tools=".")


def test_a_fault_of_the_targets_backend_fails_though_this_cpu_agrees(tmp_path):
    fault = all_faults()["same-padded-pool"]
    path = save(tmp_path, fault.example, opset=fault.opset)
    result = verify(path, backend=fault.backends[0], emulate=True, precision="high")
    assert all(output.passed for output in result.outputs)
    assert (result.verdict, [problem.kind for problem in result.problems]) == ("fail", ["known-fault"])


def test_an_op_that_the_targets_release_lacks_fails(tmp_path):
    path = save(tmp_path, "g (float[8] x, float[1] k) => (float[8] y) { c = CastLike (x, k)  y = Sin (c) }")
    assert verify(path, precision="high").verdict == "pass"
    assert blamed(verify(path, precision="high", mnn="2.8.2")) == [("known-fault", "c")]


def test_a_fault_that_the_run_shows_is_reported_once(tmp_path):
    assert [node for _, node in blamed(verify(save(tmp_path, CRASHING)))] == ["flip"]


@needs_a_shell
def test_a_gpus_fault_is_told_from_the_converters(tmp_path, monkeypatch):
    stand_ins = StandIns(tmp_path, monkeypatch)
    options = {"backend": "opencl-buffer", "precision": "high", "tools": stand_ins.tools}
    result = verify(HEALTHY, **options)
    assert (result.verdict, result.on_target, result.ran.backend) == ("pass", True, "opencl-buffer")
    (problem,) = verify(RUNTIME_SAMPLES / "wrong_where.onnx", **options).problems
    assert (problem.place.node, problem.cause) == ("/gate/Where", "all backends")


@needs_a_shell
def test_the_tool_has_only_a_module_so_a_session_is_tried_apart(tmp_path, monkeypatch):
    options = {"backend": "opencl-buffer", "precision": "high", "tools": StandIns(tmp_path, monkeypatch).tools}
    assert [problem.kind for problem in verify(save(tmp_path, SIZED_BY_DATA), **options).problems] == ["needs-module"]
    assert verify(HEALTHY, **options).problems == []


HOST_FAULTS = {
    "less": "g (float[64] x) => (float[64] y) <float k = {-0.5}> { m = Less (x, k)  n = Neg (x)  y = Where (m, x, n) }",
    "shrink": "g (float[64] x) => (float[64] y) { y = Shrink <bias = 0.1> (x) }",
    "nan": """g (float[64] x) => (float[64] y) {
        l = Asin (x)  m = Equal (l, l)  n = Neg (x)  y = Where (m, x, n) }""",
    "zero": """g (float[64] x) => (float[64] y) <float z = {0}> {
        p = Mul (x, z)  m = Equal (p, z)  n = Neg (x)  y = Where (m, x, n) }""",
    "body": """g (float[64] x, bool c) => (bool[64] y) <float k = {-0.5}> {
        y = If (c) <then_branch = a () => (bool[64] p) { p = Less (x, k) },
                    else_branch = b () => (bool[64] q) { q = Less (k, x) }> }""",
    "product": """g (float[4,1,16] x) => (y) <float k = {1000}, int64[2,1] odd = {100003,-70001}, int64 m = {97}> {
        s = Mul (x, k)  i = Cast <to = 7> (s)  p = Mul (i, odd)  d = Div (p, m)  r = Mul (d, m)  y = Sub (p, r) }""",
    "bytes": "g (int8[4,16] x) => (y) <float s = {0.1}, int8 z = {3}> { y = DequantizeLinear (x, s, z) }",
    "byte-relu": "g (float[64] x) => (y) <float k = {20}> { m = Mul (x, k)  c = Cast <to = 3> (m)  y = Relu (c) }",
    "boundless-clip": "g (int32[4,16] x) => (y) { n = Neg (x)  y = Clip (n) }",
    "quantised": "g (float[4,16] x) => (y) <float s = {0.02}, int8 z = {3}> { y = QuantizeLinear (x, s, z) }",
}


@on_x86
@pytest.mark.parametrize("name", HOST_FAULTS)
def test_a_fault_of_x86_fails_no_model(tmp_path, engine, name):
    path = save(tmp_path, HOST_FAULTS[name])
    assert verify(path, backend="cpu").verdict == "pass"
    result = verify(path, engine.convert(path), backend="cpu")
    assert result.verdict == "pass" and "a fresh conversion, which ran in its place" in text_of(result)


@on_x86
@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize("op", ["Max (x, low)", "Min (high, x)", "Clip (x, low, high)", 'Clip (x, "", high)'])
def test_bounds_on_large_integers_fail_no_model(tmp_path, op, opset):
    text = f"g (int64[4,16] x) => (y) <int64 low = {{-500000001}}, int64 high = {{500000001}}> {{ y = {op} }}"
    np.save(tmp_path / "x.npy", np.random.default_rng(0).integers(-(2**30), 2**30, (4, 16)))
    assert verify(save(tmp_path, text, opset=opset), inputs=tmp_path / "x.npy", backend="cpu").verdict == "pass"


@on_x86
def test_a_rounded_product_of_integers_fails_only_where_the_target_rounds_it_too(tmp_path):
    path, options = save(tmp_path, HOST_FAULTS["product"]), {"emulate": True, "precision": "high"}
    assert ("wrong-values", "p") in blamed(verify(path, backend="opencl-buffer", **options))
    assert verify(path, backend="cpu", **options).verdict == "pass"


@pytest.mark.parametrize("name", ["bytes", "quantised"])
def test_the_other_form_hides_no_fault_that_a_phone_has_too(tmp_path, name):
    result = verify(save(tmp_path, HOST_FAULTS[name].replace("4,16", "4096")), backend="cpu")
    assert result.verdict == "fail" and "flat-bytes" in result.problems[0].advice


@on_x86
def test_the_rest_of_a_model_with_a_fault_of_x86_is_still_checked(tmp_path, engine):
    text = """g (float[4,6] x, float[6] b) => (float[4,6] y) <float k = {-0.5}> {
        m = Less (x, k)  ["where"] y = Where (m, x, b) }"""
    assert blamed(verify(save(tmp_path, text), backend="cpu")) == [("wrong-values", "where")]
    other = engine.convert(save(tmp_path, HOST_FAULTS["less"].replace("Neg", "Exp"), "other.onnx"))
    assert verify(save(tmp_path, HOST_FAULTS["less"]), other, backend="cpu").verdict == "fail"


@on_x86
def test_an_int8_product_of_many_rows_passes_and_is_named_as_unchecked(tmp_path):
    model = parse("""g (float[1,64,512] x) => (float[1,64,8] y)
        <int8[8] zero = {0,0,0,0,0,0,0,0}, float[8] step = {1,1,1,1,2,2,2,2}> {
        q, scale, shift = DynamicQuantizeLinear (x)  p = MatMulInteger (q, w, shift, zero)
        f = Cast <to = 1> (p)  both = Mul (scale, step)  y = Mul (f, both) }""")
    weights = np.random.default_rng(0).integers(-60, 60, (512, 8), np.int8)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    onnx.save(model, tmp_path / "model.onnx")
    result = verify(tmp_path / "model.onnx", backend="cpu")
    assert result.verdict == "pass" and "int8 kernels" in text_of(result)


def test_an_outputs_spare_axis_is_a_warning(tmp_path):
    text = "g (float[1,1,6] x) => (float[1,1,5] y) <float[1,1,2] w = {1,2}> { y = Conv <kernel_shape = [2]> (x, w) }"
    result = verify(save(tmp_path, text))
    assert (result.verdict, blamed(result)) == ("pass", [("wrong-shape", "y")])


def test_any_integer_but_zero_is_true_in_an_output(tmp_path):
    path = save(tmp_path, "g (float[4] x) => (bool[4] y) { y = Cast <to = 9> (x) }")
    assert verify(path, inputs={"x": np.array([0, 9, -2, 1])}, backend="cpu").verdict == "pass"
    assert verify(path, inputs={"x": np.array([0, 9, 0.5, 1])}, backend="cpu").verdict == "fail"


@needs_a_shell
def test_a_fault_that_the_cpu_does_not_share_is_the_backends(tmp_path, monkeypatch):
    run = ToolEngine.run

    def spoilt(self, mnn_path, feeds):
        result = run(self, mnn_path, feeds)
        wrong = self.target.backend != "cpu" and "a" in feeds
        return replace(result, outputs={name: -array for name, array in result.outputs.items()}) if wrong else result

    monkeypatch.setattr(ToolEngine, "run", spoilt)
    path = save(tmp_path, 'g (float[8] a) => (float[8] y) { ["sine"] y = Sin (a) }')
    (problem,) = verify(path, backend="opencl", precision="high", tools=StandIns(tmp_path, monkeypatch).tools).problems
    assert (problem.place.node, problem.cause) == ("sine", "backend")


def test_a_fault_that_luck_can_hide_is_no_pass(tmp_path):
    result = verify(save(tmp_path, "g (float[8] a, float[8] b) => (float y) { y = MatMul (a, b) }"))
    assert (result.verdict, result.emulation) == ("fail", None)
    assert "half precision, since the model fails in floats" in result.unchecked


def test_a_known_fault_of_the_target_stands_when_the_emulation_crashes(tmp_path, monkeypatch):
    monkeypatch.setattr(HalfRun, "_call", lambda run, _: lambda host: host.call(MnnRunError, run.file, os.abort))
    pool = "AveragePool <kernel_shape = [3,3], strides = [1,1], pads = [1,1,1,1], count_include_pad = 1>"
    result = verify(save(tmp_path, f"g (float[1,4,8,8] x) => (y) {{ y = {pool} (x) }}"), backend="vulkan", emulate=True)
    assert [(problem.kind, problem.severity) for problem in result.problems] == [("known-fault", "error")]
    assert "half precision, since it can't be emulated for this model" in result.unchecked


def test_a_fault_that_only_the_installed_release_has_is_named_as_such(tmp_path):
    weights = ",".join("1" * 9)
    path = save(
        tmp_path,
        f"""g (float[1,1,8,8] x) => (y) <int64[8] p = {{0,0,-2,0,0,0,0,0}}, float[1,1,3,3] w = {{{weights}}}> {{
        c = Pad (x, p) y = Conv <pads = [1,1,1,1]> (c, w) }}""",
    )
    older, newest = (verify(path, mnn=release) for release in ("3.3.0", "3.6.1"))
    assert [problem.cause for problem in older.problems] == ["installed release"]
    assert "the target's 3.3.0 doesn't" in text_of(older) and "Check again with the MNN" in text_of(older)
    assert newest.problems and "installed release" not in [problem.cause for problem in newest.problems]
