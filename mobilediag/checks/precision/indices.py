"""For `fp16-range`: indices that pass through floats at run time, where half precision skips whole numbers."""

from collections.abc import Container, Iterator

from mobilediag.analysis import Analysis
from mobilediag.checks.precision.constants import HIGH_PRECISION, RULE
from mobilediag.checks.upgrades import reach
from mobilediag.ir.half import HALF_MAX_EXACT_INTEGER
from mobilediag.ir.nodes import AnyNode, AnyValue, attributes, input_shape, is_float, operand, operands, operation
from mobilediag.ir.ops import OpClass, op_class
from mobilediag.ir.source import Node
from mobilediag.results import Finding, Suggestion
from mobilediag.target.releases import limit

# The ops whose result holds the same numbers as their first input, or about as large.
_PASSING = {
    OpClass.RESHAPE, OpClass.LAYOUT, OpClass.TRANSPOSE, OpClass.REPEAT, OpClass.SLICE, OpClass.SPLIT, OpClass.GATHER,
    OpClass.GATHER_ELEMENTS, "Cast", "Clip", "ReLU6", "Min", "Max", "Mod", "Floormod",
}  # fmt: skip
_CAPS = {"Mod": 1, "Floormod": 1, "Min": 1, "Clip": 2}  # the operand that bounds the result
_COMBINING = {OpClass.CONCAT, OpClass.SELECT, "Add"}
_LOOKUPS = frozenset({"Gather", "GatherV2", "GatherElements", "ScatterElements"})
_COST = f"Past {HALF_MAX_EXACT_INTEGER:,} only every second whole number exists: 4,047 comes back as 4,048."
Counted = list[tuple[AnyNode, int]]  # each with the number of positions


def _is_among(node: AnyNode, ops: Container[object]) -> bool:
    return op_class(node) in ops or operation(node) in ops


def _axis_length(node: AnyNode, default: int) -> int:
    """Of the axis that an op searches or looks up along. 0 if unknown."""
    shape = input_shape(node)
    axis = attributes(node).get("axis", default)
    given = None if isinstance(node, Node) else operand(node, 3 if operation(node) == "ScatterElements" else 2)
    if given and given.data is not None and given.data.size == 1:
        axis = int(given.data.item())
    return shape[axis] if -len(shape) <= axis < len(shape) else 0


def _index_range(node: AnyNode) -> tuple[AnyValue, int] | None:
    """The output in which an op returns positions, and how many there are."""
    if operation(node) in ("ArgMax", "ArgMin"):
        return node.outputs[0], _axis_length(node, 0)
    if operation(node) in ("TopK", "TopKV2") and len(node.outputs) > 1:
        return node.outputs[1], _axis_length(node, -1)
    if operation(node) == "NonZero":
        return node.outputs[0], max(input_shape(node), default=0)
    return None


def _bounded(node: AnyNode, count: int) -> int:
    """How many positions are left after an op that may cap them with a constant."""
    kind = operation(node)
    cap = operand(node, _CAPS[kind]) if kind in _CAPS else None
    if cap is None or not cap.constant or cap.data is None or not cap.data.size:
        return count
    # A remainder stays below its divisor, while a minimum may reach its limit.
    return int(min(count, abs(cap.data).max() + (0 if kind in ("Mod", "Floormod") else 1)))


def _indices(nodes: list[AnyNode]) -> tuple[Counted, Counted]:
    """The Casts between indices and floats, and the lookups at run time, where half precision can't hold them all."""
    counts: dict[AnyValue, int] = {}  # integer tensors that hold positions among this many
    casts: dict[AnyValue, AnyNode] = {}  # integer tensors that this Cast made from floats
    found: Counted = []
    looked_up: Counted = []
    for node in nodes:
        if not node.outputs or node.outputs[0].constant:
            continue
        kind, first, indices = operation(node), operand(node, 0), operand(node, 1)
        if made := _index_range(node):
            counts[made[0]] = made[1]
        if kind in _LOOKUPS and indices and not indices.constant:
            looked_up.append((node, _axis_length(node, 0)))
            if indices in casts:
                found.append((casts[indices], _axis_length(node, 0)))
        if kind == "Cast" and is_float(node.outputs[0]):
            found.append((node, counts.get(first, 0) if first else 0))
        elif kind == "Cast" and is_float(first):
            casts[node.outputs[0]] = node
        elif (combines := _is_among(node, _COMBINING)) or _is_among(node, _PASSING):
            for value in operands(node)[: None if combines else 1]:
                for output in node.outputs if value in counts or value in casts else ():
                    counts[output] = max(counts.get(output, 0), _bounded(node, counts.get(value, 0)))
                    casts.update({output: casts[value]} if value in casts else {})
    return _too_many(found), _too_many(looked_up)


def _too_many(found: Counted) -> Counted:
    largest = dict(sorted(found, key=lambda pair: pair[1]))
    return [(node, count) for node, count in largest.items() if count - 1 > HALF_MAX_EXACT_INTEGER]


def index_findings(analysis: Analysis) -> Iterator[Finding]:
    target = analysis.target
    found, looked_up = analysis.per_model("indices", lambda: _indices(analysis.nodes))
    message = f"An index that can exceed {HALF_MAX_EXACT_INTEGER:,} is held as a float, which half precision rounds."
    remedy = Suggestion(
        f"Keep the index an integer from end to end, as an output of its own if need be, {HIGH_PRECISION}."
    )
    yield from _findings(analysis, found, message, remedy, (target.judged_releases, ""))
    if target.backend in limit("integers_as_floats", target.mnn):
        rounds = f"half precision rounds indices beyond {HALF_MAX_EXACT_INTEGER:,}"
        message = f"{target.label} stores integers as floats, so {rounds}."
        hit = reach(target, lambda release: target.backend in limit("integers_as_floats", release))
        yield from _findings(analysis, looked_up, message, Suggestion(f"Upgrade MNN, {HIGH_PRECISION}."), hit)


def _findings(
    analysis: Analysis,
    found: Counted,
    message: str,
    remedy: Suggestion,
    hit: tuple[tuple[str, ...], str],
) -> Iterator[Finding]:
    for node, count in found:
        places = [analysis.place(node, detail=f"up to {count - 1:,}")]
        yield Finding(RULE, "warning", message, places, cost=_COST, releases=hit[0], suggestion=remedy, upgrade=hit[1])
