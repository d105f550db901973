"""Recurrent layers of free length, which a GPU gets wrong as the loop that MNN's converter makes of them."""

import numpy as np
import onnx
import pytest

import mobilediag
from mobilediag.report.answers.fix import fix_answers
from mobilediag.report.answers.scan import scan_answers
from mobilediag.runtime.engine import Engine
from testkit.rewrite_cases import built

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
LENGTH = {"n": 7}


def layer(folder, op_type, takes_state=False, size=8):
    width, state = GATES[op_type] * size, ', "", s' * takes_state
    attributes = f"hidden_size = {size}" + ", linear_before_reset = 1" * (op_type == "GRU")
    body = f"""t = Transpose <perm = [1,0,2]> (x) y, h{", c" * (op_type == "LSTM")} = {op_type} <{attributes}>
        (t, w[1,{width},4], w[1,{width},{size}], w[1,{2 * width}]{state})"""
    onnx.save(built("float[1,n,4] x" + f", float[1,1,{size}] s" * takes_state, body, 17), folder / "model.onnx")
    return folder / "model.onnx"


def errors(path, **options):
    return {each.kind for each in mobilediag.scan(path, **options).findings if each.severity == "error"}


@pytest.mark.parametrize(("op_type", "takes_state"), [("LSTM", False), ("RNN", False), ("GRU", True)])
def test_it_is_repaired_for_metal_and_stays_free(tmp_path, op_type, takes_state):
    result = mobilediag.fix(layer(tmp_path, op_type, takes_state), tmp_path / "fixed.onnx", dims=LENGTH)
    assert (result.verdict, result.rewrites[0].rewrite, len(result.proof)) == ("pass", "whole-recurrence", 2)
    assert "needs-module-api" not in {finding.rule for finding in result.after.findings}
    assert not mobilediag.fix(tmp_path / "fixed.onnx", dims=LENGTH, dry_run=True).rewrites


def test_a_fixed_length_is_still_unrolled(tmp_path):
    result = mobilediag.fix(layer(tmp_path, "LSTM"), dims=LENGTH, static=True, dry_run=True)
    assert result.rewrites[0].rewrite == "unroll-recurrence"


def test_the_converted_file_passes_too_however_long_its_bias(tmp_path):
    path, fixed, shapes = layer(tmp_path, "LSTM", size=300), tmp_path / "fixed.onnx", {"x": (1, 7, 4)}
    mobilediag.fix(path, fixed, dims=LENGTH, proof=False)
    with Engine() as engine:
        assert errors(engine.convert(path, options=["--useOriginRNNImpl"]), shapes=shapes) == {"batched-bias"}
        assert errors(engine.convert(fixed), shapes=shapes) == set()


@pytest.mark.parametrize(
    ("text", "backend"),
    [
        ("y, h = GRU <hidden_size = 3, linear_before_reset = 1> (x, w[1,9,4], w[1,9,3], w[1,18])", "metal"),
        ("y, h, y1 = LSTM <hidden_size = 3, clip = 0.5> (x, w[1,12,4], w[1,12,3])", "cpu"),
        ("y, h = RNN <hidden_size = 3, clip = 0.5> (x, w[1,3,4], w[1,3,3])", "opencl-image"),
    ],
)
def test_what_cannot_stay_one_op_becomes_a_loop_that_a_gpu_gets_right(tmp_path, text, backend):
    onnx.save(built("float[n,b,4] x", text, 17), path := tmp_path / "model.onnx")
    options = {"dims": {"n": 7, "b": 2}, "backend": backend}
    result = mobilediag.fix(path, tmp_path / "fixed.onnx", **options)
    assert (result.verdict, result.rewrites[-1].rewrite) == ("pass", "loop-steps")
    assert "Module" in fix_answers(result).steps[-1].text
    assert not mobilediag.fix(tmp_path / "fixed.onnx", dry_run=True, **options).rewrites


def test_a_gru_whose_length_depends_on_data_gets_the_converters_option_once(tmp_path):
    text = """t = Compress <axis = 0> (x, keep)
        y, h = GRU <hidden_size = 3, linear_before_reset = 1> (t, w[1,9,4], w[1,9,3], w[1,18])"""
    onnx.save(built("float[7,b,4] x, bool[7] keep", text, 17), path := tmp_path / "model.onnx")
    np.savez(inputs := tmp_path / "inputs.npz", x=np.ones((7, 1, 4), np.float32), keep=np.arange(7) > 1)
    assert not mobilediag.fix(path, inputs=inputs, dry_run=True).rewrites
    steps = scan_answers(mobilediag.scan(path, inputs=inputs)).steps
    assert [step.owner for step in steps if step.text.startswith("Convert with --useOriginRNNImpl")] == ["app"]
    assert errors(path, inputs=inputs, converter="--useOriginRNNImpl") == set()


def test_the_search_for_a_node_keeps_the_layers_whole(tmp_path):
    """The kernel's backward state is wrong, and the loop that a conversion without the option makes is right."""
    text = """y, y1 = GRU <hidden_size = 3, direction = "bidirectional", linear_before_reset = 1>
        (x, w[2,9,4], w[2,9,3], w[2,18])"""
    onnx.save(built("float[3,2,4] x", text, 17), tmp_path / "model.onnx")
    result = mobilediag.verify(tmp_path / "model.onnx", backend="cpu", converter="--useOriginRNNImpl")
    assert "backward-state" in next(each for each in result.problems if each.severity == "error").advice


def test_no_rewrite_hides_that_a_free_axis_takes_one_size(tmp_path):
    """Unrolled, the layer would ignore any further steps, and the Reshape would refuse no length."""
    text = """s, h = GRU <hidden_size = 3, linear_before_reset = 1> (x, w[1,9,4], w[1,9,3]) y = Reshape (s, [5,3])"""
    onnx.save(built("float[n,1,4] x", text, 17), path := tmp_path / "model.onnx")
    left = mobilediag.fix(path, dims={"n": 5}, dry_run=True).left
    needing_static = {each.rule for each in left if "--static" in each.reason}
    assert needing_static == {
        "frozen-axis",
        "gpu-kernel",
        "needs-module-api",
    }
    assert mobilediag.fix(path, tmp_path / "fixed.onnx", dims={"n": 5}, static=True).verdict == "pass"
