"""No pass for a wrong model, no failure for a right one, and no blame on MNN for the user's files."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import mobilediag
from benchmarks.verdicts import verdict
from mobilediag import MobilediagError, verify
from mobilediag.formats.onnx.model import read_onnx
from mobilediag.runtime.compare import Leeway, compare, is_drift
from mobilediag.runtime.inputs import seeded_inputs
from testkit.conversions import HEADS, conversion
from testkit.runtime_models import RUNTIME_SAMPLES
from testkit.support import SAMPLES, save

HEALTHY, WHERE = SAMPLES / "healthy.onnx", RUNTIME_SAMPLES / "wrong_where.onnx"


def written(folder, model, name="model.onnx"):
    onnx.save(model, folder / name)
    return str(folder / name)


@pytest.mark.parametrize("seed", range(len(HEADS)), ids=list(HEADS))
def test_each_kind_of_output_passes_when_right_and_fails_with_two_colours_swapped(tmp_path, engine, seed):
    case = conversion(seed)
    path, first = written(tmp_path, case.model()), case.weights[0]
    twin = written(tmp_path, case.model(case.constants | {first: case.constants[first][:, ::-1]}), "twin.onnx")
    assert [verdict(engine, path, engine.convert(file), False) for file in (path, twin)] == ["pass", "fail"]


@pytest.mark.parametrize("kind", ["uint8 image", "int32", "rounded", "class map", "bool mask"])
def test_whole_numbers_pass_under_the_defaults(tmp_path, kind):
    result = verify(written(tmp_path, conversion(len(HEADS) + list(HEADS).index(kind)).model()))
    assert result.emulation.outputs and not result.problems


@pytest.mark.parametrize("leeway", [None, Leeway()])
@pytest.mark.parametrize(("axis", "part"), [(0, "[4:84, :, :]"), (1, "[:, 4:84, :]"), (2, "[:, :, 4:84]")])
def test_scores_beside_boxes_have_their_own_scale(axis, part, leeway):
    right = np.random.default_rng(0).random((84, 1, 210))
    right[:4] *= 640
    wrong = np.concatenate([right[:4], 1 - right[4:]])
    result = compare("y", np.moveaxis(right, 0, axis), np.moveaxis(wrong, 0, axis), 0.01, leeway)
    assert (result.passed, result.part, is_drift(result)) == (False, part, False)


def test_tiny_outputs_have_a_sign():
    assert not compare("y", np.full(8, 1e-7), np.full(8, -1e-7), 0.01).passed


@pytest.mark.parametrize(
    ("first", "span"),
    [("Div (x, full)", (0, 255)), ("Mul (x, share)", (0, 255)), ("Mul (x, full)", (0, 1)), ("Sub (x, mean)", (0, 1))],
)
def test_inputs_lie_in_the_range_that_the_graph_expects(tmp_path, first, span):
    text = f"""g (float[1,32,32,3] x) => (float[1,32,32,3] y)
    <float full = {{255}}, float share = {{0.003921}}, float[3] mean = {{0.485,0.456,0.406}}> {{ y = {first} }}"""
    x = seeded_inputs(read_onnx(save(tmp_path, text)))["x"]
    assert span[0] <= x.min() < 0.1 * span[1] and 0.9 * span[1] < x.max() <= span[1]
    assert np.diff(np.sort(x.mean((0, 1, 2)))).min() > 0.1 * span[1]


@pytest.mark.parametrize("inputs", [None, {"x": np.zeros(32)}])
def test_inputs_that_move_nothing_are_not_the_last_word(tmp_path, engine, inputs):
    text = "g (float[32] x) => (float[32] y) <float far = {{50}}> {{ s = Sub (x, far)  r = Relu (s)  y = {} (r) }}"
    path = save(tmp_path, text.format("Abs"))
    assert verify(path, inputs=inputs).verdict == "pass"
    result = verify(path, engine.convert(save(tmp_path, text.format("Neg"), "twin.onnx")), inputs=inputs)
    assert result.verdict == "fail" and "from 0 to 255" in result.notices[0]


def test_outputs_that_never_move_are_no_pass(tmp_path):
    with pytest.raises(MobilediagError, match="hardly respond"):
        verify(save(tmp_path, "g (float[32] x) => (float[32] y) { a = Abs (x)  n = Neg (a)  y = Relu (n) }"))


def test_integers_may_round_the_other_way_but_not_be_off_throughout(tmp_path, engine):
    text = """g (float[4096] x) => (int32[4096] y) <float full = {{{}}}> {{
        s = Sigmoid (x)  p = Mul (s, full)  y = Cast <to = 6> (p) }}"""
    path = save(tmp_path, text.format(255))
    near, far = (engine.convert(save(tmp_path, text.format(full), "twin.onnx")) for full in (255.01, 257))
    result = verify(path, near)
    assert result.verdict == "pass" and result.outputs[0].rounded
    assert verdict(engine, path, far, False) == "fail"


@pytest.mark.parametrize(("factor", "drifts"), [(1.03, True), (1e30, False)])
def test_only_drift_gets_the_advice_to_raise_the_tolerance(tmp_path, engine, factor, drifts):
    text = "g (float[64] x) => (float[64] y) <float k = {{{}}}> {{ y = Mul (x, k) }}"
    twin = engine.convert(save(tmp_path, text.format(factor * 2), "twin.onnx"))
    (problem,) = verify(save(tmp_path, text.format(2)), twin).problems
    assert ("--tolerance" in problem.advice, "far beyond rounding" in problem.advice) == (drifts, not drifts)


@pytest.mark.parametrize("kind", ["logits", "features", "uint8 image"])
def test_weights_in_half_precision_pass(tmp_path, engine, kind):
    path = written(tmp_path, conversion(list(HEADS).index(kind)).model())
    assert verdict(engine, path, engine.convert(path, options=["--fp16"]), False) == "pass"


@pytest.mark.parametrize(("damage", "cause"), [(Path.unlink, "missing"), (lambda p: p.write_bytes(b"1"), "cut short")])
def test_a_file_without_its_weights_is_refused_by_every_command(tmp_path, engine, damage, cause):
    file = engine.convert(HEALTHY, tmp_path / "m.mnn", ["--saveExternalData"])
    assert verify(HEALTHY, file).verdict == "pass"
    damage(tmp_path / "m.mnn.weight")
    for command in (
        lambda: verify(HEALTHY, file),
        lambda: mobilediag.profile(file),
        lambda: mobilediag.chain(file, file),
        lambda: mobilediag.scan(file, measure=True),
    ):
        with pytest.raises(MobilediagError, match=cause):
            command()


@pytest.mark.parametrize("command", [verify, mobilediag.profile, lambda path: mobilediag.scan(path, measure=True)])
def test_a_full_temporary_folder_is_not_blamed_on_mnn(monkeypatch, command):
    def usage(folder, real=shutil.disk_usage):
        return real(folder)._replace(free=0) if any(Path(folder).glob("*.mnn")) else real(folder)

    monkeypatch.setattr(shutil, "disk_usage", usage)
    with pytest.raises(MobilediagError, match="temporary folder"):
        command(HEALTHY)


@pytest.mark.parametrize(("write", "name"), [(np.save, "x.npy"), (np.savez, "x.npz")])
def test_an_array_without_a_name_feeds_the_only_input(tmp_path, write, name):
    path, file = save(tmp_path, "g (float[N,4] x) => (float[N,4] y) { y = Tanh (x) }"), tmp_path / name
    write(file, np.random.default_rng(0).random((3, 4)))
    result = verify(path, inputs=file)
    assert (result.verdict, result.inputs[0].shape, result.notices) == ("pass", (3, 4), [])
    assert mobilediag.profile(path, inputs=file, runs=1).inputs[0].shape == (3, 4)
    assert mobilediag.chain(path, path, inputs=file, runs=1).links[0].output.shape == (3, 4)
    assert mobilediag.scan(path, inputs=file, measure=True).verdict == "pass"
    assert mobilediag.fix(path, tmp_path / "out.onnx", inputs=file).outcome
    with pytest.raises(MobilediagError, match="--inputs needs an input's name"):
        verify(save(tmp_path, "g (float[3,4] a, float[3,4] b) => (float[3,4] y) { y = Add (a, b) }"), inputs=file)


def test_a_repro_replaces_only_an_earlier_one(tmp_path):
    for _ in range(2):
        assert verify(WHERE, repro=tmp_path).problems[0].repro == str(tmp_path / "repro.onnx")
    np.savez(tmp_path / "inputs.npz", mine=np.ones(1))
    with pytest.raises(MobilediagError, match="will not write here"):
        verify(WHERE, repro=tmp_path)
    with np.load(tmp_path / "inputs.npz") as kept:
        assert kept.files == ["mine"]


def test_a_runtimes_message_holds_no_absolute_path(tmp_path, monkeypatch, engine):
    monkeypatch.chdir(tmp_path)
    Path("broken.onnx").write_bytes(b"no model")
    with pytest.raises(MobilediagError, match=r"from broken\.onnx") as raised:
        engine.run_onnx("broken.onnx", {})
    assert str(tmp_path) not in str(raised.value)
