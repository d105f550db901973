"""The library leaves its caller's process as it was, and the command line still skips the slow imports."""

import os
import re
import subprocess
import sys

import pytest

from testkit.support import SAMPLES, run_cli

PROGRAM = """
import gc, logging, multiprocessing, os, random, signal, sys, threading, warnings
import numpy

def state():
    return dict(
        environment=dict(os.environ), cwd=os.getcwd(), gc=(gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        signals=[signal.getsignal(number) for number in signal.valid_signals()], filters=list(warnings.filters),
        imports=(list(sys.path), list(sys.meta_path)), recursion=sys.getrecursionlimit(), numpy=numpy.geterr(),
        streams=(sys.stdout, sys.stderr, sys.excepthook), logging=list(logging.root.handlers), seed=random.getstate(),
        start=multiprocessing.get_start_method(allow_none=True), threads=threading.active_count(),
    )

order, samples = sys.argv[1:]
if order == "onnx first":
    import onnx
    gc.disable()
before = state()
import mobilediag
healthy, warp = f"{samples}/healthy.onnx", f"{samples}/affine_warp.onnx"
mobilediag.scan(warp, matrix=True)
mobilediag.scan_many([healthy, warp], jobs=2, write_baseline="base.json")
mobilediag.fix(warp, "fixed.onnx")
mobilediag.verify(healthy)
assert not (changed := [key for key, value in state().items() if value != before[key]]), changed

import onnx
for name, module in list(sys.modules.items()):
    package, _, last = name.rpartition(".")
    assert package != "onnx" or getattr(onnx, last) is module, name
assert isinstance(onnx.load(healthy), onnx.onnx_ml_pb2.ModelProto)
assert {"MNN", "onnxruntime"}.isdisjoint(sys.modules)
"""


@pytest.mark.parametrize("order", ["onnx first", "onnx last"])
def test_the_library_changes_nothing(tmp_path, order):
    command = [sys.executable, "-c", PROGRAM, order, str(SAMPLES)]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")


def test_the_command_line_does_not_import_all_of_onnx():
    run = run_cli("scan", SAMPLES / "healthy.onnx", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"\| +(\w+)", run.stderr))
    assert (run.returncode, "numpy" in imported, "ml_dtypes" in imported) == (0, True, False)
