"""The proof for a model that amplifies the last bits of a float, as a vocoder's summed phase does."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from mobilediag.fix_results import Check
from mobilediag.formats.onnx.core import pb
from mobilediag.ir.source import SourceModel, Value
from mobilediag.operations.fix.difference import tolerance_at
from mobilediag.operations.fix.model_pair import ModelPair
from mobilediag.operations.fix.noisy_proof import Nodes, NoisyProof
from mobilediag.rewrites.engine.draft import Draft
from mobilediag.rewrites.engine.repair import Revision
from mobilediag.runtime.errors import OnnxRunError
from mobilediag.runtime.runs import Feeds


class AmplifiedProof(NoisyProof):
    def __init__(self, model: SourceModel, end: Revision) -> None:
        super().__init__(model, [item.choice.draft for item in end.applied])
        self._applied = end.applied
        self._moved: dict[str, float] = {}  # the original's tensors, by the share of their largest value

    def excused(
        self, pair: ModelPair, checks: list[Check], wanted: Mapping[str, Any], got: Mapping[str, Any], feeds: Feeds
    ) -> list[Check] | None:
        """Checks that pass, if each rewrite is right beside its old nodes and such rounding explains the rest."""
        if any(draft.altered or draft.node not in draft.samples.model.graph.nodes for draft in self.drafts):
            return None
        try:
            beside = list(self.checks(pair, feeds))
            if not all(check.passed for check in beside):
                return None
            errors = {check.tensor: check.error or 0 for check in beside}
            for item in self._applied:
                error = max(errors[value.name] for value in item.choice.draft.results.values())
                for value in (value for value in item.origin.outputs if error and value.dtype == "float32"):
                    self._moved[value.name] = max(error, self._moved.get(value.name, 0))
            widened = list(self.within_noise(pair, checks, wanted, got, feeds))
        except OnnxRunError:  # a result that is no tensor of numbers, or has another shape
            return None
        return [*widened, *beside] if all(check.passed for check in widened) else None

    def dithered(self, seeds: Iterator[float]) -> "pb.ModelProto":
        """It moves each rewritten tensor by as much as its rewrite does."""
        proto, nodes = deepcopy(self.model.proto), Nodes()
        for node in proto.graph.node:
            nodes.append(node := deepcopy(node))
            for place, name in enumerate(list(node.output)):
                if share := self._moved.get(name):
                    exact = node.output[place] = nodes.fresh()
                    noise = nodes.add("RandomUniformLike", exact, low=-share, high=share, seed=next(seeds))
                    nodes.add("Add", exact, *nodes.add("Mul", *noise, nodes.largest(exact)))
                    nodes[-1].output[0] = name
        proto.graph.ClearField("node")
        proto.graph.node.extend(nodes)
        return proto

    def tolerance(self, draft: Draft, value: Value, largest: float) -> float:
        return 0 if draft.exact or "float" not in value.dtype else tolerance_at(draft.node)
