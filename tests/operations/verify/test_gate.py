"""`mobilediag verify` on folders and under a configuration."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from mobilediag.checks.faults import all_faults
from mobilediag.cli import main
from testkit.projects import Ran
from testkit.runtime_models import RUNTIME_SAMPLES
from testkit.support import SAMPLES, save

JSON = "--format", "json"


@pytest.fixture
def verify(scan, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(["verify", *arguments])
        return Ran(ended.value.code, *capsys.readouterr())

    Path("models").mkdir()
    shutil.copy(SAMPLES / "healthy.onnx", "models")
    return run


def test_a_folder_is_verified_whole_whatever_is_wrong_with_one_model(verify):
    shutil.copy(RUNTIME_SAMPLES / "wrong_where.onnx", "models")
    ran = verify("models", "--repro", "bugs", "--html", "report.html")
    assert ran.status == 1 and "1 passed and 1 failed" in ran.out and "/gate/Where" in Path("report.html").read_text()
    assert Path("bugs/wrong_where-metal/repro.onnx").exists()
    Path("models/broken.onnx").write_bytes(b"no model")
    ran = verify("models", *JSON)
    assert ran.status == 2 and "broken.onnx: " in ran.err
    assert [model["verdict"] for model in ran.models] == ["error", "pass", "fail"]


def test_one_named_model_keeps_its_flat_json_under_several_targets(verify):
    shutil.copy(RUNTIME_SAMPLES / "fp16_overflow.onnx", ".")
    Path("mobilediag.toml").write_text('targets = ["cpu", "metal"]')
    report = json.loads(verify("fp16_overflow.onnx", *JSON).out)
    assert (report["verdict"], report["target"]["backend"], report["problems"][0]["kind"]) == (
        "fail",
        "metal",
        "fp16-overflow",
    )
    assert [(other["verdict"], other["target"]["backend"]) for other in report["other_targets"]] == [("pass", "cpu")]
    assert verify("missing.onnx", *JSON)[:2] == (2, "")


def test_the_configuration_gives_the_models_their_sizes_and_their_inputs(verify):
    save("models", "g (float[N,4] x) => (float[N,4] y) { y = Tanh (x) }", "small.onnx")
    np.save("x.npy", np.random.default_rng(0).random((5, 4)))
    Path("mobilediag.toml").write_text(
        'precision = "high"\ndims = { batch = 3, N = 2 }\n'
        '[models.models]\n[models."models/small.onnx"]\ninputs = "x.npy"'
    )
    ran = verify(*JSON)
    assert ran.status == 0 and [model["inputs"][0]["shape"][0] for model in ran.models] == [3, 5]
    assert verify("--no-config").status == 2 and verify("--dim", "typo=1").status == 2


def test_a_mnn_file_is_compared_with_its_namesake(verify, engine):
    engine.convert("models/healthy.onnx", "models/healthy.mnn")
    shutil.copy("models/healthy.mnn", "models/stray.mnn")
    ran = verify("models", *JSON)
    assert [Path(model["mnn_path"]).name for model in ran.models] == ["healthy.mnn"]
    assert "stray.mnn" in json.loads(ran.out)["notices"][0]
    assert json.loads(verify("models/healthy.onnx", "models/stray.mnn", *JSON).out)["mnn_path"] == "models/stray.mnn"
    both = verify("models/healthy.onnx", "models/stray.mnn", "models/healthy.mnn", *JSON)
    assert [Path(model["mnn_path"]).stem for model in both.models] == ["stray", "healthy"]
    assert "the ONNX model first" in verify("models/stray.mnn", "models/healthy.onnx").err


def test_an_ignore_accepts_a_known_fault_but_not_one_that_the_run_shows(verify):
    fault = all_faults()["same-padded-pool"]
    save(".", fault.example, opset=fault.opset)
    target = f'backend = "{fault.backends[0]}"\nprecision = "high"\n'
    Path("mobilediag.toml").write_text(target)
    assert verify("model.onnx").status == 1
    ignores = "".join(f'[[ignore]]\nrule = "{rule}"\nreason = "known"\n' for rule in (fault.kind, "where-broadcast"))
    Path("mobilediag.toml").write_text(target + ignores)
    assert [verify(path).status for path in ("model.onnx", str(RUNTIME_SAMPLES / "wrong_where.onnx"))] == [0, 1]
