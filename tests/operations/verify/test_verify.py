import platform

import numpy as np
import onnx
import pytest

from mobilediag import MobilediagError, verify, verify_many
from mobilediag.runtime.engine import Engine
from testkit.buried import buried, hazard_model
from testkit.runtime_models import BRANCHING, CRASHING, RUNTIME_SAMPLES, SIZED_BY_DATA, blamed
from testkit.support import SAMPLES, recorded, save

WHERE = RUNTIME_SAMPLES / "wrong_where.onnx"


@pytest.mark.parametrize("row", recorded("hazards.jsonl"), ids=lambda row: row["id"])
def test_a_hazard_is_found_in_the_middle_of_a_graph(tmp_path, row):
    onnx.save(buried(hazard_model(row), seed=1, layers=2), tmp_path / "model.onnx")
    result = verify(tmp_path / "model.onnx")
    assert [node for _, node in blamed(result)] == ["culprit"] * row["fires"]
    assert result.verdict == ("fail" if row["fires"] else "pass")


def test_a_healthy_model_passes_with_its_figures():
    result = verify(SAMPLES / "healthy.onnx", dims={"batch": 2})
    (output,) = result.outputs
    assert (result.verdict, result.api, output.shape) == ("pass", "Session", (2, 10))
    assert output.max_abs_error < 1e-3 and output.cosine > 0.99999
    assert result.mnn_ms > 0 and result.onnxruntime_ms > 0


@pytest.mark.parametrize("text", [BRANCHING, SIZED_BY_DATA])
def test_the_module_api_runs_what_a_session_cannot(tmp_path, text):
    result = verify(save(tmp_path, text))
    assert (result.verdict, result.api) == ("pass", "Module")
    assert [(problem.kind, problem.severity) for problem in result.problems] == [("needs-module", "warning")]


def test_an_app_that_uses_a_module_can_ignore_the_warning(tmp_path):
    (tmp_path / "mobilediag.toml").write_text('[[ignore]]\nrule = "needs-module-api"\nreason = "we use a Module"\n')
    (result,) = verify_many(save(tmp_path, BRANCHING), config=tmp_path / "mobilediag.toml").models
    assert (result.api, result.problems) == ("Module", [])


def test_the_repro_is_one_node_and_fails_alone(tmp_path):
    verify(WHERE, repro=tmp_path)
    assert [node.op_type for node in onnx.load(tmp_path / "repro.onnx").graph.node] == ["Where"]
    onnx.checker.check_model(tmp_path / "repro.onnx", full_check=True)
    assert blamed(verify(tmp_path / "repro.onnx", inputs=tmp_path / "inputs.npz")) == [("wrong-values", "/gate/Where")]
    with pytest.raises(MobilediagError, match="is an input"):
        verify(tmp_path / "repro.onnx", repro=tmp_path)


def test_two_faults_are_both_named_past_shape_arithmetic_and_control_flow(tmp_path):
    text = """g (float[N,4,6] x, bool c) => (float[N,4,6] y) <float z = {0}, float[6] b = {1,2,3,4,5,6}> {
        shape = Shape (x)  m = Greater (x, z)  ["first"] w = Where (m, x, b)
        i = If (c) <then_branch = t () => (float[N,4,6] p) { p = Add (w, b) },
                    else_branch = e () => (float[N,4,6] q) { q = Sub (w, b) }>
        r = Reshape (i, shape)  ["second"] y = Where (m, r, b)
    }"""
    assert [node for _, node in blamed(verify(save(tmp_path, text)))] == ["first", "second"]


def test_a_write_out_of_bounds_is_found_though_the_outputs_agree(tmp_path):
    onnx.save(buried(hazard_model(recorded("hazards.jsonl")[0]), seed=0), tmp_path / "model.onnx")
    with Engine() as engine:
        converted = engine.convert(tmp_path / "model.onnx", tmp_path / "model.mnn")
    for file in (None, converted):
        assert [node for _, node in blamed(verify(tmp_path / "model.onnx", file))] == ["culprit"]


def test_a_file_from_a_repaired_graph_passes(tmp_path):
    repaired = """g (float[2,3,6,5] x) => (float[2,3,6,5] y) <int64[6] i = {5,4,3,2,1,0}> {
        y = Gather <axis = 2> (x, i) }"""
    with Engine() as engine:
        file = engine.convert(save(tmp_path, repaired), tmp_path / "repaired.mnn")
    assert verify(save(tmp_path, CRASHING), file).verdict == "pass"


