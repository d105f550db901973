"""Name the node at which half precision loses what an output needs, and say how."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from mobilediag.analysis import Analysis
from mobilediag.base.phrases import counted, listed
from mobilediag.ir.graph import Graph, Op, Tensor
from mobilediag.ir.half import HALF_MASK_FILL, HALF_MAX, HALF_MAX_EXACT_INTEGER
from mobilediag.ir.nodes import AnyNode
from mobilediag.results import Place
from mobilediag.run_results import HalfOutput, InnerError, Problem, ProblemKind
from mobilediag.runtime.half.script import Cause, Change
from mobilediag.target import Target

_MOST_PROBLEMS = 5
_SUFFIX = re.compile(r"[_/]")  # the converter names what it inserts by adding to a neighbour's name
_CEILING = f"half precision ends at {HALF_MAX:,}"
_SCALE_DOWN = "Scale the values down before this node"
_MASK_ADVICE = "If this is a mask, fill it with -10,000"


class _Wording(NamedTuple):
    kind: ProblemKind
    what: str  # `size` is the Change's magnitude
    advice: str


_WORDING: dict[Cause, _Wording] = {
    "overflow": _Wording("fp16-overflow", "The result reaches {size:.4g}, and " + _CEILING, _SCALE_DOWN),
    "operand": _Wording("fp16-overflow", "An operand holds {size:.4g}, and " + _CEILING, _SCALE_DOWN),
    "mask": _Wording("fp16-overflow", "A mask holds {size:.4g}, and " + _CEILING, _MASK_ADVICE),
    "weights": _Wording(
        "fp16-overflow",
        "The weights, with what the converter folds into them, reach {size:.4g}, and " + _CEILING,
        "Move a part of their scale into another node",
    ),
    "sum-overflow": _Wording(
        "fp16-overflow",
        "{backend} sums {terms:,} terms in half precision, and the total or the count passes " + f"{HALF_MAX:,}",
        "Reduce one axis at a time, or scale the terms down first",
    ),
    "sum": _Wording(
        "fp16-loss",
        "{backend} sums {terms:,} terms in half precision, and rounding the running total loses them",
        "Split it into shorter sums, such as one axis at a time",
    ),
    "underflow": _Wording(
        "fp16-loss",
        "The result is at most {size:.3g}, and half precision loses digits below 6e-05 and is 0 below 6e-08",
        "Scale the values up before this node",
    ),
    "tiny-operand": _Wording(
        "fp16-loss",
        "An operand is so small that half precision keeps few of its digits, or makes it 0",
        "Add an epsilon of at least 1e-04 to it, or scale the values up",
    ),
    "integers": _Wording(
        "fp16-integers",
        "Whole numbers reach {size:,.0f}, and half precision rounds those past " + f"{HALF_MAX_EXACT_INTEGER:,}",
        "Keep these values in an integer type",
    ),
    "rounding": _Wording(
        "fp16-loss",
        "The result needs more than the three digits that half precision keeps of operands up to {size:.4g}",
        "Keep these values near 0, or compute this step outside the model",
    ),
}


class Blame:
    """`source` is the model that the user gave, and `graph` that of its .mnn file."""

    def __init__(self, source: Analysis, graph: Graph, target: Target) -> None:
        self._source, self.graph, self._target = source, graph, target

    def names(self, ops: Sequence[str]) -> str:
        return listed(list(dict.fromkeys(self._place(name).node for name in ops)), 3)

    def growth(self, changes: Mapping[str, Change]) -> list[InnerError]:
        """Of the ops that bear a name of the model's."""
        named = ((self._node(op), changes[op.name].drift) for op in self.graph.ops if op.name in changes)
        return [
            InnerError(self._source.place(node).node, None if drift.broken else drift.peak)
            for node, drift in named
            if node
        ]

    def problems(self, graph: Graph, changes: Mapping[str, Change], outputs: Sequence[HalfOutput]) -> list[Problem]:
        """One for each op at which a loss starts. Corrects the verdict of an output that its cause decides."""
        problems: dict[str, Problem] = {}
        tensors = {tensor.name: tensor for tensor in graph.outputs}
        for output in sorted(outputs, key=lambda output: output.passed):
            origin = _origin(graph, changes, tensors[output.name], output.limit)
            cause = changes[origin].cause if origin else "rounding"
            output.passed = cause == "noise" or (output.passed and cause != "integers")
            effect = _effect(output, tensors[output.name])
            if origin is None and not output.passed:
                message = f"Half precision can't hold the values; {effect}"
                problems[""] = Problem("fp16-loss", message, advice=_advice("Rescale the inputs"))
            elif origin and cause != "noise" and origin not in problems:
                problems[origin] = self._problem(origin, changes[origin], effect, output.passed)
        return list(problems.values())[:_MOST_PROBLEMS]

    def _problem(self, op: str, change: Change, effect: str, harmless: bool) -> Problem:
        kind, what, advice = _WORDING[change.cause]
        what = what.format(size=change.magnitude, terms=change.terms, backend=self._target.label)
        advice = _MASK_ADVICE if change.magnitude <= -HALF_MASK_FILL else advice
        place, message = self._place(op), f"{what}; {effect}"
        return Problem(kind, message, place, _advice(advice), "warning" if harmless else "error", (place.node,))

    @cached_property
    def _named(self) -> dict[str, AnyNode]:
        """A fused op has the name of its last node's output, while its chief node is the one to blame."""
        named: dict[str, AnyNode] = {value.name: node for node in self._source.nodes for value in node.outputs}
        return named | {op.name: op for op in self._source.graph.ops}

    def _place(self, name: str) -> Place:
        """An op that the converter made up belongs to the next one that bears a name of the model's."""
        start = next(place for place, op in enumerate(self.graph.ops) if op.name == name)
        reached: set[Tensor] = set()
        for op in self.graph.ops[start:]:
            if not reached or not reached.isdisjoint(op.inputs):
                reached.update(op.outputs)
                if node := self._node(op):
                    return self._source.place(node)
        return self._source.place(self.graph.ops[start])

    def _node(self, op: Op) -> AnyNode | None:
        stems = [op.name[: found.start()] for found in _SUFFIX.finditer(op.name)]
        names = op.name, *(output.name for output in op.outputs), *reversed(stems)
        return next((self._named[name] for name in names if name in self._named), None)


