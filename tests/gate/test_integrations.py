"""The action's scan step and the pre-commit hook, run as their hosts run them."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from testkit.projects import tiles
from testkit.support import ROOT, SAMPLES

ACTION = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))


def run_action(**inputs):
    step = ACTION["runs"]["steps"][-1]
    values = {f"inputs.{name}": inputs.pop(name.replace("-", "_"), "") for name in ACTION["inputs"]}
    values["steps.install.outputs.python"] = sys.executable
    assert not inputs and "${{" not in step["run"]
    environment = {name: re.sub(r"\$\{\{ (\S+) }}", lambda m: values[m[1]], text) for name, text in step["env"].items()}
    environment |= {"RUNNER_TEMP": os.getcwd(), "GITHUB_OUTPUT": "outputs", "GITHUB_STEP_SUMMARY": "summary"}
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_the_action_annotates_summarises_and_fails(scan):
    odd = tiles("my $(touch run) model.onnx", {"/a/Tile": 10}, batch="batch size")
    ran = run_action(
        models=f"{odd}\n\n  {SAMPLES / 'healthy.onnx'}\n", mnn="2.8.2", html="out/r.html", sarif="r.sarif",
        args="--dim 'batch size=2'\n--jobs 1",
    )  # fmt: skip
    assert (ran.returncode, ran.stderr, Path("outputs").read_text()) == (1, "", "verdict=fail\n")
    assert ran.stdout.startswith(f"::error file={odd},") and "12,800 regions" in ran.stdout
    assert Path("summary").read_text(encoding="utf-8").startswith("## mobilediag: 2 models: 1 passed, 1 failed")
    assert json.loads(Path("r.sarif").read_text())["runs"][0]["results"]
    assert Path("out/r.html").exists() and not Path("run").exists()


@pytest.mark.parametrize(("model", "status", "verdict"), [("m.onnx", 0, "pass"), ("missing.onnx", 2, "error")])
def test_the_action_without_inputs_follows_the_configuration(scan, model, status, verdict):
    shutil.copy(SAMPLES / "healthy.onnx", "m.onnx")
    Path("mobilediag.toml").write_text(f'models = ["{model}"]')
    assert (run_action().returncode, Path("outputs").read_text()) == (status, f"verdict={verdict}\n")


def test_the_hook_takes_models_and_fails_on_a_finding(scan):
    [hook] = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text(encoding="utf-8"))
    names = [tiles("m.onnx", {"/a/Tile": 10}), "n.MNN", "m.onnx.data", "train.py"]
    assert [name for name in names if re.search(hook["files"], name)] == names[:2]
    ran = subprocess.run([sys.executable, "-m", *shlex.split(hook["entry"]), "m.onnx"], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout.splitlines()[0]) == (1, "FAIL m.onnx: 1 error")
