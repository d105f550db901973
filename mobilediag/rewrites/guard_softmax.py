"""PyTorch's attention zeroes the rows that its Softmax turned into NaN. The mask says which those are."""

from math import inf, prod

import numpy as np

from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.extract import MOVEMENT
from mobilediag.rewrites.engine.tensors import tensor
from mobilediag.rewrites.parts.softmaxes import masked_softmax

_SCORES = frozenset({"MatMul", "Gemm", "Einsum", "Conv", "Sigmoid", "Tanh", "Softmax"})
_LOOKUPS = frozenset({"Gather", "GatherElements", "GatherND", "Trilu", "Cast", "Neg", "Abs", "Resize"})
_CHOICES = MOVEMENT | _LOOKUPS | {"Where", "Max", "Min"}
_MOST_READ, _MOST_STEPS = 1 << 22, 64


def _bound(value: Value, known: dict[Value, float], steps: int = _MOST_STEPS) -> float:
    """How large a tensor can be, counting scores and integers as 1. Infinite where that can't be told."""
    if value not in known:
        known[value] = _new_bound(value, known, steps) if steps else inf
    return known[value]


def _new_bound(value: Value, known: dict[Value, float], steps: int) -> float:
    node = value.producer
    if value.dtype and "float" not in value.dtype:
        return 1
    if value.stored:
        data = value.data if prod(value.shape or ()) <= _MOST_READ else None
        return inf if data is None or np.isnan(data).any() else float(np.abs(data).max(initial=0))
    if node is None or node.domain:
        return inf
    if node.op_type in _SCORES:
        return 1
    if node.op_type == "ConstantOfShape":
        return inf if value.data is None else float(np.abs(value.data.flat[:1]).max(initial=0))
    bounds = [_bound(operand, known, steps - 1) for operand in node.inputs if operand]
    if node.op_type in _CHOICES:
        return max(bounds)
    if node.op_type in ("Add", "Sub"):
        return sum(bounds)
    return prod(bounds) if node.op_type == "Mul" and inf not in bounds else inf


def _is_two_valued(mask: Value) -> bool:
    if mask.producer is None or mask.producer.op_type != "Where":
        return False
    choices = [v.data if v and v.stored and prod(v.shape or ()) == 1 else None for v in mask.producer.inputs[1:]]
    return all(data is not None and data.item() in (0, -inf) for data in choices)


def _guard(test: Node) -> tuple[Node, Node]:
    """The Softmax and the Where of `Where(IsNaN(p), 0, p)`."""
    weights, readers = test.inputs[0], test.outputs[0].consumers
    softmax = weights and weights.producer
    if softmax and softmax.op_type == "Softmax" and len(readers) == 1 and (where := readers[0]).op_type == "Where":
        filler = where.inputs[1]
        is_zero = filler and prod(filler.shape or ()) == 1 and filler.data is not None and not filler.data.any()
        if is_zero and where.inputs[2] is weights and where.outputs[0].shape == softmax.outputs[0].shape:
            return softmax, where
    raise DeclinedError("it doesn't guard a Softmax")


def _write(draft: Draft) -> None:
    test = draft.node
    softmax, where = _guard(test)
    logits, known = softmax.inputs[0], dict[Value, float]()
    if logits is None or logits.shape is None or test.outputs[0] in draft.samples.outputs:
        raise DeclinedError("the rank of its scores is unknown")
    if softmax.attrs.get("axis", -1 if softmax.opset >= 13 else 1) not in (-1, len(logits.shape) - 1):
        raise DeclinedError("the Softmax is not over the last axis")
    largest = float(np.finfo(draft.float_type(logits)).max)
    added = logits.producer if logits.producer and logits.producer.op_type == "Add" else None
    terms = list(filter(None, added.inputs)) if added else [logits]
    masks = [term for term in terms if _bound(term, known) > largest]
    draft.node = where
    draft.covers += filter(None, [softmax, added])
    if _bound(logits, known) <= largest:
        draft.summary = "Remove the NaN guard: its mask is finite, so the Softmax gives no NaN."
        tensor(draft, softmax.outputs[0]).output()
    elif added and len(masks) == 1 and masks[0].shape is not None:
        scores = next(term for term in terms if term is not masks[0])
        two_valued = _is_two_valued(masks[0])
        draft.premises += masks if two_valued else []
        masked_softmax(tensor(draft, scores), tensor(draft, masks[0]), two_valued).output()
    else:
        masked_softmax(None, tensor(draft, logits)).output()


REWRITE = Rewrite(
    "guard-softmax",
    "Find the fully masked rows from the mask, in place of testing the Softmax for NaN.",
    {"IsNaN"},
    _write,
    any_shape=True,
)
