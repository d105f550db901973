"""A Transpose or Pad beside a flat copy. A flat tensor is never packed, so the change of layout stays apart."""

from mobilediag.rewrites.engine.copies import kept_copy, operands_of
from mobilediag.rewrites.engine.dims import product
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, given


def _copied_flat(x: Tensor) -> Tensor:
    return kept_copy(x.reshape(product(x.shape))).reshape(*x.shape)


def _write(draft: Draft, before: bool) -> None:
    x, node = given(draft), draft.node
    y = (_copied_flat(x) if before else x).op(node.op_type, operands_of(draft)[1:], draft.expected(), node.attrs)
    (y if before else _copied_flat(y)).output()


_SUMMARY = "Keep it apart from the change of layout with Max(t, t) of the flattened tensor."
REWRITE = Rewrite("separate-layout", _SUMMARY, {"Transpose", "Pad"}, _write, [(True,), (False,)])
