"""Ops whose attribute or default MNN's converter drops, written with ops that don't need it."""

from collections.abc import Callable

import numpy as np

from mobilediag.formats.onnx.core import ELEMENT_TYPES
from mobilediag.rewrites.engine.dims import ONE, DeclinedError, fixed, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite, View, literal, spellable
from mobilediag.rewrites.lower_rank import reduced, reduced_axes, softmax, split_parts

# The op before the sum, and the one after it.
_AROUND_A_SUM = {
    "ReduceL1": ("Abs", ""), "ReduceL2": ("Mul", "Sqrt"), "ReduceLogSum": ("", "Log"),
    "ReduceSumSquare": ("Mul", ""),
}  # fmt: skip
_PLAIN_REDUCTIONS = ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd")


def _each(draft: Draft, op_type: str, x: View, *others: View) -> View:
    return draft.add(op_type, [x, *others], x.shape) if op_type else x


def _float_type(draft: Draft) -> str:
    if (dtype := draft.node.outputs[0].dtype) not in ("float16", "float32", "float64"):
        raise DeclinedError(f"plainer ops would round its {dtype} values differently")
    return dtype


def _cast(draft: Draft, x: View, dtype: str) -> View:
    return draft.add("Cast", [x], x.shape, {"to": ELEMENT_TYPES[dtype]})


def _finite(draft: Draft, x: View, dtype: str) -> View:
    """With the largest number in place of an infinity."""
    bounds = [float(bound) for bound in (np.finfo(dtype).min, np.finfo(dtype).max)]
    if draft.node.opset < 11:
        return draft.add("Clip", [x], x.shape)  # these are its default bounds
    return _each(draft, "Clip", x, *(literal(bound, dtype) for bound in bounds))


def _log_sum_exp(draft: Draft, x: View, axes: list[int], dtype: str) -> View:
    """Exp overflows from 89, so the largest value is taken out. Were that infinite, it would leave NaN."""
    peak = _finite(draft, reduced(draft, "ReduceMax", x, axes), dtype)
    beside = peak.reshaped([ONE if axis in axes else size for axis, size in enumerate(x.shape)])
    terms = _each(draft, "Exp", _each(draft, "Sub", x, beside))
    return _each(draft, "Add", _each(draft, "Log", reduced(draft, "ReduceSum", terms, axes)), peak)


def _reduction(draft: Draft) -> str:
    op_type, x, axes = draft.node.op_type, draft.operand(), reduced_axes(draft)
    if op_type in _PLAIN_REDUCTIONS:
        draft.give(reduced(draft, op_type, x, axes))
        return "Remove the node, which reduces nothing."
    dtype = draft.node.outputs[0].dtype if op_type in ("ReduceL1", "ReduceSumSquare") else _float_type(draft)
    wide = "float32" if dtype == "float16" else dtype  # a square or a sum overflows a half long before its root does
    x = x if wide == dtype else _cast(draft, x, wide)
    if op_type == "ReduceLogSumExp":
        result = _log_sum_exp(draft, x, axes, wide)
    else:
        before, after = _AROUND_A_SUM[op_type]
        terms = _each(draft, "Mul", x, x) if before == "Mul" else _each(draft, before, x)
        result = _each(draft, after, reduced(draft, "ReduceSum", terms, axes))
    draft.give(result if wide == dtype else _cast(draft, result, dtype))
    draft.exact = False
    return "Write it with ReduceSum."


def _softmax(draft: Draft) -> str:
    draft.give(softmax(draft))
    return "Merge the axes that it normalises over, and state the axis."


def _split(draft: Draft) -> str:
    for index, part in enumerate(split_parts(draft)):
        if draft.node.outputs[index].name:
            draft.give(part, index, here=True)
    return "Take each part with a Slice."


def _prelu(draft: Draft) -> str:
    x, slope = draft.operands()
    negative = _each(draft, "Min", x, literal(0, _float_type(draft)))
    draft.give(_each(draft, "Add", _each(draft, "Relu", x), _each(draft, "Mul", negative, slope)))
    draft.exact = False  # a zero can change its sign
    return "Write it with plain arithmetic, which broadcasts the slope along the right axis."


