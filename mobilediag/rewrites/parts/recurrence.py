"""An LSTM, GRU or RNN on other operands."""

from collections.abc import Mapping, Sequence
from typing import Any

from mobilediag.rewrites.engine.draft import Draft
from mobilediag.rewrites.engine.tensors import Tensor, views

BY_DIRECTION = (1, 2, 3, 5, 6, 7)  # the inputs whose first axis is the direction


def recurrent(draft: Draft, operands: Sequence[Tensor | None], attrs: Mapping[str, Any]) -> list[Tensor]:
    """Every result of the node's op, with the steps first: each step's output, and the last states."""
    x, _, weights, *_ = operands
    assert x and weights
    (steps, batch, _), (directions, _, size), op_type = x.shape, weights.shape, draft.node.op_type
    shapes = [(steps, directions, batch, size), *[(directions, batch, size)] * (2 if op_type == "LSTM" else 1)]
    return [Tensor(draft, view, x.dtype) for view in draft.add_several(op_type, views(operands), shapes, attrs)]
