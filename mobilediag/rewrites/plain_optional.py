"""An optional that the graph itself fills, as its tensor."""

from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import constant, tensor


def _write(draft: Draft) -> None:
    value = draft.node.input(0)
    if value and value.producer and value.producer.op_type == "Optional":
        draft.covers.append(value.producer)
        value = value.producer.input(0)
    if value and value.shape is None:
        raise DeclinedError("whether it holds a tensor is not known before the model runs")
    if draft.node.op_type == "OptionalHasElement":
        constant(draft, value is not None, "bool").output()
    elif value:
        tensor(draft, value).output()
    else:
        raise DeclinedError("it is empty")


REWRITE = Rewrite(
    "plain-optional", "Use the tensor itself.", {"OptionalGetElement", "OptionalHasElement"}, _write, any_shape=True
)
