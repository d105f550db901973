from functools import partial

import pytest

from tests.gate.projects import cli


@pytest.fixture
def scan(tmp_path, monkeypatch, capsys):
    """`mobilediag scan`, run in an empty repository."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    return partial(cli, capsys)
