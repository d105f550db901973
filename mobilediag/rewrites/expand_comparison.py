"""A comparison whose first operand needs no broadcast, which MNN would do into a tensor of integers."""

from mobilediag.rewrites.engine.dims import broadcast_dims
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given

_MIRRORED = {"Less": "Greater", "LessOrEqual": "GreaterOrEqual"}  # MNN's Less is wrong on x86-64


def _write(draft: Draft) -> None:
    a, b, op_type = given(draft), given(draft, 1), draft.node.op_type
    if op_type in _MIRRORED:
        a, b, op_type = b, a, _MIRRORED[op_type]
    a.expand(*broadcast_dims(a.shape, b.shape)).apply(op_type, b).output()


_SUMMARY = "Expand the first operand to the shape of the result."
REWRITE = Rewrite("expand-comparison", _SUMMARY, {*_MIRRORED, *_MIRRORED.values()}, _write)
