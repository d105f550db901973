"""What ships works away from the checkout."""

import subprocess
import sys
import zipfile

import onnx

from testkit.support import ROOT, SAMPLES


def test_the_wheel_carries_the_rules_and_templates(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", str(tmp_path)]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    script = "import mobilediag.cli as cli; print(cli.__file__); cli.main()"
    command = [sys.executable, "-c", script, "scan", str(SAMPLES / "affine_warp.onnx"), "--html", "report.html"]
    run = subprocess.run(command, cwd=tmp_path / "site", capture_output=True, text=True, check=False)
    assert (run.returncode, run.stderr) == (1, "")
    assert str(tmp_path / "site") in run.stdout
    assert "532,480" in (tmp_path / "site" / "report.html").read_text(encoding="utf-8")


def test_the_samples_are_what_their_script_writes(tmp_path):
    subprocess.run([sys.executable, str(SAMPLES / "make_samples.py"), str(tmp_path)], check=True)
    written = list(tmp_path.glob("*.onnx"))
    assert written
    for path in written:
        assert onnx.load(path) == onnx.load(SAMPLES / path.name), path.name
