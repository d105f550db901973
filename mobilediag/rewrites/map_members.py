"""A SequenceMap over listed tensors, as PyTorch exports `hstack`, with its body written out for each."""

from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import tensor
from mobilediag.rewrites.parts.replay import replayed


def _write(draft: Draft) -> None:
    node = draft.node
    operands = list(filter(None, node.inputs))
    makers = {value.producer and value.producer.op_type for value in operands if value.items is not None}
    if not node.bodies or makers != {"SequenceConstruct"}:
        raise DeclinedError("its members are not known before the model runs")
    results = []
    for index, body in enumerate(node.bodies):
        members = (tensor(draft, value.items[index] if value.items else value) for value in operands)
        results.append(replayed(draft, body, dict(zip(body.inputs, members, strict=True))))
    for index, parts in enumerate(zip(*results, strict=True)):
        draft.set_output(draft.add("SequenceConstruct", [part.view for part in parts], ()), index, here=True)


REWRITE = Rewrite("map-members", "Write its body out for each member.", {"SequenceMap"}, _write, any_shape=True)
