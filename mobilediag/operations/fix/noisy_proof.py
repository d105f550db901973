"""The proof for a model whose outputs move far when it rounds in another way.

The outputs can then only be held to the original's own noise. The tight half runs each rewrite beside the nodes that it
replaces, on the same activations.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from mobilediag.fix_results import Check
from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.proto import attribute_proto
from mobilediag.formats.onnx.writer import write_model
from mobilediag.ir.source import SourceModel, Value
from mobilediag.operations.fix.difference import difference, mean_difference
from mobilediag.operations.fix.model_pair import ModelPair
from mobilediag.rewrites.engine.draft import Draft
from mobilediag.rewrites.engine.emit import Emitter
from mobilediag.runtime.runs import Feeds

_DITHERED_RUNS = 3
_NOISE_MARGIN = 2  # times what the original differs from itself when it rounds in another way
_ENOUGH_VALUES = 256  # for a steady mean


class Nodes(list["pb.NodeProto"]):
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


def _name_among(names: dict[Value, str], value: Value) -> str:
    return names.get(value, value.name)


@dataclass
class Noise:
    """How far the original's outputs move when it rounds in another way, as shares of their largest value."""

    largest: float = 0
    mean: float = 0


class NoisyProof(ABC):
    least_noise = 0.0  # what no dither shows

    def __init__(self, model: SourceModel, drafts: list[Draft]) -> None:
        self.model, self.drafts, self.noise = model, drafts, Noise()

    @abstractmethod
    def dithered(self, seeds: Iterator[float]) -> "pb.ModelProto":
        """A copy of the original that rounds in another way."""

    @abstractmethod
    def tolerance(self, draft: Draft, value: Value, largest: float) -> float:
        """For one result of a rewrite, as a share of its largest magnitude."""

    def substitutes(self, draft: Draft, nodes: Nodes) -> dict[Value, str]:
        """Tensors that the draft is to read in place of the model's."""
        return {}

    def _outputs(
        self, pair: ModelPair, proto: "pb.ModelProto", feeds: Feeds, inner: Sequence[str] = ()
    ) -> dict[str, Any]:
        path = Path(pair.engine.scratch(".onnx", self.model.path))
        write_model(proto, self.model.path, path)
        outputs = replace(pair, original=str(path), inner=inner).run_original(feeds).outputs
        for file in path.parent.glob(f"{path.name}*"):
            file.unlink()
        return dict(outputs)

    def within_noise(
        self, pair: ModelPair, checks: list[Check], wanted: Mapping[str, Any], got: Mapping[str, Any], feeds: Feeds
    ) -> Iterator[Check]:
        """The checks with wider limits. Some values can be all noise, as at padding, so the mean counts too."""
        inner = [check.tensor for check in checks if not check.is_output]
        seeds = map(float, count())
        others = [self._outputs(pair, self.dithered(seeds), feeds, inner) for _ in range(_DITHERED_RUNS)]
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
        tolerance = max(check.tolerance, _NOISE_MARGIN * noise, self.least_noise)
        passed = check.passed or (check.error is not None and 0 < check.error <= tolerance)
        return replace(check, tolerance=tolerance, passed=passed)

    def checks(self, pair: ModelPair, feeds: Feeds) -> Iterator[Check]:
        """Of each rewrite outside a branch or a loop."""
        for model in dict.fromkeys(draft.samples.model for draft in self.drafts):
            top = set(model.graph.nodes)
            if drafts := [draft for draft in self.drafts if draft.node in top]:
                proto, measures = self._side_by_side(model, drafts)
                outputs = self._outputs(pair, proto, feeds)
                for draft in drafts:
                    for value in draft.results.values():
                        gap, largest = (float(outputs[name]) for name in measures[value])
                        tolerance = self.tolerance(draft, value, largest := largest or 1)
                        error = gap / largest
                        yield Check(value.name, False, tolerance, error if error >= 0 else None, error <= tolerance)

    def _side_by_side(
        self, model: SourceModel, drafts: list[Draft]
    ) -> tuple["pb.ModelProto", dict[Value, tuple[str, str]]]:
        """The model with the new nodes beside the old, and for each result the names of its error and its magnitude."""
        proto, nodes, measures = deepcopy(model.proto), Nodes(), {}
        for draft in drafts:
            names = self.substitutes(draft, nodes) | {value: nodes.fresh() for value in draft.results.values()}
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
