"""ConvTransposes whose result MNN crops in another place than ONNX, or whose bias it misplaces."""

from functools import partial

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.known.details import is_3d
from mobilediag.checks.faults.record import FAILS, LATE_PASS, MERGE_PASS, ON_ARM, ONNX_PASS, STRAY, Fault
from mobilediag.checks.faults.triggers import Blame, Detail, InFile, OnNode
from mobilediag.ir.graph import Op
from mobilediag.ir.nodes import AnyNode, input_shape, output_shape
from mobilediag.ir.onnx_window import SAME_PADDING, Window, split_padding, transposed_padding, windows
from mobilediag.ir.source import Node

_fault = partial(Fault, remedy="explicit-padding", source=ONNX_PASS + "OnnxConvolutionMerge.cpp", ran_on=ON_ARM)
_shape_fault = partial(_fault, rule="conv-transpose-output-shape")
_window_fault = partial(_fault, rule="sliding-window")
_flattened_fault = partial(_window_fault, since="3.0.5", source=MERGE_PASS + "Convolution3DTurn2D.cpp")


def _asked_shape(node: AnyNode) -> str:
    """Empty if the node has no output_shape."""
    if isinstance(node, Node):
        asked = bool(node.attrs.get("output_shape"))
    else:
        # TensorFlow's converters write the same flag, and mean MNN's cropping. Only ONNX's shape is [1, H, W, 1].
        shape = node.inputs[-1].data if node.params.get("common", {}).get("hasOutputShape") else None
        asked = shape is not None and shape.size == 4 and shape.flat[0] == shape.flat[3] == 1
    return f"output_shape {shape_text(output_shape(node)[2:])}" if asked else ""


def _groups(node: AnyNode) -> int:
    return int(node.attrs.get("group", 1)) if isinstance(node, Node) else 1


def _is_depthwise(node: AnyNode) -> bool:
    if isinstance(node, Op):
        return node.type == "DeconvolutionDepthwise"
    return not is_3d(node) and _groups(node) == input_shape(node)[1] == output_shape(node)[1]


def _op_windows(op: Op) -> list[Window]:
    common = op.params.get("common", {})
    rows = zip(input_shape(op)[2:], output_shape(op)[2:], "YX", [*common.get("outPads", ()), 0, 0], strict=False)
    axes = []
    for length, result, side, extra in rows:
        kernel, stride, dilation = (common.get(key + side, 1) for key in ("kernel", "stride", "dilate"))
        axes.append(Window(length, result, kernel, stride, dilation, 0, 0, extra))
    return axes


def _shifts_result(node: AnyNode) -> Detail:
    if not _asked_shape(node) or is_3d(node) or _is_depthwise(node) or _groups(node) > 1:
        return None
    axes = windows(node) if isinstance(node, Node) else _op_windows(node)
    auto_pad = node.attrs.get("auto_pad", "") if isinstance(node, Node) else "NOTSET"
    wanted = split_padding([max(axis.uncropped - axis.result, 0) for axis in axes], auto_pad)[: len(axes)]
    cropped = [axis.cropped_by_mnn for axis in axes]
    if cropped == wanted:
        return None
    detail = f"ONNX crops {shape_text(wanted)} from the start, MNN {shape_text(cropped)}"
    return Blame(node, detail, "the ONNX node had auto_pad SAME_UPPER" if _depends_on_auto_pad(node) else "")


