"""A convolution whose dilation along its first axis is in its weights, as zeros."""

from mobilediag.ir.onnx_window import windows
from mobilediag.rewrites.engine.dims import DeclinedError, product
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given, optional


def _write(draft: Draft) -> None:
    weights, node, (first, *others) = given(draft, 1), draft.node, windows(draft.node)
    if first.dilation == 1:
        raise DeclinedError("its first axis has no dilation")
    lead, rest = weights.shape[:2], weights.shape[3:]
    spread = weights.reshape(product(weights.shape[:3]), 1, product(rest)).pad(1, 0, first.dilation - 1)
    spread = spread.reshape(*lead, first.kernel * first.dilation, *rest).narrow(2, 0, first.span)
    attrs = {
        "kernel_shape": [first.span, *(axis.kernel for axis in others)],
        "dilations": [1, *(axis.dilation for axis in others)],
    }
    operands = [spread, optional(draft, 2)]
    given(draft).op(node.op_type, operands, draft.expected(), node.attrs | attrs).output()
    draft.exact = False


_SUMMARY = "Spread the weights along the depth with zeros between, and drop that dilation."
REWRITE = Rewrite("spread-kernel", _SUMMARY, {"ConvTranspose"}, _write)
