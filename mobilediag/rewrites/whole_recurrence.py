"""A recurrent layer of any length that MNN's converter leaves one op, and whose bias no GPU has to add."""

from mobilediag.checks.faults.known.context import follows_later_free_axis
from mobilediag.rewrites.engine.dims import DeclinedError, fixed
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, concat, given, optional, stacked, tensor
from mobilediag.rewrites.parts.copies import operands_of, repeated, set_outputs

_ONES = fixed(1, 1, 1)


def _computed_zero(x: Tensor) -> Tensor:
    """0 whatever `x` holds, which the converter can't tell."""
    first = x.op("Slice", [], _ONES, starts=fixed(0, 0, 0), ends=_ONES, axes=fixed(0, 1, 2), steps=_ONES)
    return (first > first).cast(x.dtype)


def _with_bias_as_weight(x: Tensor, weights: Tensor, bias: Tensor) -> list[Tensor]:
    """The input gains a channel of ones, whose weight is the sum of the two biases."""
    if weights.rank != 3:
        raise DeclinedError("the shape of its weights is unknown")
    gates = weights.shape[1]
    column = stacked([bias.narrow(1, 0, gates) + bias.narrow(1, gates, gates)], 2)
    fill, attrs = ([], {"value": 1.0}) if x.draft.opset < 11 else ([x.like(1)], {})
    return [x.op("Pad", fill, x.shape, attrs, pads=fixed(0, 0, 0, 0, 0, 1)), concat([weights, column], 2)]


def _unreadable_operand(draft: Draft) -> Tensor:
    """Of a GRU's weights the converter must still know the shape, and so that of what they follow from."""
    node, model = draft.node, draft.samples.model
    if node.op_type != "GRU":
        return given(draft)
    for value in (node.input(0), node.input(5)) if node in model.graph.nodes else ():
        if value and not value.constant and not follows_later_free_axis(value, model.free_axes):
            return tensor(draft, value)
    raise DeclinedError("the converter knows the shape of neither its input nor its state")


def _write(draft: Draft, hides_weights: bool) -> None:
    x, operands, bias, changes = given(draft), operands_of(draft), optional(draft, 3), []
    if hides_weights and draft.node.op_type != "RNN":  # which the converter never makes a loop of
        operands[2] = given(draft, 2) + _computed_zero(_unreadable_operand(draft))
        changes.append("Add a computed zero to its recurrent weights, so that the converter leaves it one op.")
    if bias and draft.node.op_type != "GRU":  # whose kernel adds its own, on the CPU
        operands[:2], operands[3] = _with_bias_as_weight(x, given(draft, 1), bias), None
        changes.append("Make its bias the weight of one more input channel, which holds ones.")
    if not changes:
        raise DeclinedError("it is in that form already")
    set_outputs(repeated(draft, operands))
    draft.summary, draft.exact = " ".join(changes), False


REWRITE = Rewrite(
    "whole-recurrence",
    "Give it computed weights, which the converter makes no loop of, and move its bias into them.",
    {"LSTM", "GRU", "RNN"},
    _write,
    variants=((True,), (False,)),
    any_shape=True,
    last_resort=True,
)
