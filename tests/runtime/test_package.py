"""The engine that is MNN's Python package. `tools/test_real_backends.py` runs models on each backend that it has."""

import io
import os
import pickle
import sys

import numpy as np
import pytest

from mobilediag import MobilediagError
from mobilediag.runtime.child.serve import send
from mobilediag.runtime.errors import EngineError
from mobilediag.runtime.opening import open_engine
from mobilediag.runtime.runs import Device
from mobilediag.target import BACKENDS, Target
from testkit.engine_cases import check_case


@pytest.mark.parametrize("backend", sorted(BACKENDS.keys() - {"cpu"}))
def test_a_gpu_is_tuned_as_in_an_app(backend):
    assert [Device(Target(backend), tuned=tuned).config["numThread"] & 31 for tuned in (True, False)] == [4, 1]


def test_each_configuration_has_a_process(engine):
    with open_engine(engine, Target("cpu", precision="low")) as low, open_engine(engine, Target("cpu")) as normal:
        assert len({each.call(EngineError, None, os.getpid) for each in (engine, low.process, normal.process)}) == 3


def test_another_python_needs_only_numpy_and_mnn(engine, tmp_path):
    for name in ("onnx", "onnxruntime", "google", "flatbuffers", "networkx"):
        (tmp_path / f"{name}.py").write_text("raise ImportError", encoding="utf-8")
    with open_engine(engine, Target("cpu"), python=[sys.executable, "-X", "other"], mnn_path=tmp_path) as other:
        assert other.process.call(EngineError, None, eval, "__import__('sys')._xoptions") == {"other": True}
        check_case(other, "scalars")


def test_arrays_travel_without_numpys_private_modules():
    grid = np.arange(6).reshape(2, 3)
    arrays = [grid.T, grid > 2, grid[:0], np.array(1.5, np.float16), np.float32(2), np.broadcast_to(1, (2, 2))]
    send(arrays, pipe := io.BytesIO())
    assert b"core" not in pipe.getvalue()  # numpy.core in 1, numpy._core in 2
    for sent, received in zip(arrays, pickle.loads(pipe.getvalue()), strict=True):
        np.testing.assert_array_equal(received, sent, strict=True)


def test_a_thread_count_out_of_range(engine):
    with pytest.raises(MobilediagError, match="--threads"), open_engine(engine, Target("cpu"), threads=0):
        pass
