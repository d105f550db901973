"""A node that leaves nothing to a default that MNN's converter has wrong."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.parts.copies import operands_of, repeated, set_outputs

_DEFAULTS: dict[str, dict[str, object]] = {
    "Resize": {"mode": "nearest"},
    "Upsample": {"mode": "nearest"},
    "OneHot": {"axis": -1},
}


def _write(draft: Draft) -> None:
    node, operands = draft.node, operands_of(draft)
    if node.op_type == "OneHot":
        operands[:2] = [x.cast("int64") if x and "float" in x.dtype else x for x in operands[:2]]
        draft.summary = "State the axis, and give the indices and the depth as integers."
    set_outputs(repeated(draft, operands, _DEFAULTS[node.op_type] | node.attrs))


REWRITE = Rewrite("explicit-default", "State what it leaves to a default.", _DEFAULTS.keys(), _write, any_shape=True)
