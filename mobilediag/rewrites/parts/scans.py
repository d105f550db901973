"""Running sums and products along an axis."""

from collections.abc import Callable

import numpy as np

from mobilediag.rewrites.engine.dims import settled
from mobilediag.rewrites.engine.draft import Draft
from mobilediag.rewrites.engine.tensors import Tensor, concat, given
from mobilediag.rewrites.parts.steps import Index, Runner


def _log_add_exp(a: Tensor, b: Tensor) -> Tensor:
    largest = a.apply("Max", b)
    shift = Tensor(a.draft, a.draft.finite(largest.view, a.dtype), a.dtype)  # an infinity less itself is NaN
    return ((a - shift).apply("Exp") + (b - shift).apply("Exp")).apply("Log") + shift


# How each op joins two values, and the value that changes nothing.
_JOINS: dict[str, tuple[Callable[[Tensor, Tensor], Tensor], float]] = {
    "CumSum": (Tensor.__add__, 0),
    "CumProd": (Tensor.__mul__, 1),
    "LogCumSumExp": (_log_add_exp, -np.inf),
}


def _axis(draft: Draft) -> int:
    if draft.node.input(1) is None:
        return draft.axis()
    return settled(draft.samples.parameter(draft.node, "", 1))[0] % given(draft).rank


def write_doubled(draft: Draft) -> None:
    """Joined with shifted copies of itself, each twice as far as the last, as the node's attributes ask."""
    x, axis, attrs, (join, neutral) = given(draft), _axis(draft), draft.node.attrs, _JOINS[draft.node.op_type]
    (length,) = settled([x.shape[axis]])

    def shifted(y: Tensor, by: int) -> Tensor:
        fill = y.like(neutral).expand(*y.shape[:axis], by, *y.shape[axis + 1 :])
        if by == length:
            return fill
        rest = y.narrow(axis, by if attrs.get("reverse") else 0, length - by)
        return concat([rest, fill] if attrs.get("reverse") else [fill, rest], axis)

    y = shifted(x, 1) if attrs.get("exclusive") else x
    for step in range((length - 1).bit_length()):
        y = join(y, shifted(y, 1 << step))
    y.output()
    draft.exact = False


def write_steps(draft: Draft, run: Runner) -> None:
    axis, attrs, (join, neutral) = _axis(draft), draft.node.attrs, _JOINS[draft.node.op_type]
    x = given(draft).swap(0, axis)

    def step(at: Index, states: list[Tensor]) -> list[Tensor]:
        total = join(states[0], x.take(0, at))
        return [total, states[0] if attrs.get("exclusive") else total]

    _, totals = run(x.shape[0], [x.like(neutral).expand(*x.shape[1:])], step, bool(attrs.get("reverse")))
    totals.swap(0, axis).output()
    draft.exact = False
