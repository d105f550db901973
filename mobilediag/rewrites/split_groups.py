"""A grouped convolution as one convolution for each group."""

from mobilediag.rewrites.engine.dims import DeclinedError, Size, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite, check_size
from mobilediag.rewrites.engine.tensors import Tensor, concat, given, optional


def _write(draft: Draft) -> None:
    x, weights, bias, node = given(draft), given(draft, 1), optional(draft, 2), draft.node
    if (groups := node.attrs.get("group", 1)) == 1:
        raise DeclinedError("it has no groups")
    check_size(groups)
    batch, channels, *pixels = draft.expected()

    def part(whole: Tensor, axis: int, group: int) -> Tensor:
        size = settled([whole.shape[axis]])[0] // groups
        return whole.narrow(axis, group * size, size)

    shape = (batch, channels // Size((groups,)), *pixels)
    attrs = {"kernel_shape": settled(weights.shape[2:])} | node.attrs | {"group": 1}
    parts = [
        part(x, 1, group).op(node.op_type, [part(each, 0, group) for each in (weights, bias) if each], shape, attrs)
        for group in range(groups)
    ]
    concat(parts, 1).output()
    draft.exact = False


_SUMMARY = "Split the input and the weights by group, convolve each part, and join the results."
REWRITE = Rewrite("split-groups", _SUMMARY, {"Conv", "ConvTranspose"}, _write)
