"""A comparison whose first operand needs no broadcast, which MNN would do into a tensor of integers."""

from mobilediag.rewrites.engine.dims import fixed
from mobilediag.rewrites.engine.draft import Draft, Rewrite

_MIRRORED = {"Less": "Greater", "LessOrEqual": "GreaterOrEqual"}  # MNN's Less is wrong on x86-64


def _write(draft: Draft) -> None:
    (a, b), op_type = draft.operands(), draft.node.op_type
    if op_type in _MIRRORED:
        a, b, op_type = b, a, _MIRRORED[op_type]
    whole = draft.add("Expand", [a, draft.add("Shape", [b], fixed(len(b.shape)))], ())
    draft.set_output(draft.apply(op_type, whole, b))


_SUMMARY = "Expand the first operand to the shape of the result."
REWRITE = Rewrite("expand-comparison", _SUMMARY, {*_MIRRORED, *_MIRRORED.values()}, _write, any_shape=True)
