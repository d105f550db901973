"""A ScatterND or GatherND at the places that a NonZero finds: PyTorch's forms of indexing with a mask."""

from collections.abc import Iterable

from mobilediag.ir.nodes import integers
from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft

NOT_THE_FORM = "the number of places that it finds decides a shape"
_MOST_BETWEEN = 64


def made_by(value: Value | None, *op_types: str) -> Node | None:
    node = value.producer if value else None
    return node if node and not node.domain and node.op_type in op_types else None


def _before_regrouping(indices: Value | None) -> Value | None:
    """For a mask of one axis, dynamo takes the column of places, broadcasts it with itself, and makes it a column."""
    column = made_by(indices, "Unsqueeze")
    spread = made_by(column.input(0), "Expand") if column and integers(column, 1, "axes") in ([-1], [1]) else None
    flat, shape = (made_by(spread.input(0), "Squeeze"), made_by(spread.input(1), "Shape")) if spread else (None, None)
    measured = shape.input(0) if shape else None
    if (alone := made_by(measured, "Max", "Identity")) and len(alone.inputs) == 1:
        measured = alone.input(0)
    return flat.input(0) if flat and measured is flat.outputs[0] and integers(flat, 1, "axes") == [1] else indices


def mask_behind(indices: Value | None) -> Value | None:
    """The mask, if these are the places of its true elements, one in each row."""
    turn = made_by(_before_regrouping(indices), "Transpose")
    found = made_by(turn.input(0), "NonZero") if turn and tuple(turn.attrs.get("perm", (1, 0))) == (1, 0) else None
    return found.input(0) if found else None


def assignment(found: Node) -> tuple[Node, Value, Value]:
    """The one ScatterND at this NonZero's places, the tensor that it changes, and the mask, which has that shape."""
    turned = (turn.outputs[0] for turn in found.outputs[0].consumers)
    readers = (node for value in turned for node in value.consumers if node.input(1) is value)
    scatters = [node for node in readers if node.op_type == "ScatterND" and not node.domain]
    if len(scatters) != 1 or scatters[0].attrs.get("reduction", "none") != "none":
        raise DeclinedError(NOT_THE_FORM)
    base, mask = scatters[0].input(0), mask_behind(scatters[0].input(1))
    if base is None or mask is None or mask.dtype != "bool" or not mask.shape or mask.shape != base.shape:
        raise DeclinedError(NOT_THE_FORM)
    return scatters[0], base, mask


def gather_at(found: Node) -> tuple[Node, Value, Value]:
    """The one GatherND at this NonZero's places, the tensor that it reads, and the mask of its first axes."""
    mask, reached = found.input(0), [found]
    for node in reached:
        if node.op_type != "GatherND" and len(reached) < _MOST_BETWEEN:
            reached += [reader for reader in node.outputs[0].consumers if reader not in reached]
    gathers = [node for node in reached if node.op_type == "GatherND" and not node.attrs.get("batch_dims")]
    whole = gathers[0].input(0) if len(gathers) == 1 and mask_behind(gathers[0].input(1)) is mask else None
    if not (whole and whole.shape and mask and mask.shape) or mask.dtype != "bool":
        raise DeclinedError(NOT_THE_FORM)
    if whole.shape[: len(mask.shape)] != mask.shape:
        raise DeclinedError(NOT_THE_FORM)
    return gathers[0], whole, mask


def take_over(draft: Draft, node: Node, given: Iterable[Value]) -> None:
    """Make this the node to replace. Its operands fit each other only if they are computed from `given`."""
    draft.node, ends, waiting = node, set(given), [*node.inputs]
    while waiting and len(draft.premises) < _MOST_BETWEEN:
        if (value := waiting.pop(0)) and value.producer and not value.constant and value not in ends:
            ends.add(value)
            draft.premises.append(value)
            waiting += value.producer.inputs
