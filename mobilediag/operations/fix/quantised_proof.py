"""The proof for a dequantised model, which no longer rounds its activations.

One flipped rounding grows through a deep model, so the outputs can only be held to the original's own noise. The
tight half runs each rewrite beside the nodes that it replaces, on the activations as the original rounded them.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from mobilediag.fix_results import Check
from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.proto import all_graphs, attribute_proto
from mobilediag.formats.onnx.writer import write_model
from mobilediag.ir.source import SourceModel, Value
from mobilediag.operations.fix.difference import HALF_TOLERANCE, difference, mean_difference
from mobilediag.rewrites.dequantise import REWRITE
from mobilediag.rewrites.engine.draft import Draft
from mobilediag.rewrites.engine.emit import Emitter
from mobilediag.rewrites.engine.repair import Applied
from mobilediag.rewrites.parts.quantisation import quantiser_of
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.runs import Feeds

_DYNAMIC = frozenset({"DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM"})
_DITHERED_RUNS = 3
_NOISE_MARGIN = 2  # times what the original differs from itself when it rounds in another way
_ENOUGH_VALUES = 256  # for a steady mean
_TOLERANCE = 1e-4
_ROUNDS_INSIDE = 0.05  # for a fused op, whose rounded activations can't be read
_STEPS = 2  # onnxruntime's integer kernels look values up in tables


class _Nodes(list["pb.NodeProto"]):
    def __init__(self) -> None:
        self._serials = count()

    def fresh(self, _: str = "") -> str:
        return f"mobilediag/{next(self._serials)}"

    def add(self, op_type: str, *inputs: str, results: int = 1, **attrs: float) -> list[str]:
        names, attributes = [self.fresh() for _ in range(results)], [attribute_proto(*item) for item in attrs.items()]
        self.append(pb.NodeProto(op_type=op_type, input=inputs, output=names, attribute=attributes))
        return names

    def largest(self, name: str) -> str:
        return self.add("ReduceMax", *self.add("Abs", name), keepdims=0)[0]


def _dithered(model: SourceModel, seed: int) -> "pb.ModelProto":
    """A copy that moves each activation by up to half a step before it quantises it, so that it rounds otherwise."""
    proto, nodes, seeds = deepcopy(model.proto), _Nodes(), count(seed, _DITHERED_RUNS)
    uniform = {
        node.outputs[0].name
        for node in model.graph.walk()
        if node.op_type == "QuantizeLinear" and not node.outputs[0].constant
        if (scale := node.input(1)) and prod(scale.shape or ()) == 1
    }
    for graph in list(all_graphs(proto.graph)):
        place = 0
        for node in list(graph.node):
            nodes.clear()
            if node.op_type in _DYNAMIC or uniform.intersection(node.output):
                x = node.input[0]
                dynamic = node.op_type in _DYNAMIC
                step = nodes.add("DynamicQuantizeLinear", x, results=3)[1] if dynamic else node.input[1]
                noise = nodes.add("RandomUniformLike", x, low=-0.5, high=0.5, seed=float(next(seeds)))
                node.input[0] = nodes.add("Add", x, *nodes.add("Mul", *noise, step))[0]
            for offset, added in enumerate(nodes):
                graph.node.insert(place + offset, added)
            place += len(nodes) + 1
    return proto


def _as_rounded(draft: Draft, nodes: _Nodes) -> dict[Value, str]:
    """For each activation whose rounding the draft drops, a tensor with the rounded values."""
    if any(op.op_type == "Ceil" for op in draft.ops):  # it spells the rounding out
        return {}
    found: dict[Value, str] = {}
    operands = (value for node in draft.covers for value in node.inputs if value)
    for quantiser, _ in filter(None, map(quantiser_of, operands)):
        if (x := quantiser.input(0)) and x not in found:
            grid = quantiser.proto.output[1:] or quantiser.proto.input[1:]
            attrs = {name: value for name, value in quantiser.attrs.items() if name in ("axis", "block_size")}
            found[x] = nodes.add("DequantizeLinear", quantiser.outputs[0].name, *grid, **attrs)[0]
            nodes[-1].domain = quantiser.domain
    return found


def _side_by_side(model: SourceModel, drafts: list[Draft]) -> tuple["pb.ModelProto", dict[Value, tuple[str, str]]]:
    """The model with the new nodes beside the old, and for each result the names of its error and its magnitude."""
    proto, nodes, measures = deepcopy(model.proto), _Nodes(), {}
    for draft in drafts:
        names = _as_rounded(draft, nodes) | {value: nodes.fresh() for value in draft.results.values()}
        for added in Emitter(draft, partial(_name_among, names), nodes.fresh).nodes.values():
            nodes += added
        for value in draft.results.values():
            old, new = (nodes.add("Cast", name, to=pb.TensorProto.FLOAT)[0] for name in (value.name, names[value]))
            measures[value] = nodes.largest(*nodes.add("Sub", old, new)), nodes.largest(old)
    for node in nodes:
        node.ClearField("name")
    proto.graph.node.extend(nodes)
    proto.graph.output.extend(pb.ValueInfoProto(name=name) for pair in measures.values() for name in pair)
    return proto, measures


def _name_among(names: dict[Value, str], value: Value) -> str:
    return names.get(value, value.name)


@dataclass
class Noise:
    """How far the original's outputs move when it rounds in another way, as shares of their largest value."""

    largest: float = 0
    mean: float = 0


