"""A convolution or linear layer with a few more zeros in it, for which a backend picks another kernel."""

from mobilediag.ir.onnx_window import windows
from mobilediag.rewrites.engine.dims import DeclinedError, fixed, product, sampled, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, given, optional
from mobilediag.rewrites.parts.pads import forward_pads
from mobilediag.rewrites.parts.slices import END, Cut, sliced

_FEW_RESULTS = 64  # up to which OpenCL had a kernel of its own


def _convolved(draft: Draft, weights: Tensor, before: list[int], after: list[int], steps: list[int]) -> Tensor:
    """With this much more padding, which gives `steps` more results on each axis."""
    attrs = {key: value for key, value in draft.node.attrs.items() if key != "auto_pad"}
    attrs["pads"] = [old + new for old, new in zip(forward_pads(draft), before + after, strict=True)]
    attrs["kernel_shape"] = list(settled(weights.shape[2:]))
    batch, channels, *lengths = draft.expected()
    grown = (sampled(size + more for size in old.samples) for old, more in zip(lengths, steps, strict=True))
    return given(draft).op("Conv", [weights, optional(draft, 2)], (batch, channels, *grown), attrs)


def _earlier_start(draft: Draft) -> None:
    strides = [axis.stride for axis in windows(draft.node)]
    y = _convolved(draft, given(draft, 1), strides, [0] * len(strides), [1] * len(strides))
    start, end = fixed(1, END)
    cuts = [Cut(axis, start, end, 1, draft.expected()[axis]) for axis in range(2, y.rank)]
    draft.set_output(sliced(draft, y.view, cuts))
    draft.summary = "Pad the start by one more stride, and Slice the first row and column off the result."


def _wider_kernel(draft: Draft) -> None:
    axes = windows(draft.node)
    none = [0] * len(axes)
    _convolved(draft, given(draft, 1).pad(-1, 0, 1), none, [*none[1:], axes[-1].dilation], none).output()
    draft.summary = "Append a column of zeros to the kernel, and pad the right edge to match."


def _channel_axes(draft: Draft) -> tuple[int, int, int, int]:
    """Those of the input, of the weights' inputs and outputs, and of the result."""
    op_type, attrs = draft.node.op_type, draft.node.attrs
    if attrs.get("group", 1) > 1 or min(given(draft).rank, given(draft, 1).rank) < 2:
        raise DeclinedError("it has groups, or an operand is a vector")
    if op_type in ("Conv", "ConvTranspose"):
        return (1, 1, 0, 1) if op_type == "Conv" else (1, 0, 1, 1)
    return -2 if attrs.get("transA") else -1, *((-1, -2) if attrs.get("transB") else (-2, -1)), -1


def _more_inputs(draft: Draft) -> None:
    (axis, inputs, *_), x = _channel_axes(draft), given(draft)
    (count,) = settled([x.shape[axis]])
    more = (4 - count) % 8 if draft.node.op_type != "ConvTranspose" else -count % 4
    if not more:
        raise DeclinedError("its input channels need no padding")
    rest = [given(draft, 1).pad(inputs, 0, more), optional(draft, 2)]
    x.pad(axis, 0, more).op(draft.node.op_type, rest, draft.expected(), draft.node.attrs).output()
    draft.summary = "Append input channels of zeros to the input and the weights."


def _more_outputs(draft: Draft) -> None:
    (*_, outputs, axis), shape, bias = _channel_axes(draft), list(draft.expected()), optional(draft, 2)
    (count,) = settled([shape[axis]])
    wanted = max(count, _FEW_RESULTS // (product(shape).now // count) + 1)
    if not (more := wanted + -wanted % 16 - count):
        raise DeclinedError("its output channels need no padding")
    shape[axis] = fixed(count + more)[0]
    bias = bias.pad(-1, 0, more) if bias and bias.shape[-1:] == fixed(count) else bias
    rest = [given(draft, 1).pad(outputs, 0, more), bias]
    given(draft).op(draft.node.op_type, rest, shape, draft.node.attrs).narrow(axis, 0, count).output()
    draft.summary = "Append output channels of zeros to the weights, and Slice them off the result."


_FORMS = (_earlier_start, _wider_kernel, _more_inputs, _more_outputs)


def _write(draft: Draft, form: int) -> None:
    if _FORMS[form] in (_earlier_start, _wider_kernel) and draft.node.op_type != "Conv":
        raise DeclinedError("")
    draft.float_type()
    _FORMS[form](draft)
    draft.exact = False


REWRITE = Rewrite(
    "grow-layer",
    "Add zeros to its padding, its kernel or its channels, so that the backend picks another kernel.",
    {"Conv", "ConvTranspose", "MatMul", "Gemm"},
    _write,
    [(form,) for form in range(len(_FORMS))],
)
