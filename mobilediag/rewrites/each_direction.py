"""A bidirectional RNN as one layer for each direction."""

from mobilediag.rewrites.engine.dims import ONE, DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, concat, given, optional

_BY_DIRECTION = (1, 2, 3, 5)  # the weights, the bias and the first state


def _write(draft: Draft) -> None:
    node, x = draft.node, given(draft)
    if node.attrs.get("direction") != "bidirectional" or any(map(node.attrs.get, ("layout", "activation_alpha"))):
        raise DeclinedError("it is not a plain bidirectional layer")
    (steps, batch, _), size = x.shape, given(draft, 2).shape[2]
    operands, results = [optional(draft, index) for index in range(len(node.inputs))], []
    for way, direction in enumerate(("forward", "reverse")):
        own = (each.narrow(0, way, 1) if each and i in _BY_DIRECTION else each for i, each in enumerate(operands))
        attrs = node.attrs | {"direction": direction}
        if "activations" in attrs:
            attrs["activations"] = attrs["activations"][way : way + 1]
        shapes = [(steps, ONE, batch, size), (ONE, batch, size)]
        results.append(draft.add_several("RNN", [each.view if each else None for each in own], shapes, attrs))
    for index, parts in enumerate(zip(*results, strict=True)):
        if draft.is_used(index):
            concat([Tensor(draft, part, x.dtype) for part in parts], 0 if index else 1).output(index)
    draft.exact = False


REWRITE = Rewrite("each-direction", "Use a layer for each direction, and Concat the results.", {"RNN"}, _write)
