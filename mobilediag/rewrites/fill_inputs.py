"""A node with every input that it leaves out given its default."""

from collections.abc import Callable

import numpy as np

from mobilediag.rewrites.engine.dims import DeclinedError, product, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, constant, given
from mobilediag.rewrites.parts.copies import operands_of, repeated, set_outputs


def _nothing(draft: Draft) -> Tensor:
    return constant(draft, np.zeros(0), "float32")


def _leading_axes(draft: Draft) -> Tensor:
    starts = given(draft, 1)
    if not starts.rank:
        raise DeclinedError("the number of its axes is unknown")
    return starts.like(np.arange(*settled([product(starts.shape)])))


_DEFAULTS: dict[tuple[str, int], Callable[[Draft], Tensor]] = {
    ("Resize", 1): _nothing,
    ("Resize", 2): _nothing,
    ("Slice", 3): _leading_axes,
    ("Pad", 2): lambda draft: given(draft).like(0),
    ("Dropout", 1): lambda draft: constant(draft, 0.5, "float32"),
}


def _write(draft: Draft) -> None:
    operands = operands_of(draft)
    for index in (index for index, operand in enumerate(operands) if operand is None and any(operands[index:])):
        if not (default := _DEFAULTS.get((draft.node.op_type, index))):
            raise DeclinedError("no constant stands for the input that it leaves out")
        operands[index] = default(draft)
    set_outputs(repeated(draft, operands))


_SUMMARY = "Give each input that it leaves out its default, which is an empty tensor for a Resize."
REWRITE = Rewrite("fill-inputs", _SUMMARY, frozenset(), _write, any_shape=True)
