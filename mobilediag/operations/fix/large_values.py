"""Try new arithmetic on large values, beside the nodes that it replaces.

Large inputs to the whole model would show little: a normalisation scales them away, and a saturated Softmax turns
harmless rounding into another result. So each rewrite runs alone.
"""

from collections.abc import Hashable, Iterator
from itertools import count
from math import prod
from pathlib import Path

import numpy as np

from mobilediag.fix_results import Check
from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.order import names_read
from mobilediag.formats.onnx.proto import tensor_proto, value_info
from mobilediag.formats.onnx.subgraph import subgraph_model
from mobilediag.formats.onnx.tensors import NUMPY_DTYPES
from mobilediag.ir.source import Node, Value
from mobilediag.operations.fix.difference import HALF_TOLERANCE, difference, worst
from mobilediag.rewrites.engine.describe import form
from mobilediag.rewrites.engine.draft import Draft
from mobilediag.rewrites.engine.emit import Emitter
from mobilediag.rewrites.engine.extract import MOVEMENT, known_attributes
from mobilediag.rewrites.engine.repair import Applied
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import OnnxRunError
from mobilediag.runtime.runs import Array

# Ordinary, past where an Exp overflows, and then as large as a sum of products can take.
_SCALES = {"float16": (1.0, 12.0, 20.0), "float32": (1.0, 200.0, 1e15), "float64": (1.0, 2000.0, 1e150)}
# Inputs that are never large: positions, and the keys and gates of a recurrence, which would diverge.
_BOUNDED = {"GridSample": (1,), "LinearAttention": (1, 4, 5)}
_MOST_COPIED, _MOST_ELEMENTS = 1 << 20, 1 << 25


def large_value_checks(engine: Engine, applied: list[Applied], seed: int, notices: list[str]) -> Iterator[Check]:
    """One check for each result of each distinct rewrite that computes. Moving data works alike for all values.

    The model's own run may never enter a branch or a loop, so every rewrite inside one also runs on ordinary values.
    """
    seen: set[Hashable] = set()
    for item in applied:
        draft = item.choice.draft
        if draft.altered:  # only the whole model gives the same values
            continue
        kind = tuple((op.op_type, repr(op.attrs)) for op in draft.ops if op.op_type not in MOVEMENT)
        key = (item.origin.op_type, draft.node.outputs[0].dtype, kind)
        if draft.node not in draft.samples.model.graph.nodes and (whole := form(draft)) not in seen:
            seen.add(whole)
            if not (checks := Trial(draft).checks(engine, seed, ordinary=True)):
                notices.append(f"The rewrite of {item.origin.name} is proved only if its branch ran.")
            yield from checks
        if kind and key not in seen and (checks := Trial(draft).checks(engine, seed)):
            seen.add(key)
            yield from checks


class Trial:
    """One model that holds the old nodes and the new ones, on the same inputs."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        nodes, self.inputs = set[Node](), list[Value]()
        waiting = [*draft.results.values(), *(r for op in draft.ops for r in op.inputs if isinstance(r, Value))]
        while waiting:
            node = (value := waiting.pop()).producer
            is_inside = node in draft.covers or value in draft.premises
            if node and not value.constant and (is_inside or draft.only_reshapes(node)):
                waiting += () if node in nodes else filter(None, node.inputs)
                nodes.add(node)
            elif value not in self.inputs:
                self.inputs.append(value)
        self.nodes = sorted(nodes, key=draft.samples.order.__getitem__)

    def checks(self, engine: Engine, seed: int, ordinary: bool = False) -> list[Check]:
        """Empty where the trial would say nothing."""
        values = [*self.inputs, *(value for node in self.nodes for value in node.outputs if value.name)]
        if any(v.shape is None or prod(v.shape) > _MOST_ELEMENTS or v.dtype not in NUMPY_DTYPES for v in values):
            return []
        if not {name for node in self.nodes for name in names_read(node.proto)} <= {value.name for value in values}:
            return []  # a body takes more from around it than the new nodes do
        if not ordinary and not self.draft.exact and self._computes_twice():
            return []
        path, rng = engine.scratch(".onnx"), np.random.default_rng(seed)
        proto, fed = self._model()
        Path(path).write_bytes(proto.SerializeToString())
        try:
            runs = [
                engine.run_onnx(path, {v.name: self._large(v, size, rng) for v in fed}, optimise=False).outputs
                for size in ((0,) if ordinary else (1, 2))
            ]
        except OnnxRunError:  # made-up integers may be no valid indices; the whole model's run has shown both to work
            return []
        checks = []
        for value in self.draft.results.values():
            error = worst([difference(run[value.name], run[_new(value)]) for run in runs])
            # Wide, since a sum of large terms can cancel, and an overflow is never a small error.
            checks.append(
                Check(value.name, False, HALF_TOLERANCE, error, error is not None and error <= HALF_TOLERANCE)
            )
        return checks

    def _computes_twice(self) -> bool:
        computed: set[Value] = set()
        for node in self.nodes:
            follows, computes = not computed.isdisjoint(node.inputs), node.op_type not in MOVEMENT
            if follows and computes:
                return True
            if follows or computes:
                computed.update(node.outputs)
        return False

    def _model(self) -> tuple["pb.ModelProto", list[Value]]:
        """With the inputs that must be fed. Constants keep their contents, unless they are large weights."""
        serials, fed = count(), []
        values = {value.name: value for value in self.inputs}
        results = set(self.draft.results.values())

        def name_of(value: Value) -> str:
            return _new(value) if value in results else value.name

        def declare(name: str) -> "pb.ValueInfoProto | pb.TensorProto":
            value = values[name]
            if value.constant and prod(value.shape or ()) <= _MOST_COPIED and value.data is not None:
                return tensor_proto(value.data)
            fed.append(value)
            return value_info(name, value.dtype, value.shape or ())

        added = Emitter(self.draft, name_of, lambda stem: f"{stem} {next(serials)}", frozen=True).nodes
        nodes = [_copied(node) for node in self.nodes] + [node for new in added.values() for node in new]
        outputs = [pb.ValueInfoProto(name=name) for value in results for name in (value.name, _new(value))]
        opsets = {node.domain: node.opset for node in self.nodes} | {"": self.draft.opset}
        return subgraph_model(nodes, declare, outputs, opsets), fed

    def _large(self, value: Value, size: int, rng: np.random.Generator) -> Array:
        shape = value.shape or ()
        if value.dtype == "bool" and prod(shape) > 1:  # a mask; a single one may decide whether anything runs
            return rng.random(shape) < 0.5
        if value.dtype not in _SCALES:
            return np.ones(shape, value.dtype)
        is_bounded = any(node.input(i) is value for node in self.nodes for i in _BOUNDED.get(node.op_type, ()))
        if is_bounded or value.constant:  # a weight is never large either
            return np.asarray(rng.uniform(-1, 1, shape), value.dtype)
        # None is near 0, so that a product overflows in whichever order it is taken.
        return np.asarray(
            rng.uniform(0.5, 1, shape) * rng.choice((-1, 1), shape) * _SCALES[value.dtype][size], value.dtype
        )


def _copied(node: Node) -> "pb.NodeProto":
    old, known = node.proto, known_attributes(node)
    return pb.NodeProto(op_type=old.op_type, domain=old.domain, input=old.input, output=old.output, attribute=known)


def _new(value: Value) -> str:
    return f"{value.name} (rewritten)"