def _origin(graph: Graph, changes: Mapping[str, Change], output: Tensor, limit: float) -> str | None:
    """The first op from which lost values lead to `output` without a break, or else where the drift grows most.

    A mask that turns infinite is often harmless, so it is blamed only if nothing else is.
    """
    starts: dict[Tensor, tuple[bool, int]] = {}
    for place, op in enumerate(graph.ops):
        inherited, change = [starts[tensor] for tensor in op.inputs if tensor in starts], changes.get(op.name)
        if change is None:
            found = inherited
        elif change.cause == "mask" or change.drift.exceeds(limit / 2):
            is_new = not inherited or change.cause in ("overflow", "weights")
            found = [*inherited, (change.cause == "mask", place)] if is_new else inherited
        else:
            found = (
                [(True, place)]
                if change.cause == "integers"
                else [s for s in inherited if _is_index(s, graph, changes)]
            )
        if found:
            starts.update(dict.fromkeys(op.outputs, min(found)))
    return graph.ops[starts[output][1]].name if output in starts else None


def _is_index(start: tuple[bool, int], graph: Graph, changes: Mapping[str, Change]) -> bool:
    """An index that is off by one looks close all the way."""
    return changes[graph.ops[start[1]].name].cause == "integers"


def _effect(output: HalfOutput, tensor: Tensor) -> str:
    if output.broken:
        spoilt = f"{counted(output.broken, 'value')} of {output.name!r}"
        return f"it makes {spoilt} NaN or infinite" if tensor.dtype == "float32" else f"it changes {spoilt}"
    if output.passed:
        return f"{output.name!r} is too small for half precision"
    return f"{output.name!r} moves by {output.drift:,.1%}, and one value by {output.peak_drift:,.1%} of the largest"


def _advice(advice: str) -> str:
    return f"{advice}, or run the model with Precision_High."
