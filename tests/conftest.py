from functools import partial

import pytest

from mobilediag.runtime.engine import Engine
from testkit.projects import cli
from testkit.support import save


@pytest.fixture(scope="module")
def engine():
    with Engine(timeout=120) as running:
        yield running


@pytest.fixture
def converted(engine, tmp_path):
    """Converts ONNX text with the installed MNN, and gives the path of the result."""

    def convert(text, *options):
        return engine.convert(save(tmp_path, text), tmp_path / "model.mnn", options)

    return convert


@pytest.fixture
def scan(tmp_path, monkeypatch, capsys):
    """`mobilediag scan`, run in an empty repository."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    return partial(cli, capsys)
