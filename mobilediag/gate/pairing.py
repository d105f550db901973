"""Which place of today's model is which place of the baseline, though a re-export renames nodes and changes sizes."""

import re
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import accumulate, product
from operator import attrgetter

from mobilediag.gate.baseline_file import Record
from mobilediag.results import SEVERITIES

# The ways to know a place again, surest first. Shapes alone won't do: a decoder repeats those of its encoder.
_LIKENESSES = [
    attrgetter("rule", "op", "message", *fields)
    for fields in (
        ("shapes", "count", "operands", "between", "module", "launches", "severity", "node"),
        ("shapes", "count", "operands", "between", "module", "launches", "severity"),
        ("shapes", "count", "operands", "between", "module"),
        ("shapes", "count", "operands", "between"),
        ("shapes", "count", "between", "module", "node"),
        ("shapes", "count", "between"),
        ("shapes", "count", "module", "node"),
        ("between", "module", "node"),
        ("between", "module"),
        ("between", "shapes"),
    )
]


def unnumbered(name: str) -> str:
    return re.sub(r"_?\d+", "", name)


def paired(
    now: Sequence[Record], before: Sequence[Record], modules: Iterable[str]
) -> tuple[dict[int, Record], list[Record]]:
    """The earlier record of each index of `now` that has one, and the earlier records left over. Each serves once.

    `modules` are those of today's model. A record is tied to its module while that exists, and free if it was renamed.
    """
    standing = {outer for name in set(map(unnumbered, modules)) if name for outer in accumulate(name.split("."), _join)}
    waiting = sorted(range(len(now)), key=lambda index: _weight(now[index]))
    homes = {name: unnumbered(name) for name in {record.module for record in (*now, *before)}}
    left, pairs = list(before), {}
    for likeness in _LIKENESSES:
        if not (waiting and left):
            break
        alike: dict[object, deque[Record]] = {}
        for record in sorted(left, key=_weight):
            home = homes[record.module] if homes[record.module] in standing else None
            alike.setdefault((likeness(record), record.kind, home), deque()).append(record)
        # A record without a kind accepts any, but only after those with one have been served.
        for any_kind, anywhere in product((False, True), repeat=2):
            for index in waiting:
                record = now[index]
                key = likeness(record), "" if any_kind else record.kind, None if anywhere else homes[record.module]
                if queue := alike.get(key):
                    pairs[index] = queue.popleft()
            waiting = [index for index in waiting if index not in pairs]
        left = [record for queue in alike.values() for record in queue]
    # A record without a kind stands for its whole node, which was once reported for its first fault alone.
    whole_nodes = {(now[index].rule, now[index].node): record for index, record in pairs.items() if not record.kind}
    for index in waiting:
        if now[index].kind != now[index].rule and (whole := whole_nodes.get((now[index].rule, now[index].node))):
            pairs[index] = whole
    return pairs, left


def _join(outer: str, inner: str) -> str:
    return f"{outer}.{inner}"


def _weight(record: Record) -> tuple[int, int, int]:
    return SEVERITIES.index(record.severity), -record.count, -record.launches
