"""A 3-D convolution as a 2-D one: the frames go into the batch, and each window of frames into the channels."""

from mobilediag.ir.onnx_window import windows
from mobilediag.rewrites.engine.dims import ONE, DeclinedError, fixed, sampled
from mobilediag.rewrites.engine.draft import Draft, Rewrite, check_size
from mobilediag.rewrites.parts.pads import forward_pads
from mobilediag.rewrites.parts.slices import END, Cut, sliced
from mobilediag.rewrites.parts.transposes import transposed


def _write(draft: Draft) -> None:
    x, weights, *bias = (draft.read(value) for value in draft.node.inputs if value)
    if len(x.shape) != 5:
        raise DeclinedError("only a 3-D convolution has a rewrite")
    (deep, *plane), pads, output = windows(draft.node), forward_pads(draft), draft.expected()
    (batch, channels, depth, height, width), (filters, per_group, taps, *kernel) = x.shape, weights.shape
    x = x.reshaped((batch * channels, depth, height * width))
    if pads[0] or pads[3]:
        padded = (x.shape[0], sampled(size + pads[0] + pads[3] for size in depth.samples), x.shape[2])
        x = draft.add("Pad", [x], padded, pads=fixed(0, pads[0], 0, 0, pads[3], 0))
    if deep.kernel > 1 or deep.stride > 1:
        check_size(deep.kernel)
        bounds = [fixed(start, start - deep.span + 1 or END) for start in range(0, deep.span, deep.dilation)]
        shifted = [sliced(draft, x, [Cut(1, start, end, deep.stride, output[2])]) for start, end in bounds]
        frames = shifted[0].shape[1]
        x = (
            draft.add("Concat", shifted, (x.shape[0], taps * frames, x.shape[2]), {"axis": 1})
            if taps != ONE
            else shifted[0]
        )
    else:
        frames = x.shape[1]
    x = transposed(draft, x.reshaped((batch, channels * taps, frames, height, width)), (0, 2, 1, 3, 4), budget=8)
    attrs = {
        "group": draft.node.attrs.get("group", 1),
        "kernel_shape": [axis.kernel for axis in plane],
        "strides": [axis.stride for axis in plane],
        "dilations": [axis.dilation for axis in plane],
        "pads": pads[1:3] + pads[4:],
    }
    inputs = [x.reshaped((batch * frames, *x.shape[2:])), weights.reshaped((filters, per_group * taps, *kernel)), *bias]
    result = draft.add("Conv", inputs, (batch * frames, filters, *output[3:]), attrs)
    draft.set_output(transposed(draft, result.reshaped((batch, frames, *result.shape[1:])), (0, 2, 1, 3, 4), budget=8))
    draft.exact = False


REWRITE = Rewrite(
    "flat-convolution",
    "Write it as a 2-D Conv, with the frames in the batch and each window of frames in the channels.",
    frozenset({"Conv"}),
    _write,
)
