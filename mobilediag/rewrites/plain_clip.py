"""A Clip or Relu as a Max and a Min, which need no guess at a type or at a missing bound."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given, optional


def _write(draft: Draft) -> None:
    y, attrs = given(draft), {"min": 0} if draft.node.op_type == "Relu" else draft.node.attrs
    for index, name, op_type in ((1, "min", "Max"), (2, "max", "Min")):
        if (bound := optional(draft, index) or attrs.get(name)) is not None:
            y = y.apply(op_type, bound)
    y.output()


_SUMMARY = "Use a Max for the lower bound, and a Min for the upper."
REWRITE = Rewrite("plain-clip", _SUMMARY, {"Clip", "Relu"}, _write, any_shape=True)
