"""Ops that MNN has, in the forms of them that its converter takes."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from mobilediag.rewrites.engine.dims import DeclinedError, fixed
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.quantisation import wrapped
from mobilediag.rewrites.engine.tensors import Tensor, given, optional


def _variadic(x: Tensor) -> None:
    draft, count = x.draft, len(x.draft.node.inputs)
    if count == 1:
        draft.summary = "Remove the node, which does nothing."
        x.output()
    elif draft.node.op_type == "Mean":
        draft.summary, draft.exact = "Sum and divide.", False
        (reduce(Tensor.__add__, (given(draft, index) for index in range(count))) / count).output()
    else:
        draft.summary = "Combine two operands at a time."
        op_type = "Add" if draft.node.op_type == "Sum" else draft.node.op_type
        draft.exact = op_type != "Add"
        reduce(lambda a, b: a.apply(op_type, b), (given(draft, index) for index in range(count))).output()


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
    if x.draft.node.outputs[0].dtype not in ("int8", "uint8"):
        raise DeclinedError("MNN has no tensors of that type")
    x.draft.summary = "Pass the values through int32, and through an op that the converter keeps."
    whole = x.cast("int32")
    (wrapped(whole, "int8") if x.dtype == "uint8" else whole.apply("Neg").apply("Neg")).output()


def _reversal(x: Tensor) -> None:
    lengths = given(x.draft, 1)
    x.draft.summary = "Give a length of 1 in place of 0, which reverses nothing either."
    x.op("ReverseSequence", [lengths.where(lengths > 0, 1)], x.shape, x.draft.node.attrs).output()


def _recurrence(x: Tensor) -> None:
    draft, node = x.draft, x.draft.node
    directions, gates, _ = given(draft, 1).shape
    bias = optional(draft, 3) or x.like(np.zeros((directions.now, 2 * gates.now)))
    operands = [given(draft, 1), given(draft, 2), bias, *(optional(draft, i) for i in range(4, len(node.inputs)))]
    draft.summary = "Give it a bias of zeros."
    views = [x.view, *(each.view if each else None for each in operands)]
    shapes = [fixed(*value.shape or ()) for value in node.outputs]
    for index, view in enumerate(draft.add_several(node.op_type, views, shapes, node.attrs)):
        Tensor(draft, view, x.dtype).output(index)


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
