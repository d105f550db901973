"""Bring tensors under MNN's rank limit: each op that touches one works on a form with its like axes merged."""

from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import (
    DeclinedError,
)
from mobilediag.rewrites.engine.draft import SAFE_RANK, Draft, Rewrite, View, literal
from mobilediag.rewrites.engine.samples import Samples
from mobilediag.rewrites.parts.merged_forms import (
    write_merged,
)


def _is_high(value: Value | None) -> bool:
    return value is not None and len(value.shape or ()) > SAFE_RANK


def island(samples: Samples, start: Node) -> list[Node]:
    """The nodes that tensors of high rank join to `start`, in order."""
    found, waiting, seen = {start}, [start], set()
    while waiting:
        node = waiting.pop()
        for value in (*filter(None, node.inputs), *node.outputs):
            if _is_high(value) and value not in seen:
                seen.add(value)
                near = {other for other in (value.producer, *value.consumers) if other and other.live} - found
                found |= near
                waiting += near
    return sorted(found, key=samples.order.__getitem__)


def _flat_copy(draft: Draft, value: Value) -> View:
    if value.stored is None or (data := value.data) is None:
        raise DeclinedError(
            f"{'a weight that is missing or large' if value.stored else 'an input of the model'} has that rank"
        )
    return literal(data.ravel(), value.dtype).reshaped(draft.read(value).shape)


def _write(draft: Draft) -> None:
    nodes = island(draft.samples, draft.node)
    made = {value for node in nodes for value in node.outputs if _is_high(value)}
    if not made.isdisjoint(draft.samples.outputs):
        raise DeclinedError("an output of the model has that rank")
    for value in {value for node in nodes for value in node.inputs if value and _is_high(value)} - made:
        draft.views[value] = _flat_copy(draft, value)
    write_merged(draft, nodes, made)


REWRITE = Rewrite(
    "lower-rank",
    f"Merge the axes that each op treats alike, so that no tensor has more than {SAFE_RANK}.",
    frozenset(),
    _write,
    group=island,
)
