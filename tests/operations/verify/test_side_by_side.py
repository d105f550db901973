"""A second process converts and emulates a large model, while the first runs it in floats."""

import time

import numpy as np
import pytest

import mobilediag
from mobilediag.operations.verify import first_run
from mobilediag.runtime.errors import EngineError
from mobilediag.runtime.side_process import SideProcess
from testkit.runtime_models import RUNTIME_SAMPLES, SIZED_BY_DATA
from testkit.support import save

OVERFLOWS = RUNTIME_SAMPLES / "fp16_overflow.onnx"


@pytest.mark.parametrize(
    ("model", "verdict"),
    [
        ("g (float[4,8] x) => (y) { y = Sin (x) }", "pass"),
        ("g (float[4,8] x) => (y) { y = Hardmax (x) }", "fail"),
        (SIZED_BY_DATA, "pass"),
        (OVERFLOWS, "fail"),
        (RUNTIME_SAMPLES / "wrong_where.onnx", "fail"),
    ],
)
def test_the_result_is_that_of_a_small_model(tmp_path, monkeypatch, model, verdict):
    path = save(tmp_path, model) if isinstance(model, str) else model
    in_turn = mobilediag.verify(path)
    monkeypatch.setattr(first_run, "_WORTH_A_PROCESS", 0)
    at_once = mobilediag.verify(path)
    assert (at_once.verdict, at_once.emulation) == (verdict, in_turn.emulation)
    assert [(p.kind, p.place) for p in at_once.problems] == [(p.kind, p.place) for p in in_turn.problems]


@pytest.mark.parametrize("least", [0, 1 << 30])
def test_a_mnn_file_is_emulated_under_a_relative_path(engine, tmp_path, monkeypatch, least):
    monkeypatch.setattr(first_run, "_WORTH_A_PROCESS", least)
    monkeypatch.chdir(tmp_path)
    result = mobilediag.verify(OVERFLOWS, engine.convert(OVERFLOWS, "model.mnn"))
    assert [problem.kind for problem in result.problems] == ["fp16-overflow"]


def test_closing_ends_the_work_and_does_not_start_it_again(engine):
    side = SideProcess(engine)
    side.submit(lambda other: other.version).result()
    work = side.submit(lambda other: other.call(EngineError, None, time.sleep, 500))
    time.sleep(0.2)
    side.close()
    assert "closed" in str(work.exception())


def test_a_model_stays_loaded_only_during_the_block(engine, tmp_path):
    def run_after_writing(op):
        path = save(tmp_path, f"g (float[1] x) => (y) {{ y = {op} (x) }}")
        return engine.run_onnx(path, {"x": np.array([2], np.float32)}).outputs["y"].item()

    with engine.keeping_onnx_loaded():
        assert [run_after_writing("Neg"), run_after_writing("Abs")] == [-2, -2]
    assert [run_after_writing("Abs"), run_after_writing("Neg")] == [2, -2]
