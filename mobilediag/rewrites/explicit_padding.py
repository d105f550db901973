"""A convolution with its padding spelled out, in place of an output_shape or auto_pad that MNN misreads."""

from typing import Any

from mobilediag.ir.onnx_window import transposed_padding, windows
from mobilediag.rewrites.engine.dims import ONE, DeclinedError, fixed, sampled, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite, View
from mobilediag.rewrites.parts.pads import DISPUTED_AUTO_PAD, forward_pads
from mobilediag.rewrites.parts.slices import END, Cut, sliced


def _cropped_afterwards(draft: Draft, inputs: list[View], attrs: dict[str, Any]) -> View:
    """MNN misplaces the result where a ConvTranspose's padding is as long as its kernel."""
    output, pads, shape, cuts = draft.expected(), attrs["pads"], list(draft.expected()), []
    for axis, (before, after) in enumerate(zip(pads, pads[len(pads) // 2 :], strict=False), 2):
        shape[axis] = sampled(size + before + after for size in output[axis].samples)
        start, end = fixed(before, -after or END)
        if before or after:
            cuts.append(Cut(axis, start, end, 1, output[axis]))
    return sliced(draft, draft.add("ConvTranspose", inputs, shape, attrs | {"pads": [0] * len(pads)}), cuts)


def _write(draft: Draft, bias_apart: bool) -> None:
    node, (x, weights, *bias) = draft.node, [draft.read(value) for value in draft.node.inputs if value]
    attrs = {key: value for key, value in node.attrs.items() if key not in ("auto_pad", "output_shape")}
    if len(x.shape) == 5:  # only this attribute tells MNN's converter that it is 3-D
        attrs["kernel_shape"] = [axis.kernel for axis in windows(node)]
    if node.op_type == "Conv":
        attrs["pads"] = forward_pads(draft)
    elif "output_shape" in node.attrs or node.attrs.get("auto_pad", "").startswith("SAME"):
        settled(x.shape[2:] if "output_shape" in node.attrs else ())
        if "output_shape" not in node.attrs and any(axis.uncropped < axis.result for axis in windows(node)):
            raise DeclinedError(DISPUTED_AUTO_PAD)
        attrs["pads"], attrs["output_padding"] = transposed_padding(node)
        if any(extra >= axis.stride for extra, axis in zip(attrs["output_padding"], windows(node), strict=True)):
            raise DeclinedError("its output is larger than any padding can make it")
    if bias_apart and not bias:
        raise DeclinedError("it has no bias")
    inputs, pads = [x, weights] if bias_apart else [x, weights, *bias], attrs.get("pads", ())
    if node.op_type == "ConvTranspose" and any(
        pad >= axis.span for pad, axis in zip(pads, windows(node) * 2, strict=False)
    ):
        result = _cropped_afterwards(draft, inputs, attrs)
    else:
        result = draft.add(node.op_type, inputs, draft.expected(), attrs)
    if bias_apart:
        result = draft.add(
            "Add", [result, bias[0].reshaped((*bias[0].shape, *[ONE] * (len(x.shape) - 2)))], result.shape
        )
    draft.set_output(result)
    draft.exact = False  # other attributes can make a runtime pick another kernel
    stated = (
        "kernel_shape and the padding" if "kernel_shape" in attrs.keys() - node.attrs else "padding as explicit pads"
    )
    draft.summary = f"Give the {stated}{', and add the bias with a node of its own' if bias_apart else ''}."


REWRITE = Rewrite(
    "explicit-padding",
    "Give the kernel and the padding as explicit attributes, and a 3-D bias as a node of its own.",
    frozenset({"Conv", "ConvTranspose"}),
    _write,
    [(False,), (True,)],
)
