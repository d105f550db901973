"""The faults of OpenCL and Vulkan, held to what MNN 3.6.1 did on software devices.

`gpu_kernels.jsonl` has graphs on both sides of each trigger, all right on the CPU. They ran at precision High on PoCL
and lavapipe, with Vulkan image's Softmax left to the CPU. An outcome is `right` within 1% of the largest value.
"""

import json

import onnx
import pytest

from mobilediag import scan
from mobilediag.checks.faults import all_faults
from testkit.fault_examples import example_model
from testkit.support import ROOT

RUNS = [json.loads(line) for line in (ROOT / "tests/data/gpu_kernels.jsonl").read_text(encoding="utf-8").splitlines()]


def saved(folder, text):
    onnx.save(example_model(text, 17)[0], folder / "model.onnx")
    return folder / "model.onnx"


def faults(path, backend):
    findings = scan(path, backend=backend, mnn="3.6.1", precision="high").findings
    return {found.kind: found.severity for found in findings if found.kind in all_faults() and found.severity != "note"}


@pytest.mark.parametrize("run", RUNS, ids=range(len(RUNS)))
def test_a_failure_is_flagged_and_a_right_result_gets_no_error(run, tmp_path):
    path = saved(tmp_path, run["onnx"])
    for backend, outcome in run["outcome"].items():
        found = {kind: severity for kind, severity in faults(path, backend).items() if all_faults()[kind].backends}
        if outcome == "right":
            assert "error" not in found.values(), backend
        else:
            assert found, backend


@pytest.mark.parametrize(
    "text",
    [
        "g (float[4,8] x) => (y) <float p = {3}> { a = Abs (x) y = Pow (a, p) }",
        "g (float[4,8] x) => (y) <float p = {3}, float e = {1e-6}> { a = Clip (x, e) y = Pow (a, p) }",
        "g (float[4,8] x) => (y) <float p = {0.75}> { y = Pow (x, p) }",
        "g (float[4,8] x) => (y) { y = LogSoftmax <axis = 1> (x) }",
        "g (float[4,8] x, float[4,1] n) => (y) <float e = {1e-12}> { c = Clip (n, e) y = Div (x, c) }",
        "g (int64[2,5] ids, float[50,8] Table) => (y) { y = Gather (Table, ids) }",
        "g (float[1,1000] x) => (y) { p = Softmax (x) y = ArgMax <axis = 1> (p) }",
        "g (float[1,8400] x) => (y, i) <int64[1] k = {100}> { y, i = TopK (x, k) }",
    ],
)
@pytest.mark.parametrize("backend", ["opencl-buffer", "opencl-image", "vulkan", "vulkan-buffer"])
def test_common_forms_whose_values_are_safe_stay_quiet(text, backend, tmp_path):
    assert faults(saved(tmp_path, text), backend) == {}


def test_a_mnn_file_shows_the_scale_of_a_layer_norm(tmp_path, engine):
    example = all_faults()["image-norm-scale"].example
    converted = engine.convert(saved(tmp_path, example))
    assert "image-norm-scale" in faults(converted, "opencl-image")


def test_a_repeated_step_that_an_assumed_length_hides_is_a_warning(tmp_path):
    text = """g (float[1,n,4] x, float[1,12,4] W, float[1,12,3] R) => (y) {
        t = Transpose <perm = [1,0,2]> (x) y, h, c = LSTM <hidden_size = 3> (t, W, R) }"""
    assert faults(saved(tmp_path, text), "vulkan") == {"repeated-step": "warning"}
    assert faults(saved(tmp_path, text.replace(",n,", ",5,")), "vulkan") == {"repeated-step": "error"}
