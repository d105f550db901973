import random

from mobilediag.backends.runs import count_runs
from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import Axis, Family, Region

SOURCES = [Tensor("a", (1,)), Tensor("b", (1,))]


def family(outer, width=1, offsets=(0, 0), source=SOURCES[0]):
    return Family(Region((Axis(1, 0, 0), Axis(1, 0, 0), Axis(width, 1, 1)), *offsets), tuple(outer), source, ())


def listed(*families):
    """Several families are listed in turns."""
    members = ([(f.source, *region) for region in f.members()] for f in families)
    return [member for turn in zip(*members, strict=True) for member in turn]


def runs_by_listing(members):
    runs = []
    for member in members:
        run = runs[-1] if runs else []
        alike = run and run[0][:2] == member[:2]
        if alike and (len(run) == 1 or all(member[i] - run[-1][i] == run[1][i] - run[0][i] for i in (2, 3))):
            run.append(member)
        else:
            runs.append([member])
    return len(runs)


def test_runs_equal_those_found_by_listing_every_region():
    rng = random.Random(0)
    for _ in range(3000):
        families = [
            family(
                [Axis(rng.randint(1, 7), rng.randint(-1, 2), rng.randint(0, 3)) for _ in range(rng.randint(0, 3))],
                width=rng.choice([1, 1, 1, 2]),
                offsets=(rng.randint(0, 2), rng.randint(0, 2)),
                source=rng.choices(SOURCES, [5, 1])[0],
            )
            for _ in range(rng.randint(1, 4))
        ]
        assert count_runs(families) == runs_by_listing(member for f in families for member in listed(f)), families
        before, *rest = families
        turns = [f._replace(outer=rest[0].outer, in_turns=True) for f in rest]
        assert count_runs([before, *turns, before]) == runs_by_listing(listed(before) + listed(*turns) + listed(before))


def test_a_trillion_regions_are_counted_without_listing_them():
    million = 10**6
    assert count_runs([family([Axis(million, million, million), Axis(million, 1, 1)])]) == 1
    assert count_runs([family([Axis(million, 1, million), Axis(million, 0, 1)])]) == million
