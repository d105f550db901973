"""PyTorch's masked_scatter without its NonZero, so that no shape depends on the mask and a Session can run it."""

from mobilediag.ir.nodes import integers
from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, concat, constant, tensor
from mobilediag.rewrites.parts.masked import NOT_THE_FORM, assignment, made_by, take_over


def listed_updates(scatter: Node) -> Value | None:
    """The list whose first values are the updates."""
    cut = made_by(scatter.input(2), "Slice")
    if cut is None or integers(cut, 1) != [0] or (cut.input(4) and integers(cut, 4) != [1]):
        return None
    return cut.input(0)


def _sum_before(counts: Tensor, axis: int) -> Tensor:
    return counts.op("CumSum", [constant(counts.draft, axis, "int64")], counts.shape) - counts


def _write(draft: Draft) -> None:
    scatter, base, mask = assignment(draft.node)
    if (source := listed_updates(scatter)) is None or len(source.shape or ()) != 1:
        raise DeclinedError(NOT_THE_FORM)
    take_over(draft, scatter, (base, mask, source))
    chosen, values = tensor(draft, mask), tensor(draft, source)
    counts = chosen.cast("int64")
    places = _sum_before(counts, chosen.rank - 1)
    for axis in reversed(range(chosen.rank - 1)):  # axis by axis, since MNN takes a step for each term of a running sum
        counts = counts.reduce("Sum", axis + 1)
        places += _sum_before(counts, axis)
    spare = values.like([0])  # for the places after the last that the mask holds
    concat([values, spare], 0).take(0, places).where(chosen, tensor(draft, base)).output()


_SUMMARY = "Number the places of the mask with running sums, gather a value for each, and select with Where."
REWRITE = Rewrite("counted-scatter", _SUMMARY, {"NonZero"}, _write, any_shape=True)