def _depends_on_auto_pad(node: AnyNode) -> bool:
    """A .mnn file doesn't record auto_pad, and under SAME_UPPER ONNX crops the smaller half from the start."""
    axes = _op_windows(node) if isinstance(node, Op) else []
    return bool(axes) and all(max(axis.uncropped - axis.result, 0) // 2 == axis.cropped_by_mnn for axis in axes)


OUTPUT_SHAPE = _shape_fault(
    kind="output-shape",
    message="MNN crops this ConvTranspose's result to its output_shape in the wrong place, which shifts it.",
    trigger=InFile(("ConvTranspose", "Deconvolution"), _shifts_result),
    example="""g (float[1,1,8,8] x, float[1,2,3,3] W) => (y) {
        y = ConvTranspose <strides = [2,2], output_shape = [16,16], kernel_shape = [3,3]> (x, W) }""",
    near_miss={"[16,16]": "[15,15]"},
)

OUTPUT_SHAPE_DEPTHWISE = _shape_fault(
    kind="output-shape-depthwise",
    message="MNN takes the output_shape of a depthwise ConvTranspose for its weights.",
    trigger=InFile(("ConvTranspose", "DeconvolutionDepthwise"), lambda n: _is_depthwise(n) and _asked_shape(n)),
    example="""g (float[1,4,8,8] x, float[4,1,2,2] W) => (y) {
        y = ConvTranspose <group = 4, strides = [2,2], output_shape = [16,16], kernel_shape = [2,2]> (x, W) }""",
    near_miss={"output_shape = [16,16], ": ""},
)


def _loses_shape_in_groups(node: Node) -> Detail:
    split = _groups(node) > 1 and not is_3d(node) and not _is_depthwise(node)
    return split and _asked_shape(node) and f"{_asked_shape(node)}, {_groups(node)} groups"


OUTPUT_SHAPE_GROUPS = _shape_fault(
    kind="output-shape-groups",
    message="MNN's converter loses the output_shape of a ConvTranspose that it splits into groups.",
    trigger=OnNode("ConvTranspose", _loses_shape_in_groups),
    effect=FAILS,
    source=LATE_PASS + "TransformGroupConvolution.cpp",
    example="""g (float[1,4,8,8] x, float[4,2,2,2] W) => (y) {
        y = ConvTranspose <group = 2, strides = [2,2], output_shape = [16,16], kernel_shape = [2,2]> (x, W) }""",
    near_miss={"output_shape = [16,16], ": ""},
)


def _loses_3d_shape(node: Node) -> Detail:
    crops = any(axis.before or axis.after or axis.result != axis.uncropped for axis in windows(node))
    return is_3d(node) and crops and _asked_shape(node)


OUTPUT_SHAPE_3D = _shape_fault(
    kind="output-shape-3d",
    message="MNN's converter drops the output_shape of a 3-D ConvTranspose.",
    trigger=OnNode("ConvTranspose", _loses_3d_shape),
    example="""g (float[1,2,4,4,4] x, float[2,2,3,3,3] W) => (y) {
        y = ConvTranspose <output_shape = [4,4,4], kernel_shape = [3,3,3]> (x, W) }""",
    near_miss={"output_shape = [4,4,4]": "pads = [1,1,1,1,1,1]"},
)


def _crops_same_padding_elsewhere(node: Node) -> Detail:
    if node.attrs.get("auto_pad") not in SAME_PADDING or _asked_shape(node):
        return None
    axes, (pads, _) = windows(node), transposed_padding(node)
    elsewhere = any(
        axis.cropped_by_mnn != before or axis.uncropped < axis.length * axis.stride
        for axis, before in zip(axes, pads, strict=False)
    )
    return (any(pads) if is_3d(node) else elsewhere) and f"{node.attrs['auto_pad']} means pads {shape_text(pads)}"


SAME_TRANSPOSED = _window_fault(
    kind="same-transposed",
    message="MNN pads this ConvTranspose differently from what its auto_pad asks for.",
    trigger=OnNode("ConvTranspose", _crops_same_padding_elsewhere),
    example="""g (float[1,2,8,8] x, float[2,3,3,3] W) => (y) {
        y = ConvTranspose <auto_pad = "SAME_LOWER", strides = [2,2], kernel_shape = [3,3]> (x, W) }""",
    near_miss={"SAME_LOWER": "SAME_UPPER"},
)


def _has_bias(node: Node) -> bool:
    bias = node.input(2)
    if [reader.op_type for reader in node.outputs[0].consumers] == ["BatchNormalization"]:
        return True  # the converter folds it into one
    return bias is not None and bias.constant and (bias.data is None or bool(bias.data.any()))


def _grouped_3d(node: Node) -> Detail:
    return is_3d(node) and _groups(node) > 1 and f"{_groups(node)} groups"


_GROUPED_3D = """g (float[1,4,3,3,3] x, float[4,2,1,1,1] W, float[4] B) => (y) {
        y = ConvTranspose <group = 2, kernel_shape = [1,1,1]> (x, W, B) }"""
_UNGROUPED = {"group = 2, ": "", "[4,2,1,1,1]": "[4,4,1,1,1]"}

GROUPED_BIAS_3D = _window_fault(
    kind="grouped-bias-3d",
    message="MNN's converter keeps only the first group's bias of a 3-D ConvTranspose.",
    trigger=OnNode("ConvTranspose", lambda node: _has_bias(node) and _grouped_3d(node)),
    remedy="split-groups",
    source=LATE_PASS + "TransformGroupConvolution.cpp",
    example=_GROUPED_3D,
    near_miss=_UNGROUPED,
)

STRAY_BIAS_3D = _flattened_fault(
    kind="stray-bias-3d",
    message="MNN's converter reads stray memory as the bias of a grouped 3-D ConvTranspose.",
    trigger=OnNode("ConvTranspose", lambda node: not _has_bias(node) and _grouped_3d(node)),
    effect=STRAY,
    severity="warning",
    remedy="split-groups",
    example=_GROUPED_3D.replace(", float[4] B", "").replace(", B)", ")"),
    near_miss=_UNGROUPED,
)


def _bias_misses_planes(node: Node) -> Detail:
    if not is_3d(node) or _groups(node) > 1 or not _has_bias(node):
        return None
    depth = windows(node)[0]
    # The bias travels with the kernel's last depth slice, so only the planes that this slice reaches get it.
    reached = range(depth.span - 1 - depth.before, depth.uncropped - depth.extra - depth.before, depth.stride)
    missed = any(plane not in reached for plane in (0, min(1, depth.result - 1), depth.result - 1))
    return missed and f"kernel depth {depth.kernel}, stride {depth.stride}"


BIAS_3D = _flattened_fault(
    kind="bias-3d",
    message="MNN adds the bias of a 3-D ConvTranspose to only some of its depth planes.",
    trigger=OnNode("ConvTranspose", _bias_misses_planes),
    example="""g (float[1,2,3,3,3] x, float[2,2,2,2,2] W, float[2] B) => (y) {
        y = ConvTranspose <kernel_shape = [2,2,2], strides = [2,2,2]> (x, W, B) }""",
    near_miss={", float[2] B": "", ", B)": ")"},
)
