"""An If whose condition follows from fixed sizes, as the branch that it takes. A Session can then run the model."""

from mobilediag.formats.onnx.fold import SHAPE_READERS
from mobilediag.ir.source import Value
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.parts.copies import set_outputs
from mobilediag.rewrites.parts.replay import replayed


def _follows_free_axis(draft: Draft, condition: Value) -> bool:
    """A condition may hold at every sample and still turn at another size, so all that it is made from must stay."""
    values = [condition]
    for value in values:
        if draft.samples.varies(value):
            return True
        node = value.producer
        if node is None or node.op_type in SHAPE_READERS:
            continue
        shape = first.producer if (first := node.input(0)) else None
        picks_size = node.op_type in ("Gather", "Slice") and shape is not None and shape.op_type == "Shape"
        values += [each for each in node.inputs[picks_size:] if each and each not in values]
    return False


def _write(draft: Draft) -> None:
    node, condition = draft.node, draft.node.input(0)
    if len(node.bodies) != 1 or condition is None or not condition.constant:
        raise DeclinedError("its condition depends on data")
    if _follows_free_axis(draft, condition):
        raise DeclinedError("it depends on a free axis")
    set_outputs(replayed(draft, node.bodies[0], {}))


REWRITE = Rewrite("take-branch", "Keep only the branch that it always takes.", {"If"}, _write)
