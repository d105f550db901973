"""A reduction over no axes, which MNN takes for one over all."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.parts.reductions import PLAIN_REDUCTIONS, reduced, reduced_axes


def _write(draft: Draft) -> None:
    if reduced_axes(draft):
        draft.summary = "List the axes."
    draft.set_output(reduced(draft, draft.node.op_type, draft.operand(), reduced_axes(draft)))


REWRITE = Rewrite("drop-reduction", "Remove the node, which reduces nothing.", PLAIN_REDUCTIONS, _write)
