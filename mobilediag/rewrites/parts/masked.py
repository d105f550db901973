"""A ScatterND at the places that a NonZero finds: PyTorch's form of an assignment under a mask."""

from collections.abc import Iterable

from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft

NOT_THE_FORM = "the number of places that it finds decides a shape"
_MOST_BETWEEN = 64


def made_by(value: Value | None, *op_types: str) -> Node | None:
    node = value.producer if value else None
    return node if node and not node.domain and node.op_type in op_types else None


def mask_behind(indices: Value | None) -> Value | None:
    """The mask, if these are the places of its true elements, one in each row."""
    turn = made_by(indices, "Transpose")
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


def take_over(draft: Draft, scatter: Node, given: Iterable[Value]) -> None:
    """Make the scatter the node to replace. Its indices and updates fit each other only if computed from `given`."""
    draft.node, ends, waiting = scatter, set(given), [*scatter.inputs]
    while waiting and len(draft.premises) < _MOST_BETWEEN:
        if (value := waiting.pop(0)) and value.producer and not value.constant and value not in ends:
            ends.add(value)
            draft.premises.append(value)
            waiting += value.producer.inputs
