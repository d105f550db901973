import re
from pathlib import Path

import numpy as np
import pytest

import mobilediag
from mobilediag import MobilediagError
from mobilediag.operations.converter_options import converter_words
from testkit.support import save

MODEL = "g (float[N,4] x) => (float[N,4] y) { y = Tanh (x) }"


@pytest.fixture
def project(scan, tmp_path):
    Path("data").mkdir()
    np.savez("data/m.npz", x=np.ones((3, 4), np.float32))
    Path("mobilediag.toml").write_text('dims = { N = 7 }\n[models."model.onnx"]\ninputs = "data\\\\m.npz"\n')
    return save(tmp_path, MODEL)


def test_configured_inputs_override_configured_sizes_and_yield_to_typed_ones(project, scan):
    assert scan("--format", "json").models[0]["inputs"][0]["shape"] == [3, 4]
    (model,) = scan("--format", "json", "--dim", "N=2").models
    assert model["inputs"][0]["shape"] == [2, 4] and "not used" in model["notices"][0]
    assert mobilediag.fix(project, dry_run=True, config=True).before.inputs[0].shape == (3, 4)


def test_a_missing_file_of_inputs_is_named(project, scan):
    Path("data/m.npz").unlink()
    ran = scan()
    assert ran.status == 2 and "m.npz: cannot read" in ran.err


def test_a_pasted_command_line_of_the_converter_keeps_only_its_options():
    words = [
        "-f",
        "ONNX",
        "--modelFile",
        "a.onnx",
        "--MNNModel=a.mnn",
        "--weightQuantBlock",
        "-1",
        "--bizCode",
        "x",
        "--fp16",
    ]
    assert converter_words(words) == ["--weightQuantBlock", "-1", "--bizCode", "x", "--fp16"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [("--transformerfuse", "did you mean"), ("--info", "is none"), ("--compressionParamsFile no.bin", "names no file")],
)
def test_what_the_converter_would_pass_over_is_refused(words, cause):
    with pytest.raises(MobilediagError, match=cause):
        converter_words(words.split())


def test_the_suggested_commands_keep_the_inputs(project, scan):
    assert "--inputs data/m.npz" in scan("--format", "json").models[0]["fix_command"]
    scan("--html", "report.html")
    assert "verify model.onnx --inputs data/m.npz" in re.sub("<.*?>", "", Path("report.html").read_text("utf-8"))