def test_a_given_file_with_other_weights_is_traced_to_the_layer(tmp_path):
    model = onnx.load(SAMPLES / "healthy.onnx")
    weight = next(tensor for tensor in model.graph.initializer if tensor.name == "block")
    weight.raw_data = (-onnx.numpy_helper.to_array(weight)).tobytes()
    onnx.save(model, tmp_path / "other.onnx")
    with Engine() as engine:
        same = engine.convert(SAMPLES / "healthy.onnx", tmp_path / "same.mnn")
        other = engine.convert(tmp_path / "other.onnx", tmp_path / "other.mnn")
    assert verify(SAMPLES / "healthy.onnx", same).verdict == "pass"
    (problem,) = verify(SAMPLES / "healthy.onnx", other).problems
    assert problem.place.node.startswith("/block/") and "other weights" in problem.advice
    with pytest.raises(MobilediagError, match="another model"):
        verify(WHERE, same)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 traps a division by zero")
def test_a_crash_in_a_given_file_has_its_place(tmp_path):
    text = 'g (int32[8] a, int32[8] b) => (int32[8] y) {{ n = Neg (a)  ["op"] m = {} (n, b)  y = Abs (m) }}'
    with Engine() as engine:
        file = engine.convert(save(tmp_path, text.format("Mod")), tmp_path / "crashing.mnn")
    # Unlike a damaged heap, a division by zero crashes every time.
    assert blamed(verify(save(tmp_path, text.format("Add")), file, inputs={"b": np.zeros(8)})) == [("crash", "op")]


def test_picks_among_equal_values_are_a_warning(tmp_path):
    text = """g (float[300] x, float[300] v) => (float[100] y) <int64[1] k = {100}> {
        ["pick"] top, index = TopK (x, k)  y = Gather (v, index) }"""
    result = verify(save(tmp_path, text), inputs={"x": np.zeros(300)})
    assert (result.verdict, blamed(result)) == ("pass", [("tie", "pick")])


def test_random_draws_are_shared(tmp_path):
    path = save(tmp_path, "g (float[64] x) => (float[64] y) { n = RandomNormalLike (x)  y = Add (x, n) }")
    result = verify(path)
    assert (result.verdict, result.path) == ("pass", path) and "same draw" in result.notices[0]


def test_a_draw_follows_a_size_that_depends_on_the_inputs(tmp_path):
    text = """g (float[64] x) => (y) <float zero = {0}> {
        c = Greater (x, zero)  i = NonZero (c)  v = Gather (x, i)  n = RandomNormalLike (v)  y = Add (v, n) }"""
    steps = []
    result = verify(save(tmp_path, text), progress=steps.append)
    assert (result.verdict, len(result.notices)) == ("pass", 1)
    assert not [step for step in steps if "seeded from" in step]  # ordinary inputs moved the outputs


@pytest.mark.parametrize("size", ["64", "n"])
def test_the_seed_decides_the_draws(tmp_path, size):
    path = save(tmp_path, f"g (float[{size}] x) => (y) {{ n = RandomNormalLike (x)  a = Add (x, n)  y = Exp (a) }}")
    given = {"x": np.linspace(0, 1, 64, dtype=np.float32)}
    first, again, other = (verify(path, inputs=given, seed=seed).outputs[0].max_abs_error for seed in (1, 1, 2))
    assert first == again != other


def test_outputs_that_are_all_nan_are_no_pass(tmp_path):
    with pytest.raises(MobilediagError, match="nothing was compared"):
        verify(save(tmp_path, "g (float[4] x) => (float[4] y) { y = Neg (x) }"), inputs={"x": np.full(4, np.nan)})


def test_fp16_lists_the_ranges(tmp_path):
    text = "g (float[32] x) => (float[32] y) <float huge = {1e5}> { big = Mul (x, huge)  y = Tanh (big) }"
    ranges = verify(save(tmp_path, text), fp16=True).ranges
    assert {span.name: span.overflows for span in ranges} == {"x": False, "big": True, "y": False}


def test_a_1d_convolution_is_not_blamed_for_a_later_fault(tmp_path):
    text = """g (float[2,4,6] x, float[6] b) => (float[2,4,6] y)
    <float z = {0}, float[4,4,1] w = {1,2,3,4,4,3,2,1,1,0,1,0,0,1,0,1}> {
        [conv] a = Conv <kernel_shape = [1]> (x, w)  m = Greater (a, z)  [where] y = Where (m, a, b) }"""
    assert [problem.place.node for problem in verify(save(tmp_path, text)).problems] == ["where"]
