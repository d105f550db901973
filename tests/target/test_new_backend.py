"""A backend that only `rules/releases/` knows of works in every command."""

import json
import shutil
import subprocess
import sys

from mobilediag.base.files import RULES
from testkit.projects import tiles
from testkit.support import SAMPLES

ENTRY = """
[backends.webgpu]
label = "WebGPU"
api = "USER_0"
forward_type = 8
half = { "2.8.2" = ["low"] }
"""
WITH_THESE_RULES = """
import pathlib, mobilediag.base.files
mobilediag.base.files.RULES = pathlib.Path("rules").resolve()
from mobilediag.cli import main
main()
"""


def test_a_table_is_all_that_a_backend_needs(tmp_path):
    tables = shutil.copytree(RULES, tmp_path / "rules") / "releases"
    shutil.copy(tables / "vulkan.toml", tables / "webgpu.toml")
    with open(tables / "known.toml", "a", encoding="utf-8") as known:
        known.write(ENTRY)
    tiles(tmp_path / "m.onnx", {"/a/Tile": 10})

    def run(arguments, status):
        command = [sys.executable, "-c", WITH_THESE_RULES, *arguments.split()]
        ran = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
        assert ran.returncode == status, ran.stderr
        return ran.stdout

    assert "webgpu" in run("scan --help", 0)
    scanned = run("scan m.onnx --backend webgpu --mnn 2.8.2 --matrix --html m.html --format json", 1)
    (model,) = json.loads(scanned)["models"]
    assert "webgpu" in [cell["backend"] for cell in model["matrix"]]
    assert "WebGPU, MNN 2.8.2" in (tmp_path / "m.html").read_text(encoding="utf-8")
    shutil.copy(SAMPLES / "healthy.onnx", tmp_path)
    assert "image-limit" in run("scan healthy.onnx --backend webgpu --image-limit 2", 0)
    fixed = run("fix m.onnx -o fixed.onnx --backend webgpu --mnn 2.8.2", 0)
    assert "WebGPU" in fixed and "/a/Tile" in fixed
