import json
import os
import subprocess
import sys

import onnx
import pytest

from testkit.runtime_models import RUNTIME_SAMPLES
from testkit.support import SAMPLES, run_cli

NAME = "<script>alert(1)</script>\x1b[2J 节点"


def run(*arguments):
    return run_cli(*arguments, cwd=RUNTIME_SAMPLES)


@pytest.mark.parametrize(
    ("arguments", "status", "key", "shown"),
    [
        ("verify masked_mean.onnx --fp16 --batch 2 --pad features:1", 0, "consistency", "padding changes nothing"),
        ("verify fp16_overflow.onnx --fp16", 1, "ranges", "overflows at /norm/Mul_1"),
        ("profile encoder.onnx --runs 2", 0, "steady", "/encoder/Conv"),
        ("chain encoder.onnx decoder_packed.mnn --runs 2", 1, "links", "_Convert(between[0], NC4HW4)"),
    ],
)
def test_each_format(tmp_path, arguments, status, key, shown):
    text = run(*arguments.split(), "--html", tmp_path / "report.html")
    assert (text.returncode, text.stderr) == (status, "")
    assert shown in " ".join(text.stdout.split()) and shown in (tmp_path / "report.html").read_text(encoding="utf-8")
    document = json.loads(run(*arguments.split(), "--format", "json").stdout, parse_constant=pytest.fail)
    assert document["schema"] == 1 and document[key]


def test_a_nodes_name_stays_text(tmp_path):
    model = onnx.load(RUNTIME_SAMPLES / "wrong_where.onnx")
    next(node for node in model.graph.node if node.op_type == "Where").name = NAME
    onnx.save(model, tmp_path / "model.onnx")
    text = run("verify", tmp_path / "model.onnx", "--html", tmp_path / "report.html").stdout
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script>alert(1)</script>\\x1b[2J" in text and "\x1b" not in text + page
    assert "&lt;script&gt;alert(1)" in page and "<script>alert" not in page


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("verify absent.onnx", "cannot read"),
        ("verify decoder_packed.mnn", "ONNX model first"),
        ("verify encoder.onnx {zeros}", "zeros.mnn"),
        ("verify encoder.onnx --html encoder.onnx", "will not write here"),
        ("profile {zeros}", "zeros.mnn"),
        ("profile encoder.onnx --runs 0", "at least 1"),
        ("profile encoder.onnx --backend npu", "unknown backend"),
        ("chain encoder.onnx decoder.onnx --dim rows=2", "neither model"),
        ("chain encoder.onnx decoder_packed.mnn -o {zeros}.onnx", "two ONNX models"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, arguments, cause):
    (tmp_path / "zeros.mnn").write_bytes(bytes(64))
    result = run(*(word.format(zeros=tmp_path / "zeros.mnn") for word in arguments.split()))
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


def test_the_samples_are_what_their_script_writes(tmp_path):
    subprocess.run([sys.executable, SAMPLES / "runtime_samples.py", tmp_path], check=True)
    assert sorted(os.listdir(tmp_path)) == sorted(os.listdir(RUNTIME_SAMPLES))
    for path in tmp_path.glob("*.onnx"):
        assert onnx.load(path) == onnx.load(RUNTIME_SAMPLES / path.name)
