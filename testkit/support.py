"""Shared by the tests: the recorded cases, and small models from ONNX's text syntax."""

import json
import subprocess
import sys
from pathlib import Path

import onnx

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
MODELS = DATA / "models"
SAMPLES = ROOT / "sample_models"


def recorded(name):
    return [json.loads(line) for line in (DATA / name).read_text(encoding="utf-8").splitlines()]


def parse(text, opset=17):
    """A model from ONNX text, whose header may be left out."""
    header = "" if text.lstrip().startswith("<") else f'<ir_version: 8, opset_import: ["" : {opset}]>\n'
    return onnx.parser.parse_model(header + text)


def save(folder, text, name="model.onnx", opset=17):
    path = Path(folder) / name
    onnx.save(parse(text, opset), path)
    return str(path)


def run_cli(*arguments, **options):
    """The real command in a process of its own."""
    command = [sys.executable, "-m", "mobilediag", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)
