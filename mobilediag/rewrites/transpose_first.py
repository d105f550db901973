"""A Gemm's transA as a Transpose of its own, since MNN's converter drops the attribute."""

from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.parts.transposes import transposed


def _write(draft: Draft) -> None:
    left, *others = (draft.read(value) for value in draft.node.inputs if value)
    inputs = [transposed(draft, left, (1, 0)), *others]
    draft.set_output(draft.add("Gemm", inputs, draft.expected(), draft.node.attrs | {"transA": 0}))
    draft.exact = False


REWRITE = Rewrite("transpose-first", "Transpose the first operand with a node of its own.", frozenset({"Gemm"}), _write)
