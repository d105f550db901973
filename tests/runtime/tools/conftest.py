import pytest

from testkit.stand_ins import StandIns


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    return StandIns(tmp_path, monkeypatch)