def _last_index(draft: Draft) -> str:
    """Searching the reversed axis would be shorter, but which value wins beside a NaN depends on the order."""
    x, attrs = draft.operand(), draft.node.attrs
    axis = attrs.get("axis", 0) % len(x.shape)
    (length,) = settled([x.shape[axis]])
    spellable(0, length)
    single = (*x.shape[:axis], ONE, *x.shape[axis + 1 :])
    first = draft.add(draft.node.op_type, [x], single, {"axis": axis, "keepdims": 1})
    best = draft.add("GatherElements", [x, first], single, {"axis": axis})
    ties = _cast(draft, _each(draft, "Equal", x, best), "int32")
    indices = literal(np.arange(length).reshape(length, *[1] * (len(x.shape) - axis - 1)), "int32")
    last = draft.add("ReduceMax", [_each(draft, "Mul", ties, indices)], single, {"keepdims": 1}, axes=fixed(axis))
    shape = single if attrs.get("keepdims", 1) else (*x.shape[:axis], *x.shape[axis + 1 :])
    draft.give(_cast(draft, last, "int64").reshaped(shape))
    return "Find the first such value, and take the largest index that holds the same."


def _reflected_grid(draft: Draft) -> str:
    attrs, (x, grid) = draft.node.attrs, draft.operands()
    if attrs.get("padding_mode") != "reflection" or "cubic" in attrs.get("mode", "") or ONE in x.shape[2:]:
        raise DeclinedError("no other op samples in this way")
    one, two, four = (literal(number, draft.node.outputs[0].dtype) for number in (1, 2, 4))
    shifted = _each(draft, "Add", grid, one)
    turns = _each(draft, "Mul", _each(draft, "Floor", _each(draft, "Div", shifted, four)), four)
    distance = _each(draft, "Abs", _each(draft, "Sub", _each(draft, "Sub", shifted, turns), two))
    inside = draft.add("Sub", [one, distance], grid.shape)
    draft.give(draft.add("GridSample", [x, inside], draft.expected(), attrs | {"padding_mode": "border"}))
    draft.exact = False
    return "Reflect the grid into [-1, 1] first, and use border padding."


def _stated(draft: Draft, **attrs: float) -> None:
    if len(draft.node.outputs) > 1:
        raise DeclinedError("it gives its statistics too")
    inputs = [draft.read(value) if value else None for value in draft.node.inputs]
    draft.give(draft.add(draft.node.op_type, inputs, draft.expected(), draft.node.attrs | attrs))


def _epsilon(draft: Draft) -> str:
    _stated(draft, epsilon=1e-5)
    return "State the epsilon."


def _axis_from_the_end(draft: Draft) -> str:
    _stated(draft, axis=draft.node.attrs["axis"] - len(draft.operand().shape))
    return "Count the axis from the end."


def _shrink(draft: Draft) -> str:
    x, attrs, dtype = draft.operand(), draft.node.attrs, _float_type(draft)
    if attrs.get("lambd", 0) < 0:
        raise DeclinedError("its two ranges overlap")
    outside = _each(draft, "Greater", _each(draft, "Abs", x), literal(attrs.get("lambd", 0.5), dtype))
    towards_zero = _each(draft, "Mul", _each(draft, "Sign", x), literal(attrs.get("bias", 0), dtype))
    draft.give(_each(draft, "Where", outside, _each(draft, "Sub", x, towards_zero), literal(0, dtype)))
    draft.exact = False
    return "Write it with plain arithmetic."


def _remainder(draft: Draft) -> str:
    dividend, divisor = draft.operands()
    size = draft.again([_each(draft, "Abs", dividend), _each(draft, "Abs", divisor)], draft.expected())
    if "float" not in draft.node.outputs[0].dtype:
        size = _each(draft, "Abs", size)  # the lowest integer is its own Abs
    draft.give(_each(draft, "Mul", size, _each(draft, "Sign", dividend)))
    draft.exact = False  # a zero can change its sign
    return "Take the remainder of the magnitudes, and give it the dividend's sign."


_FORMS: dict[str, Callable[[Draft], str]] = {
    **dict.fromkeys((*_AROUND_A_SUM, *_PLAIN_REDUCTIONS, "ReduceLogSumExp"), _reduction),
    **dict.fromkeys(("Softmax", "LogSoftmax"), _softmax),
    **dict.fromkeys(("ArgMax", "ArgMin"), _last_index),
    **dict.fromkeys(("BatchNormalization", "InstanceNormalization"), _epsilon),
    "LayerNormalization": _axis_from_the_end,
    "Mod": _remainder,
    "Shrink": _shrink,
    "Split": _split,
    "PRelu": _prelu,
    "GridSample": _reflected_grid,
}


def _write(draft: Draft) -> None:
    draft.summary = _FORMS[draft.node.op_type](draft)


REWRITE = Rewrite(
    "plain-ops", "Write the op with plainer ones, which don't need what MNN drops.", frozenset(_FORMS), _write
)
