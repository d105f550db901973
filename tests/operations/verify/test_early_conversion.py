"""A large model is converted while onnxruntime runs it."""

import time

import pytest

import mobilediag
from mobilediag.operations.verify import trial
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import EngineError
from testkit.support import save


@pytest.mark.parametrize(("op", "verdict"), [("Sin", "pass"), ("Hardmax", "fail")])
def test_the_result_is_that_of_a_small_model(tmp_path, monkeypatch, op, verdict):
    path = save(tmp_path, f"g (float[4,8] x) => (y) {{ y = {op} (x) }}")
    in_turn = mobilediag.verify(path)
    monkeypatch.setattr(trial, "_WORTH_A_PROCESS", 0)
    at_once = mobilediag.verify(path)
    assert (at_once.verdict, at_once.outputs, at_once.problems) == (verdict, in_turn.outputs, in_turn.problems)


def test_an_interruption_ends_the_other_process():
    with (
        Engine() as engine,
        pytest.raises(KeyboardInterrupt),
        engine.meanwhile(lambda other: other.call(EngineError, None, time.sleep, 500)) as work,
    ):
        time.sleep(0.2)
        raise KeyboardInterrupt
    assert work.exception().failure == "crashed"
