"""A ConvTranspose with `output_shape`, whose result MNN crops in another place than ONNX."""

from collections.abc import Iterator

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import FAILS, Fault, WrongResults, on_nodes
from mobilediag.checks.nodes import Subject, input_shape, output_shape, type_of
from mobilediag.checks.windows import Window, split_padding, transposed_padding, windows
from mobilediag.ir.graph import Op
from mobilediag.ir.source import Node
from mobilediag.results import Suggestion

_SHIFTED = "MNN crops this ConvTranspose's result to its output_shape in the wrong place, which shifts it."
_DEPTHWISE = "MNN takes the output_shape of a depthwise ConvTranspose for its weights."


def _spelled_out(pads: list[int], extra: list[int]) -> Suggestion:
    attributes = f"pads={shape_text(pads)}" + (f", output_padding={shape_text(extra)}" if any(extra) else "")
    return Suggestion("Give the padding in place of output_shape.", f"y = ConvTranspose<{attributes}, ...>(x, w)")


def _shift(axes: list[Window], pads: list[int]) -> str:
    cropped = [axis.cropped_by_mnn for axis in axes]
    wanted = pads[: len(axes)]
    return f"ONNX crops {shape_text(wanted)} from the start, MNN {shape_text(cropped)}" if cropped != wanted else ""


def _onnx_faults(node: Node) -> Iterator[Fault]:
    if not node.attrs.get("output_shape"):
        return
    axes, (pads, extra), group = windows(node), transposed_padding(node), node.attrs.get("group", 1)
    suggestion, asked = _spelled_out(pads, extra), f"output_shape {shape_text(node.attrs['output_shape'])}"
    if len(axes) == 3:
        if any(axis.before or axis.after or axis.result != axis.uncropped for axis in axes):
            message = "MNN's converter drops the output_shape of a 3-D ConvTranspose."
            yield Fault("output-shape-3d", message, asked, suggestion)
    elif group == input_shape(node)[1] == output_shape(node)[1]:
        yield Fault("output-shape-depthwise", _DEPTHWISE, asked, suggestion)
    elif group > 1:
        message = "MNN's converter loses the output_shape of a ConvTranspose that it splits into groups."
        yield Fault("output-shape-groups", message, f"{asked}, {group} groups", suggestion, FAILS)
    elif shift := _shift(axes, pads):
        yield Fault("output-shape", _SHIFTED, shift, suggestion)


def _mnn_faults(op: Subject) -> Iterator[Fault]:
    # TensorFlow's converters write the same flag, and mean MNN's cropping. Only ONNX's shape is [1, H, W, 1].
    common = op.params.get("common", {}) if isinstance(op, Op) else {}
    asked = op.inputs[-1].data if common.get("hasOutputShape") and op.inputs[-1] else None
    if asked is None or asked.size != 4 or asked.flat[0] != 1 or asked.flat[3] != 1:
        return
    extras = [*common.get("outPads", ()), 0, 0]
    axes = []
    for length, result, side, extra in zip(input_shape(op)[2:], output_shape(op)[2:], "YX", extras, strict=False):
        kernel, stride, dilation = (common.get(key + side, 1) for key in ("kernel", "stride", "dilate"))
        axes.append(Window(length, result, kernel, stride, dilation, 0, 0, extra))
    pads = split_padding([max(axis.uncropped - axis.result, 0) for axis in axes], "NOTSET")
    suggestion = _spelled_out(pads, extras[: len(axes)])
    if type_of(op) == "DeconvolutionDepthwise":
        yield Fault(
            "output-shape-depthwise", _DEPTHWISE, f"output_shape {shape_text(output_shape(op)[2:])}", suggestion
        )
    elif shift := _shift(axes, pads):
        detail = f"{shift}, unless the ONNX node had auto_pad SAME_UPPER, which the file doesn't record"
        yield Fault("output-shape", _SHIFTED, detail, suggestion)


RULE = WrongResults(
    "conv-transpose-output-shape",
    {"ConvTranspose": on_nodes(_onnx_faults), "Deconvolution": _mnn_faults, "DeconvolutionDepthwise": _mnn_faults},
)
check = RULE.check
