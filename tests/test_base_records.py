"""`record` gives what `dataclass` gives."""

import pickle
from dataclasses import FrozenInstanceError, dataclass, field

import pytest

from mobilediag.base.records import record
from mobilediag.results import Finding, Place


def defined(decorator):
    @decorator
    class Point:
        x: int
        label: str = field(default="", repr=False, compare=False)

    return Point


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"eq": False}, {"slots": True, "eq": False}], ids=str)
def test_it_shows_compares_and_hashes_as_a_dataclass(options):
    def behaviour(point):
        one, same, other = point(1, "a"), point(1, "b"), point(2)
        return repr(one), one == same, one == other, one == (1,), point.__hash__ and len({one, same, other})

    assert behaviour(defined(record(**options))) == behaviour(defined(dataclass(**options)))


def test_a_frozen_one_refuses_a_change():
    with pytest.raises(FrozenInstanceError):
        defined(record(frozen=True))(1).x = 2


def test_a_result_comes_back_equal_from_a_worker():
    finding = Finding("memory", "error", "Too large.", [Place("conv", "Conv")])
    assert pickle.loads(pickle.dumps(finding)) == finding != Finding("memory", "error", "Too large.")
