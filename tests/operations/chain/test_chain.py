import subprocess
import sys

import numpy as np
import onnx
import pytest

from mobilediag import MobilediagError, chain
from mobilediag.operations.chain.pairing import pair
from mobilediag.runtime.child import chain_calls
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.runs import Device, Port
from testkit.runtime_models import BRANCHING, RUNTIME_SAMPLES
from testkit.support import save

QUICK = {"warmup": 0, "runs": 1, "threads": 1}
ENCODER = RUNTIME_SAMPLES / "encoder.onnx"


def mismatches(result):
    return [mismatch.kind for link in result.links for mismatch in link.mismatches]


@pytest.mark.parametrize(
    ("second", "kinds", "ran"),
    [
        ("decoder.onnx", [], True),
        ("decoder_small.onnx", ["shape"], False),
        ("decoder_nhwc.onnx", ["layout"], False),
        ("decoder_packed.mnn", ["layout"], True),
    ],
)
def test_the_samples(second, kinds, ran):
    result = chain(ENCODER, RUNTIME_SAMPLES / second, **QUICK)
    assert (mismatches(result), result.verdict) == (kinds, "fail" if kinds else "pass")
    assert result.bytes == 6 * 64 * 64 * 4
    assert [output.passed for output in result.outputs] == [True] * ran
    assert len(result.hand_overs) == 2 * ran


def port(name, *shape, dtype="float32"):
    return Port(name, shape, dtype, "NCHW")


def test_pairing():
    def pairs(outputs, inputs, asked=()):
        links = pair(outputs, inputs, asked)
        return [(k.output.name, k.input.name, k.paired_by, *(m.kind for m in k.mismatches)) for k in links]

    outputs = [port("a", 1, 4), port("b", 1, 8)]
    assert pairs(outputs, [port("p", "N", 8), port("a", 1, 4)]) == [("a", "a", "name"), ("b", "p", "shape")]
    assert pairs(outputs, [port("p", 1, 8, dtype="int32")]) == [("b", "p", "elimination", "type")]
    assert pairs(outputs, [port("p=q", 1, 8)], ["a=p=q"]) == [("a", "p=q", "--link", "shape")]
    for inputs, asked in (([port("p", 1, "")], ()), ([port("p", 9, 9)], ()), ([port("p", 1, 4)], ["c=p"])):
        with pytest.raises(MobilediagError, match="--link"):
            pair(outputs, inputs, asked)


@pytest.mark.parametrize("order", [(0, 1), (1, 0), (1, 1), (0, 0)])
def test_both_hand_overs_carry_the_values_between_either_api(tmp_path, order):
    texts = ["g (float[2,3] x) => (float[2,3] y) { y = Neg (x) }", BRANCHING]
    paths = [save(tmp_path, texts[index], f"{place}.onnx") for place, index in enumerate(order)]
    feeds = {"x": np.arange(6, dtype=np.float32).reshape(2, 3), "c": np.array(True)}
    with Engine() as engine:
        between = engine.run_onnx(paths[0], feeds).outputs["y"]
        expected = engine.run_onnx(paths[1], feeds | {"x": between}).outputs["y"]
        stages = [chain_calls.Stage(engine.convert(path), feeds) for path in paths]
        ways = engine.call(MobilediagError, None, chain_calls.time_hand_overs, *stages, {"x": "y"}, Device(), 0, 1)
    for _, outputs in ways:
        np.testing.assert_allclose(outputs["y"], expected, atol=1e-3)


def test_a_free_axis_that_cannot_take_the_size(tmp_path):
    first = save(tmp_path, "g (float[1,5] x) => (float[1,5] y) { y = Neg (x) }", "first.onnx")
    second = save(tmp_path, "g (float[1,K] y) => (float[1,3] z) <float[3] b = {1,2,3}> { z = Add (y, b) }")
    result = chain(first, second, output=tmp_path / "merged.onnx", **QUICK)
    assert mismatches(result) == ["shape"] and not (tmp_path / "merged.onnx").exists()


def test_merging_models_that_clash_in_names_opsets_and_types(tmp_path):
    first = """g (float[N,3] x, float[N,3] mask) => (int32[N,3] y, float[N,3] spare) <float[3] k = {5,6,7}> {
        ["op"] r = Mul (x, k)  y = Cast <to = 6> (r)  spare = Mul (r, mask) }"""
    second = """g (int64[B,3] ids, float[B,3] mask, bool c) => (float[B,3] y) <float[3] k = {1,2,3}> {
        x = Cast <to = 1> (ids)  ["op"] r = Mul (x, mask)
        y = If (c) <then_branch = a () => (float[B,3] p) { p = Add (r, k) },
                    else_branch = b () => (float[B,3] q) { q = Sub (r, k) }> }"""
    paths = save(tmp_path, first, "first.onnx", opset=13), save(tmp_path, second, "second.onnx")
    merged = tmp_path / "merged.onnx"
    result = chain(*paths, links={"y": "ids"}, dims={"N": 2}, output=merged, **QUICK)
    assert (result.verdict, result.merged) == ("pass", str(merged))
    onnx.checker.check_model(merged, full_check=True)
    feeds = {"x": np.ones((4, 3), np.float32), "mask": np.full((4, 3), 2, np.float32), "c": np.array(True)}
    with Engine() as engine:
        outputs = engine.run_onnx(merged, feeds).outputs
    assert {name: array[0].tolist() for name, array in outputs.items()} == {"y": [11, 14, 17], "spare": [10, 12, 14]}


def test_an_input_is_never_overwritten():
    with pytest.raises(MobilediagError, match="is an input"):
        chain(ENCODER, RUNTIME_SAMPLES / "decoder.onnx", output=ENCODER)


def test_the_printed_python_runs(tmp_path):
    second = RUNTIME_SAMPLES / "decoder_packed.mnn"
    (tmp_path / second.name).write_bytes(second.read_bytes())
    with Engine() as engine:
        engine.convert(ENCODER, tmp_path / "encoder.mnn")
    setup = "import MNN\ninputs = {'image': MNN.expr.const([1.0] * 49152, [1, 3, 128, 128], MNN.expr.NCHW)}\n"
    script = f"{setup}{chain(ENCODER, second, **QUICK).python}print(outputs[0].read().shape)"
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "(1, 2, 64, 64)" in run.stdout
