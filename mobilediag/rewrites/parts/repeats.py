"""Repeats and broadcasts as Expands of few axes."""

from collections.abc import Collection, Sequence
from math import prod

from mobilediag.geometry import patterns
from mobilediag.ir.ops import OpClass, onnx_ops
from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Dims, aligned, broadcast_dims, merged, planned, runs
from mobilediag.rewrites.engine.draft import SAFE_RANK, Draft, View

REPEATS = onnx_ops(OpClass.REPEAT)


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


BINARY = frozenset(
    {"Add", "Sub", "Mul", "Div", "Pow", "Mod", "Max", "Min", "Sum", "Mean", "And", "Or", "Xor", "BitShift"}
    | {"Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "BitwiseAnd", "BitwiseOr", "BitwiseXor"}
)


def rounds_by_path(node: Node) -> bool:
    """Runtimes take a shortcut for these when an operand is broadcast, and it can round differently."""
    return node.op_type in ("MatMul", "Pow")


def short_of(source: Dims, target: Dims, left: int) -> Dims:
    """`target`, but for the `left` longest runs of repeats, which the op itself broadcasts."""
    repeats = repeated_runs(source, target)
    return partly(source, target, [axis for run in repeats[: max(len(repeats) - left, 0)] for axis in run])


def unrepeated(draft: Draft, value: Value) -> View | None:
    """What a Tile or Expand made `value` from, if it only stretched axes of size 1."""
    node = value.producer
    if node is None or node.domain or node.op_type not in REPEATS or node.inputs[0] is None or value in draft.views:
        return None
    try:
        source, target, output = spread(draft, node)
    except DeclinedError:
        return None
    return draft.read(node.inputs[0]).reshaped(source) if target == output else None
