"""A CumProd as products of shifted copies, each twice as far as the last."""

from mobilediag.rewrites.engine.dims import settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, concat, given


def _write(draft: Draft) -> None:
    x, attrs = given(draft), draft.node.attrs
    axis = settled(draft.samples.parameter(draft.node, "", 1))[0] % x.rank
    (length,) = settled([x.shape[axis]])

    def shifted(y: Tensor, by: int) -> Tensor:
        ones = y.like(1).expand(*y.shape[:axis], by, *y.shape[axis + 1 :])
        if by == length:
            return ones
        rest = y.narrow(axis, by if attrs.get("reverse") else 0, length - by)
        return concat([rest, ones] if attrs.get("reverse") else [ones, rest], axis)

    y = shifted(x, 1) if attrs.get("exclusive") else x
    for step in range((length - 1).bit_length()):
        y *= shifted(y, 1 << step)
    y.output()
    draft.exact = False


REWRITE = Rewrite("doubling-product", "Multiply shifted copies, each twice as far as the last.", {"CumProd"}, _write)
