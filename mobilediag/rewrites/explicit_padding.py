"""A convolution with its padding spelled out, in place of an output_shape or auto_pad that MNN misreads."""

from mobilediag.checks._windows import split_padding, transposed_padding, windows
from mobilediag.rewrites.dims import ONE, DeclinedError, settled
from mobilediag.rewrites.draft import Draft, Rewrite

_DISPUTED = "runtimes disagree on what its auto_pad means"


def forward_pads(draft: Draft) -> list[int]:
    """The `pads` of a convolution or pool. Under SAME they follow the input's size, unless every stride is 1."""
    axes, auto_pad = windows(draft.node), draft.node.attrs.get("auto_pad", "")
    if not auto_pad.startswith("SAME"):
        return [axis.before for axis in axes] + [axis.after for axis in axes]
    odd = (
        axis.overhang < 0 or axis.span != axis.kernel or axis.result != -(-axis.length // axis.stride) for axis in axes
    )
    if draft.node.op_type != "Conv" and any(odd):
        raise DeclinedError(_DISPUTED)
    settled([size for size, axis in zip(draft.operand().shape[2:], axes, strict=True) if axis.stride > 1])
    return split_padding([axis.shortfall for axis in axes], auto_pad)


def _write(draft: Draft, bias_apart: bool) -> None:
    node, (x, weights, *bias) = draft.node, [draft.read(value) for value in draft.node.inputs if value]
    attrs = {key: value for key, value in node.attrs.items() if key not in ("auto_pad", "output_shape")}
    if node.op_type == "Conv":
        attrs["pads"] = forward_pads(draft)
    elif "output_shape" in node.attrs or node.attrs.get("auto_pad", "").startswith("SAME"):
        settled(x.shape[2:] if "output_shape" in node.attrs else ())
        if "output_shape" not in node.attrs and any(axis.uncropped < axis.result for axis in windows(node)):
            raise DeclinedError(_DISPUTED)
        attrs["pads"], attrs["output_padding"] = transposed_padding(node)
        if any(extra >= axis.stride for extra, axis in zip(attrs["output_padding"], windows(node), strict=True)):
            raise DeclinedError("its output is larger than any padding can make it")
    if bias_apart and not bias:
        raise DeclinedError("it has no bias")
    result = draft.add(node.op_type, [x, weights, *bias * (not bias_apart)], draft.expected(), attrs)
    if bias_apart:
        result = draft.add(
            "Add", [result, bias[0].reshaped((*bias[0].shape, *[ONE] * (len(x.shape) - 2)))], result.shape
        )
    draft.give(result)
    draft.exact = False  # other attributes can make a runtime pick another kernel
    draft.summary = f"Give the padding as explicit pads{', and add the bias with a node of its own' * bias_apart}."


REWRITE = Rewrite("explicit-padding", frozenset({"Conv", "ConvTranspose"}), _write, [(False,), (True,)])
