"""Where MNN goes wrong, from one run that returns its inner tensors.

onnxruntime then computes each node from MNN's own operands. So an error shows at the node that makes it and at none
after it, and one run finds every fault that no garbage reaches.
Returning a tensor stops MNN from fusing it, which hides some faults.
"""

import os
from collections.abc import Iterator, Sequence
from math import inf, prod

import numpy as np

from mobilediag.ir.source import Node, Value
from mobilediag.operations.prepared import is_computed
from mobilediag.operations.verify.origins import origin
from mobilediag.operations.verify.subgraphs import Cutter
from mobilediag.operations.verify.trial import Trial
from mobilediag.run_results import InnerError
from mobilediag.runtime.child.replay import replay
from mobilediag.runtime.errors import MnnRunError, OnnxRunError
from mobilediag.runtime.runs import Array, Feeds

_MOST_ELEMENTS = 1 << 24  # of all traced tensors together
_GARBAGE = 100  # times the largest right value
_NOISE, _LARGEST_SCALE = 1e-4, 100  # a mask's fill value must not set the scale


class Trace:
    def __init__(self, trial: Trial, cutter: Cutter, wrong: Sequence[str]) -> None:
        """`wrong` names the outputs that differ."""
        self.trial, self.cutter, self.wrong = trial, cutter, wrong
        prepared = cutter.prepared
        values = _worth_tracing(cutter, wrong)
        trial.progress("Comparing inner tensors")
        assert trial.file
        try:
            actual = trial.engine.tensors(trial.file, prepared.feeds, [value.name for value in values])
            self.expected = cutter.remember([value.name for value in values])
        except (MnnRunError, OnnxRunError):
            actual, self.expected = {}, {}
        self.actual: dict[str, Array] = {}
        self.resized: set[str] = set()
        for name, array in actual.items():
            expected = self.expected[name]
            if not isinstance(expected, np.ndarray):  # a sequence
                continue
            if array.shape == expected.shape or array.size == expected.size == 1:
                self.actual[name] = array.reshape(expected.shape)
            elif (
                array.size != expected.size or name in wrong
            ):  # else the converter has reused the name for another form
                self.resized.add(name)
        self.moved = self.resized | {name for name, got in self.actual.items() if _moved(self.expected[name], got)}

    def growth(self) -> list[InnerError]:
        """The error of each traced tensor, in graph order."""
        return [
            InnerError(node.name, None if name in self.resized else _peak_error(self.expected[name], self.actual[name]))
            for node in self.cutter.reads
            for name in node.proto.output
            if name in self.actual or name in self.resized
        ]

    def first_beyond_tolerance(self) -> Node | None:
        """For an error that builds up, so that no single node is far off."""
        differs = {name: name in self.moved and self._differs(name, self.expected[name]) for name in self.actual}
        return origin(self.cutter.prepared.source.graph, differs | dict.fromkeys(self.resized, True), self.wrong)

    def suspects(self) -> Iterator[list[Node]]:
        """In graph order, each node that is wrong given MNN's own operands, after those fused into it."""
        if not self.moved:
            return
        prepared, leading = self.cutter.prepared, self._leading_to_wrong_outputs()
        with np.errstate(all="ignore"):  # a wrong tensor may hold any bit pattern
            operands = {
                name: got.astype(self.expected[name].dtype) for name, got in self.actual.items() if name in self.moved
            }
        names = [name for name in operands if name in leading]
        local: Feeds
        try:
            file = os.path.abspath(prepared.file)
            local = prepared.engine.call(OnnxRunError, prepared.file, replay, file, prepared.feeds, operands, names)
        except OnnxRunError:  # a wrong index or size
            local = self.expected
        # Nothing can be told of a node that gets garbage, or whose operands the replay couldn't use.
        spoilt = self.resized | {
            name for name in operands if local is self.expected or _is_garbage(self.expected[name], self.actual[name])
        }
        for node in prepared.source.graph.nodes:
            if made := [value.name for value in node.outputs if value.name in leading and value.name in self.moved]:
                window = self._back_to_traced(node)
                sound = all(spoilt.isdisjoint(self.cutter.reads[member]) for member in window)
                if sound and any(name in self.resized or self._differs(name, local[name]) for name in made):
                    yield window

    def _differs(self, name: str, reference: Array) -> bool:
        actual = self.actual[name]
        return reference.shape != actual.shape or (
            _moved(reference, actual) and self.trial.differs(reference, actual, 4)
        )

    def _leading_to_wrong_outputs(self) -> set[str]:
        """A difference that a later node discards is no cause."""
        leading = set(self.wrong)
        for node, reads in reversed(self.cutter.reads.items()):
            if node.op_type != "Shape" and not leading.isdisjoint(node.proto.output):
                leading.update(name for name in reads if name in self.moved or name not in self.actual)
        return leading

    def _back_to_traced(self, last: Node) -> list[Node]:
        nodes, pending = {last}, [last]
        while pending:
            for name in self.cutter.reads[pending.pop()]:
                value = self.cutter.values.get(name)
                untraced = value and is_computed(value) and name not in self.actual and name not in self.resized
                if value and untraced and value.producer and value.producer not in nodes:
                    nodes.add(value.producer)
                    pending.append(value.producer)
        inner = (node for node in nodes if node is not last and any(map(self.cutter.can_cut_at, node.outputs)))
        return [*sorted(inner, key=self.cutter.position.__getitem__), last]


def _worth_tracing(cutter: Cutter, wrong: Sequence[str]) -> list[Value]:
    """As many as fit. First come those with several readers, which close a block, and then the smallest."""
    upstream = cutter.ancestors(wrong)
    values = [
        value
        for node in cutter.reads
        for value in node.outputs
        if node in upstream and (cutter.can_cut_at(value) or (value.constant and _is_sized_at_run_time(value)))
    ]
    chosen, elements = [], 0
    for value in sorted(values, key=lambda value: (len(value.consumers) < 2, prod(value.shape or ()))):
        size = prod(value.shape or ())
        if value.name in wrong or elements + size <= _MOST_ELEMENTS:
            chosen.append(value)
            elements += size
    return chosen


def _is_sized_at_run_time(value: Value) -> bool:
    """A constant such as a mask, which MNN computes from the inputs' shapes. Weights are not worth tracing."""
    node = value.producer
    if node is None or not value.name or value.items is not None or value.shape is None:
        return False
    return node.op_type in ("ConstantOfShape", "Range") or any(operand and operand.producer for operand in node.inputs)


def _is_garbage(expected: Array, actual: Array) -> bool:
    largest = float(np.abs(expected).max(initial=0)) if expected.dtype.kind == "f" else inf
    return not float(np.abs(actual).max(initial=0)) <= _GARBAGE * largest


@np.errstate(all="ignore")
def _peak_error(expected: Array, actual: Array) -> float | None:
    finite = np.isfinite(expected)
    wanted, got = expected[finite].astype(np.float32), actual[finite].astype(np.float32)
    error = float(np.abs(got - wanted).max(initial=0) / (np.abs(wanted).max(initial=0) or 1))
    return error if np.isfinite(error) else None


@np.errstate(all="ignore")
def _moved(expected: Array, actual: Array) -> bool:
    """By more than rounding; far quicker than a comparison."""
    if expected.dtype.kind != "f":
        return not np.array_equal(expected, actual)
    scale = min(float(np.abs(expected).max(initial=0)), _LARGEST_SCALE)
    if np.abs(actual - expected).max(initial=0) <= _NOISE * scale:
        return False
    return bool(np.isfinite(expected).all()) or not np.allclose(actual, expected, _NOISE, _NOISE, equal_nan=True)
