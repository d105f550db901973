"""PyTorch's masked_scatter without its NonZero, so that no shape depends on the mask and a Session can run it."""

from mobilediag.ir.nodes import integers
from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import DeclinedError, fixed
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, concat, constant, given, tensor

_NOT_THE_FORM = "the number of places that it finds decides a shape"
_ON_THE_WAY = frozenset({"Transpose", "Shape", "Gather", "Unsqueeze", "Slice"})


def _scatter_at(found: Node) -> Node:
    """The one ScatterND whose indices are the transposed result."""
    turns = found.outputs[0].consumers
    readers = turns[0].outputs[0].consumers if [each.op_type for each in turns] == ["Transpose"] else []
    scatters = [each for each in readers if each.op_type != "Shape"]
    if [each.op_type for each in scatters] != ["ScatterND"] or scatters[0].attrs.get("reduction", "none") != "none":
        raise DeclinedError(_NOT_THE_FORM)
    if scatters[0].input(1) is not turns[0].outputs[0] or tuple(turns[0].attrs.get("perm", (1, 0))) != (1, 0):
        raise DeclinedError(_NOT_THE_FORM)
    return scatters[0]


def _source_of(scatter: Node) -> Value:
    """The list whose first values are the updates."""
    updates = scatter.input(2)
    cut = updates.producer if updates else None
    if cut is None or cut.op_type != "Slice" or integers(cut, 1) != [0] or (cut.input(4) and integers(cut, 4) != [1]):
        raise DeclinedError(_NOT_THE_FORM)
    if (source := cut.input(0)) is None or source.shape is None or len(source.shape) != 1:
        raise DeclinedError(_NOT_THE_FORM)
    return source


def _way_to(scatter: Node, node: Node) -> list[Node]:
    """The nodes after `node` that work out the indices and their number."""
    readers = [each for each in node.outputs[0].consumers if each is not scatter and each.op_type in _ON_THE_WAY]
    return [found for each in readers for found in (each, *_way_to(scatter, each))]


def _sum_before(counts: Tensor, axis: int) -> Tensor:
    return counts.op("CumSum", [constant(counts.draft, axis, "int64")], counts.shape) - counts


def _write(draft: Draft) -> None:
    mask, scatter = given(draft), _scatter_at(draft.node)
    source, base = _source_of(scatter), scatter.input(0)
    if mask.dtype != "bool" or not mask.rank or base is None or fixed(*base.shape or ()) != mask.shape:
        raise DeclinedError("its mask has another type or shape than PyTorch gives it")
    draft.covers += _way_to(scatter, draft.node)
    draft.node = scatter
    counts = mask.cast("int64")
    places = _sum_before(counts, mask.rank - 1)
    for axis in reversed(range(mask.rank - 1)):  # axis by axis, since MNN takes a step for each term of a running sum
        counts = counts.reduce("Sum", axis + 1)
        places += _sum_before(counts, axis)
    values = tensor(draft, source)
    spare = values.like([0])  # for the places after the last that the mask holds
    concat([values, spare], 0).take(0, places).where(mask, tensor(draft, base)).output()


_SUMMARY = "Number the places of the mask with running sums, gather a value for each, and select with Where."
REWRITE = Rewrite("counted-scatter", _SUMMARY, {"NonZero"}, _write, any_shape=True)
