"""Ops whose attribute or default MNN's converter drops, written with ops that don't need it."""

from collections.abc import Callable

from mobilediag.rewrites.dims import ONE, DeclinedError, fixed, settled
from mobilediag.rewrites.draft import Draft, Rewrite, View, literal
from mobilediag.rewrites.lower_rank import reduced, reduced_axes, softmax, split_parts
from mobilediag.rewrites.split_slice import Cut, sliced

# The op before the sum, and the one after it.
_AROUND_A_SUM = {
    "ReduceL1": ("Abs", ""), "ReduceL2": ("Mul", "Sqrt"), "ReduceLogSum": ("", "Log"),
    "ReduceLogSumExp": ("Exp", "Log"), "ReduceSumSquare": ("Mul", ""),
}  # fmt: skip


def _each(draft: Draft, op_type: str, x: View, *others: View) -> View:
    return draft.add(op_type, [x, *others], x.shape) if op_type else x


def _reduction(draft: Draft) -> str:
    op_type, x, axes = draft.node.op_type, draft.operand(), reduced_axes(draft)
    if op_type not in _AROUND_A_SUM:
        draft.give(reduced(draft, op_type, x, axes))
        return "Remove the node, which reduces nothing."
    before, after = _AROUND_A_SUM[op_type]
    terms = _each(draft, before, x, *[x] * (before == "Mul"))
    draft.give(_each(draft, after, reduced(draft, "ReduceSum", terms, axes)))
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
    positive = _each(draft, "Relu", x)
    draft.give(_each(draft, "Add", positive, _each(draft, "Mul", _each(draft, "Sub", x, positive), slope)))
    draft.exact = False  # a zero can change its sign
    return "Write it with plain arithmetic, which broadcasts the slope along the right axis."


def _last_index(draft: Draft) -> str:
    x, attrs = draft.operand(), {key: value for key, value in draft.node.attrs.items() if key != "select_last_index"}
    axis = attrs.get("axis", 0) % len(x.shape)
    (length,) = settled([x.shape[axis]])
    start, end = fixed(-1, -length - 1)
    backwards = sliced(draft, x, [Cut(axis, start, end, -1, x.shape[axis])], flip="gather")
    found = draft.add(draft.node.op_type, [backwards], draft.expected(), attrs)
    draft.give(draft.add("Sub", [literal(length - 1, "int64"), found], found.shape))
    return "Search the reversed axis, and subtract the result from its last index."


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
    x, attrs, dtype = draft.operand(), draft.node.attrs, draft.node.outputs[0].dtype
    outside = _each(draft, "Greater", _each(draft, "Abs", x), literal(attrs.get("lambd", 0.5), dtype))
    towards_zero = _each(draft, "Mul", _each(draft, "Sign", x), literal(attrs.get("bias", 0), dtype))
    draft.give(_each(draft, "Where", outside, _each(draft, "Sub", x, towards_zero), literal(0, dtype)))
    draft.exact = False
    return "Write it with plain arithmetic."


def _remainder(draft: Draft) -> str:
    dividend, divisor = draft.operands()
    size = draft.again([_each(draft, "Abs", dividend), _each(draft, "Abs", divisor)], draft.expected())
    draft.give(_each(draft, "Mul", size, _each(draft, "Sign", dividend)))
    draft.exact = False  # a zero can change its sign
    return "Take the remainder of the magnitudes, and give it the dividend's sign."


_FORMS: dict[str, Callable[[Draft], str]] = {
    **dict.fromkeys((*_AROUND_A_SUM, "ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"), _reduction),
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


REWRITE = Rewrite("plain-ops", frozenset(_FORMS), _write)
