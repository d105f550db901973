"""A Tile or Expand as Expands of at most three axes. A repeating region has a zero stride, so these never fuse."""

from collections.abc import Collection, Sequence
from math import prod

from mobilediag.base.phrases import counted
from mobilediag.geometry import patterns
from mobilediag.ir.source import Node
from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Dims, aligned, broadcast_dims, merged, planned, runs
from mobilediag.rewrites.engine.draft import SAFE_RANK, Draft, Rewrite, View

REPEATS = frozenset({"Tile", "Expand"})
BUDGETS = (1, 8, 48)  # regions that one step may make; a few more can save a pass over memory


def repeated_runs(source: Dims, target: Dims) -> list[list[int]]:
    """The runs of axes along which `source` is repeated, the shortest first."""
    have = aligned(source, len(target))
    groups = runs((axis for axis, size in enumerate(target) if size != ONE), lambda axis: have[axis] == target[axis])
    repeats = [group for group in groups if have[group[0]] != target[group[0]]]
    return sorted(repeats, key=lambda group: prod(planned(target[axis] for axis in group)))


def partly(source: Dims, target: Dims, axes: Collection[int]) -> Dims:
    """`source`, grown to `target` along `axes` only."""
    return tuple(target[axis] if axis in axes else size for axis, size in enumerate(aligned(source, len(target))))


def _regions(source: Dims, target: Dims) -> int:
    return prod(axis.size for axis in patterns.broadcast(planned(source), planned(target)).outer)


def expanded(draft: Draft, x: View, target: Dims, budget: int = 1, merge: bool = False) -> View:
    """`x` broadcast to `target`. Short repeats go first, which keeps the tensors between the steps small."""
    waiting = repeated_runs(x.shape, target)
    while waiting:
        axes = waiting.pop(0)
        for run in list(waiting):
            if _regions(x.shape, partly(x.shape, target, axes + run)) <= budget:
                axes = axes + run
                waiting.remove(run)
        x = _expand(draft, x, partly(x.shape, target, axes), merge or len(target) > SAFE_RANK)
    return x.reshaped(target)


def _merging(have: Dims, target: Dims) -> list[list[int]]:
    # An axis that is 1 at some input sizes and full at others merges with nothing.
    present = (axis for axis, size in enumerate(target) if size != ONE)
    return runs(present, lambda a: "kept" if have[a] == target[a] else "repeated" if have[a] == ONE else a)


def _expand(draft: Draft, x: View, target: Dims, merge: bool) -> View:
    have, want = aligned(x.shape, len(target)), target
    if merge:
        groups = _merging(have, target)
        have, want = merged(have, groups), merged(target, groups)
        x = x.reshaped(have)
    # A 1 leaves an axis as it is, so a free size that stays need not be computed.
    written = tuple(ONE if new.free and new == old else new for old, new in zip(have, want, strict=True))
    return draft.add("Expand", [x], want, to=written).reshaped(target)


def spread(draft: Draft, node: Node) -> tuple[Dims, Dims, Dims]:
    """A Tile or Expand as a broadcast: its source, its target, and the node's own output shape."""
    source, given = node.input(0), draft.samples.parameter(node, "", 1)
    if source is None:
        raise DeclinedError("an input is missing")
    shape = draft.read(source).shape
    if node.op_type == "Expand":
        target = broadcast_dims(shape, given)
        return aligned(shape, len(target)), target, target
    pairs = []
    for size, times in zip(shape, given, strict=True):
        pairs += [(size, size * times)] if ONE in (size, times) else [(ONE, times), (size, size)]
    output = tuple(size * times for size, times in zip(shape, given, strict=True))
    return tuple(old for old, _ in pairs), tuple(new for _, new in pairs), output


def repeated(draft: Draft, budget: int = 1, merge: bool = False) -> View:
    source, target, output = spread(draft, draft.node)
    x = draft.operand()
    if len(target) > len(output):
        groups: Sequence[list[int]] = _merging(source, target)
        x, target = x.reshaped(merged(source, groups)), merged(target, groups)
    return expanded(draft, x, target, budget, merge).reshaped(output)


def _write(draft: Draft, budget: int, merge: bool) -> None:
    draft.give(repeated(draft, budget, merge))
    count, op_type = sum(step.op_type == "Expand" for step in draft.steps), draft.node.op_type
    draft.summary = {
        0: f"Remove the {op_type}: it repeats nothing.",
        1: f"Replace the {op_type} with one Expand, which repeats by a zero stride.",
    }.get(count, f"Replace the {op_type} with {counted(count, 'Expand')}, each along few axes.")


REWRITE = Rewrite(
    "split-repeat",
    "Repeat with Expands of at most three axes.",
    REPEATS,
    _write,
    [(budget, merge) for merge in (False, True) for budget in BUDGETS],
)
