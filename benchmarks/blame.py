"""How much longer a failing `verify` takes than a passing one, and whether it names the planted node.

usage: python -m benchmarks.blame [--runs N] MODEL.onnx ...

Inputs come from MODEL.npz if there is one. Every run is the whole command with `--backend cpu`, so the passing one
emulates nothing. A model with a ConstantOfShape of no axes, which MNN never fills, is a failing case as it is; its
passing twin has a constant there.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mobilediag.formats.onnx.model import read_onnx
from mobilediag.ir.sizes import Sizes
from mobilediag.ir.source import SourceModel, Value

COMMAND = "from mobilediag.__main__ import run; run()"
# As for a fault that nobody has recorded yet.
WITHOUT_SCAN = "import mobilediag.operations.verify.predicted as p; p.result_findings = lambda analysis: []; " + COMMAND


def mended(model: onnx.ModelProto, source: SourceModel) -> list[str]:
    scalars = [n.name for n in source.graph.nodes if n.op_type == "ConstantOfShape" and n.outputs[0].shape == ()]
    for node in (node for node in model.graph.node if node.name in scalars):
        value = numpy_helper.from_array(numpy_helper.to_array(node.attribute[0].t).reshape(()))
        node.CopyFrom(helper.make_node("Constant", [], node.output, node.name, value=value))
    return scalars


def planted(model: onnx.ModelProto, values: list[Value], op_type: str) -> onnx.ModelProto:
    """After each value: a Where whose last operand is a row, which MNN gets wrong, or a Hardmax, which it lacks."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for number, value in enumerate(values):
        assert value.shape
        index, node = next((i, n) for i, n in enumerate(copy.graph.node) if value.name in n.output)
        node.output[0] = before = f"before{number}"
        nodes = [helper.make_node("Hardmax", [before], [value.name], f"planted{number or ''}")]
        if op_type == "Where":
            row = np.linspace(-1, 1, value.shape[-1], dtype=np.float32)
            copy.graph.initializer.append(numpy_helper.from_array(row, "row"))
            nodes = [
                helper.make_node("Greater", [before, "row"], ["above"]),
                helper.make_node("Where", ["above", before, "row"], [value.name], "planted"),
            ]
        for new in reversed(nodes):
            copy.graph.node.insert(index + 1, new)
    return copy


def timed(script: str, arguments: list[str]) -> tuple[float, float, dict[str, object]]:
    """Seconds on the clock and of the CPU, child processes included, and the result."""
    start, before = time.perf_counter(), os.times()
    run = subprocess.run([sys.executable, "-c", script, "verify", *arguments], capture_output=True, check=False)
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return time.perf_counter() - start, cpu, json.loads(run.stdout)


def measure(path: Path, runs: int, folder: Path) -> None:
    inputs = path.with_suffix(".npz")
    arrays = dict(np.load(inputs)) if inputs.exists() else {}
    source = read_onnx(str(path), Sizes({name: array.shape for name, array in arrays.items()}))
    model = onnx.load(path)
    scalars = mended(model, source)
    sums = [n.outputs[0] for n in source.graph.nodes if n.live and n.op_type == "Add" and not n.outputs[0].constant]
    sums = [v for v in sums if v.dtype == "float32" and len(v.consumers) and min((v.shape or (1,))[-2:]) > 1] or [
        v for v in sums if v.dtype == "float32" and (v.shape or (1,))[-1] > 1
    ]
    models = {
        "passes": model,
        "early": planted(model, sums[:1], "Where"),
        "late": planted(model, sums[-2:-1], "Where"),
        "unsupported": planted(model, sums[::3], "Hardmax"),
    }
    for name, each in models.items():
        onnx.save(each, folder / f"{name}.onnx")
    cases = {name: (COMMAND, folder / f"{name}.onnx", "planted") for name in models}
    cases["early, unknown to the scan"] = WITHOUT_SCAN, folder / "early.onnx", "planted"
    if scalars:
        cases["as exported"] = COMMAND, path, scalars[0]
    options = ["--no-config", "--backend", "cpu", "--format", "json", *(["--inputs", str(inputs)] if arrays else [])]
    rounds = [{n: timed(script, [str(file), *options]) for n, (script, file, _) in cases.items()} for _ in range(runs)]
    wall, cpu = ({name: median(each[name][column] for each in rounds) for name in cases} for column in (0, 1))
    for name, (_, _, culprit) in cases.items():
        problems = rounds[0][name][2]["problems"]
        assert isinstance(problems, list)
        blamed = [
            problem["place"] and problem["place"]["node"] for problem in problems if problem["severity"] == "error"
        ]
        right = "right" if blamed == ([] if name == "passes" else [culprit]) else f"blamed {blamed}"
        ratios = f"{wall[name] / wall['passes']:.1f}x | {cpu[name] / cpu['passes']:.1f}x"
        print(f"| {path.stem} | {name} | {wall[name]:.1f} | {cpu[name]:.1f} | {ratios} | {right} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    print("| Model | Case | Seconds | CPU seconds | Time, to passing | CPU, to passing | Node |")
    for model_path in arguments.models:
        with tempfile.TemporaryDirectory() as scratch:
            measure(model_path, arguments.runs, Path(scratch))
