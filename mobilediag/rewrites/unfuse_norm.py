"""Keep the converter from fusing a normalisation over inner axes into a LayerNorm that the runtime misapplies."""

from mobilediag.ir.source import Node
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite

_MOST_OPS = 8  # from the end of the normalisation back to its variance


def _variance(end: Node) -> Node:
    """The nearest mean of squares that is added to something, as a variance is to epsilon."""
    level = [end]
    for _ in range(_MOST_OPS):
        level = [value.producer for node in level for value in node.inputs if value and value.producer][:_MOST_OPS]
        for node in level:
            squares = node.inputs[0].producer if node.op_type == "ReduceMean" and node.inputs[0] else None
            if squares and squares.op_type in ("Pow", "Mul") and node.outputs[0].consumers[0].op_type == "Add":
                return node
    raise DeclinedError("its variance is not a ReduceMean")


def _write(draft: Draft) -> None:
    draft.node = _variance(draft.node)
    draft.covers.insert(0, draft.node)
    draft.premises += filter(None, draft.node.inputs[:1])  # they are squares
    shape = draft.read(draft.node.outputs[0]).shape
    variance = draft.same_op([draft.read(value) for value in draft.node.inputs if value], shape)
    draft.set_output(draft.apply("Abs", variance))


REWRITE = Rewrite(
    "unfuse-norm",
    "Take the Abs of the variance: that changes no value, and keeps the converter from fusing the ops.",
    frozenset({"Div", "Mul", "Add"}),
    _write,
    any_shape=True,
)
