"""Ops that MNN has, in the forms of them that its converter takes."""

from collections.abc import Callable

import numpy as np

from mobilediag.checks.faults.known.details import BYTES
from mobilediag.rewrites.chain_operands import chained
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, given, optional
from mobilediag.rewrites.parts.copies import operands_of, repeated, set_outputs
from mobilediag.rewrites.parts.quantisation import wrapped


def _variadic(x: Tensor) -> None:
    chained(x.draft)
    several = "Sum and divide." if x.draft.node.op_type == "Mean" else "Combine two operands at a time."
    x.draft.summary = several if len(x.draft.node.inputs) > 1 else "Remove the node, which does nothing."


def _power(x: Tensor) -> None:
    exponent = given(x.draft, 1)
    dtype = next((each.dtype for each in (x, exponent) if "float" in each.dtype), "float32")
    x.draft.summary, x.draft.exact = "Cast the base and the exponent to one floating-point type.", False
    x.cast(dtype).apply("Pow", exponent.cast(dtype)).output()


def _cast(x: Tensor) -> None:
    if x.draft.node.outputs[0].dtype == "float16" and "float" not in x.dtype:
        x.draft.summary = "Cast to float first."
        x.cast("float32").output()
        return
    if x.draft.node.outputs[0].dtype not in BYTES:
        raise DeclinedError("MNN has no tensors of that type")
    x.draft.summary = "Pass the values through int32, and through an op that the converter keeps."
    whole = x.cast("int32")
    (wrapped(whole, "int8") if x.dtype == "uint8" else whole.apply("Neg").apply("Neg")).output()


def _reversal(x: Tensor) -> None:
    lengths = given(x.draft, 1)
    x.draft.summary = "Give a length of 1 in place of 0, which reverses nothing either."
    x.op("ReverseSequence", [lengths.where(lengths > 0, 1)], x.shape, x.draft.node.attrs).output()


def _recurrence(x: Tensor) -> None:
    draft, operands = x.draft, operands_of(x.draft)
    directions, gates, _ = given(draft, 1).shape
    operands[3:4] = [optional(draft, 3) or x.like(np.zeros((directions.now, 2 * gates.now)))]
    draft.summary = "Give it a bias of zeros."
    set_outputs(repeated(draft, operands))


_FORMS: dict[str, Callable[[Tensor], None]] = {
    **dict.fromkeys(("Max", "Min", "Sum", "Mean"), _variadic),
    **dict.fromkeys(("Cast", "CastLike"), _cast),
    "Pow": _power,
    "ReverseSequence": _reversal,
    "GRU": _recurrence,
}


def _write(draft: Draft) -> None:
    _FORMS[draft.node.op_type](given(draft))


REWRITE = Rewrite("accepted-form", "Write it in a form that MNN takes.", _FORMS.keys(), _write, any_shape=True)