class QuantisedProof:
    """False if nothing was dequantised."""

    def __init__(self, engine: Engine, model: SourceModel, applied: Sequence[Applied]) -> None:
        self.engine, self.model = engine, model
        self.drafts = [item.choice.draft for item in applied if item.choice.rewrite == REWRITE.name]
        self.noise = Noise()

    def __bool__(self) -> bool:
        return bool(self.drafts)

    @property
    def _least_noise(self) -> float:
        """What no dither shows: an op that rounds inside, or integers that come from the model's inputs."""
        hidden = (
            d.ops[-1].op_type == "QuantizeLinear" or d.node.attrs.get("accuracy_level", 0) > 1 for d in self.drafts
        )
        return _ROUNDS_INSIDE if any(hidden) else 0

    def _outputs(self, proto: "pb.ModelProto", feeds: Feeds, inner: Sequence[str] = ()) -> dict[str, Any]:
        path = Path(self.engine.scratch(".onnx", self.model.path))
        write_model(proto, self.model.path, path)
        outputs = self.engine.run_onnx(str(path), feeds, inner, optimise=False).outputs
        for file in path.parent.glob(f"{path.name}*"):
            file.unlink()
        return dict(outputs)

    def within_noise(
        self, checks: list[Check], wanted: Mapping[str, Any], got: Mapping[str, Any], feeds: Feeds
    ) -> Iterator[Check]:
        """The checks with wider limits. Some values can be all noise, as at padding, so the mean counts too."""
        inner = [check.tensor for check in checks if not check.is_output]
        others = [self._outputs(_dithered(self.model, seed), feeds, inner) for seed in range(_DITHERED_RUNS)]
        for check in checks:
            name, want = check.tensor, wanted[check.tensor]
            noise = max(difference(want, other[name]) or 0 for other in others)
            yield self._widened(check, noise)
            if not check.is_output:
                continue
            self.noise.largest = max(self.noise.largest, noise)
            if check.error and isinstance(want, np.ndarray):
                noise = max(mean_difference(want, other[name]) for other in others)
                self.noise.mean = max(self.noise.mean, noise)
                if want.size >= _ENOUGH_VALUES:
                    error = mean_difference(want, got[name])
                    yield self._widened(replace(check, tensor=f"{name}, on average", error=error), noise)

    def _widened(self, check: Check, noise: float) -> Check:
        tolerance = max(check.tolerance, _NOISE_MARGIN * noise, self._least_noise)
        passed = check.passed or (check.error is not None and 0 < check.error <= tolerance)
        return replace(check, tolerance=tolerance, passed=passed)

    def checks(self, feeds: Feeds) -> Iterator[Check]:
        """Of each rewrite outside a branch or a loop."""
        for model in dict.fromkeys(draft.samples.model for draft in self.drafts):
            top = set(model.graph.nodes)
            if drafts := [draft for draft in self.drafts if draft.node in top]:
                proto, measures = _side_by_side(model, drafts)
                outputs = self._outputs(proto, feeds)
                for draft in drafts:
                    for value in draft.results.values():
                        gap, largest = (float(outputs[name]) for name in measures[value])
                        tolerance = _tolerance(draft, value, largest := largest or 1)
                        error = gap / largest
                        yield Check(value.name, False, tolerance, error if error >= 0 else None, error <= tolerance)


def _tolerance(draft: Draft, value: Value, largest: float) -> float:
    node = draft.node
    if draft.ops[-1].op_type == "QuantizeLinear" or value.dtype in ("int8", "uint8"):
        return _STEPS / largest
    if node.domain and (node.op_type in _DYNAMIC or node.attrs.get("accuracy_level", 0) > 1):
        return _ROUNDS_INSIDE
    return HALF_TOLERANCE if value.dtype == "float16" else _TOLERANCE
