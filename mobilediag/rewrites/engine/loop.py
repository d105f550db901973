"""A Loop in a draft. Its body is whatever the draft computes from the tensors that it carries."""

from collections.abc import Sequence
from dataclasses import replace

from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.proto import value_info
from mobilediag.rewrites.engine.dims import Dims
from mobilediag.rewrites.engine.draft import Body, Draft, DraftOp, View
from mobilediag.rewrites.engine.tensors import Tensor, constant, views


class Loop:
    """Close one before opening the next."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self._body = Body({}, {})
        self._starts: list[Tensor] = []
        self._input((), "int64", value_info("", "int64", ()).type)
        self.condition = self._input((), "bool", value_info("", "bool", ()).type)

    def _input(self, shape: Dims, dtype: str, declared: "pb.TypeProto") -> Tensor:
        state = DraftOp("", (), shape, self.draft.node, is_looped=True)
        self._body.inputs[state] = declared
        return Tensor(self.draft, View(state, shape, shape), dtype)

    def carry(self, start: Tensor, declared: "pb.TypeProto | None" = None) -> Tensor:
        """The state as a step finds it. `declared` is for one that is no plain tensor."""
        self._starts.append(start)
        return self._input(start.shape, start.dtype, declared or value_info("", start.dtype, None).type)

    def close(self, trips: Tensor | None, goes_on: Sequence[Tensor | None], states: Sequence[Tensor]) -> list[Tensor]:
        """The last states, given those after one step. `goes_on` is the condition at the start and after a step."""
        first, later = goes_on or (None, None)
        for result, declared in zip([later or self.condition, *states], [*self._body.inputs.values()][1:], strict=True):
            self._body.outputs[self._own(result)] = declared
        operands = views([trips, first or constant(self.draft, True, "bool"), *self._starts])
        ends = self.draft.add_several("Loop", operands, [start.shape for start in self._starts], {})
        self.draft.ops[-1].body = self._body
        return [replace(start, view=end) for start, end in zip(self._starts, ends, strict=True)]

    def _own(self, result: Tensor) -> DraftOp:
        """Each output of a body needs a node of its own in there."""
        op, stored, shape = result.view
        is_new = isinstance(op, DraftOp) and op not in self._body.inputs and op not in self._body.outputs
        if isinstance(op, DraftOp) and is_new and op.is_looped and stored == shape:
            return op
        result.apply("Identity")
        self.draft.ops[-1].is_looped = True
        return self.draft.ops[-1]
