"""A bidirectional recurrent layer as one layer for each direction."""

from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import concat
from mobilediag.rewrites.parts.copies import operands_of
from mobilediag.rewrites.parts.recurrence import BY_DIRECTION, recurrent


def _write(draft: Draft) -> None:
    node, operands, results = draft.node, operands_of(draft), []
    if node.attrs.get("direction") != "bidirectional" or any(map(node.attrs.get, ("layout", "activation_alpha"))):
        raise DeclinedError("it is not a plain bidirectional layer")
    for way, direction in enumerate(("forward", "reverse")):
        own = [each.narrow(0, way, 1) if each and i in BY_DIRECTION else each for i, each in enumerate(operands)]
        attrs = node.attrs | {"direction": direction}
        if half := len(attrs.get("activations", ())) // 2:
            attrs["activations"] = attrs["activations"][way * half : (way + 1) * half]
        results.append(recurrent(draft, own, attrs))
    for index, parts in enumerate(zip(*results, strict=True)):
        if draft.is_used(index):
            concat(parts, 0 if index else 1).output(index)
    draft.exact = False


_SUMMARY = "Use a layer for each direction, and Concat the results."
REWRITE = Rewrite("each-direction", _SUMMARY, {"RNN", "GRU"}, _write)
