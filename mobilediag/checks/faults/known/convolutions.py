"""Convolutions whose windows MNN places differently from ONNX. Pools share the faults of `auto_pad`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.known.details import CONVOLUTIONS, is_3d
from mobilediag.checks.faults.record import MERGE_PASS, NO_FILE, ON_ARM, ONNX_PASS, Fault
from mobilediag.checks.faults.triggers import Detail, OnNode
from mobilediag.ir.nodes import input_shape
from mobilediag.ir.onnx_window import SAME_PADDING, Window, explicit_pads, windows
from mobilediag.ir.source import Node

_WITH_AUTO_PAD = ("Conv", "MaxPool", "AveragePool", "LpPool")
_fault = partial(Fault, rule="sliding-window", source=ONNX_PASS + "OnnxConvolutionMerge.cpp", ran_on=ON_ARM)
_auto_pad_fault = partial(
    _fault,
    message="MNN pads this {op} differently from what its auto_pad asks for.",
    remedy=("explicit-padding", "plain-pool"),
)


def _misplaced(auto_pads: tuple[str, ...], in_3d: bool, wrong: Callable[[Window], object], node: Node) -> Detail:
    if (auto_pad := node.attrs.get("auto_pad")) not in auto_pads or is_3d(node) != in_3d:
        return None
    axes = windows(node)
    return any(map(wrong, axes)) and f"{auto_pad} means pads {shape_text(explicit_pads(node, axes))}"


AUTO_PAD_3D = _auto_pad_fault(
    kind="auto-pad-3d",
    trigger=OnNode(_WITH_AUTO_PAD, partial(_misplaced, SAME_PADDING, True, lambda axis: axis.shortfall)),
    example="""g (float[1,2,4,4,4] x, float[2,2,3,3,3] W) => (y) {
        y = Conv <auto_pad = "SAME_UPPER", kernel_shape = [3,3,3]> (x, W) }""",
    near_miss={'auto_pad = "SAME_UPPER"': "pads = [1,1,1,1,1,1]"},
)

SAME_LOWER = _auto_pad_fault(
    kind="same-lower",
    trigger=OnNode(_WITH_AUTO_PAD, partial(_misplaced, ("SAME_LOWER",), False, lambda axis: axis.shortfall % 2)),
    example='g (float[1,2,6,6] x, float[3,2,2,2] W) => (y) { y = Conv <auto_pad = "SAME_LOWER"> (x, W) }',
    near_miss={"SAME_LOWER": "SAME_UPPER"},
)

SAME_NEGATIVE = _auto_pad_fault(
    kind="same-negative",
    trigger=OnNode("Conv", partial(_misplaced, SAME_PADDING, False, lambda axis: axis.overhang < -1)),
    source="source/core/ConvolutionCommon.cpp",
    example="""g (float[1,2,8,8] x, float[3,2,2,2] W) => (y) {
        y = Conv <auto_pad = "SAME_UPPER", strides = [4,4]> (x, W) }""",
    near_miss={"[4,4]": "[2,2]"},
)

BARE_KERNEL_3D = _fault(
    kind="bare-kernel-3d",
    message="MNN's converter takes a 3-D {op} without kernel_shape for a 2-D one.",
    trigger=OnNode(
        CONVOLUTIONS,
        lambda node: (
            len(input_shape(node, 1)) == 5 and "kernel_shape" not in node.attrs and "no kernel_shape attribute"
        ),
    ),
    remedy="explicit-padding",
    example="g (float[1,2,3,3,3] x, float[2,2,2,2,2] W) => (y) { c = Conv (x, W) y = Neg (c) }",
    near_miss={"Conv (": "Conv <kernel_shape = [2,2,2]> ("},
)


def _dilates_depth(node: Node) -> Detail:
    axes = windows(node)
    return len(axes) == 3 and axes[0].span != axes[0].kernel and f"dilation {axes[0].dilation}"


DEPTH_DILATION = _fault(
    kind="depth-dilation",
    message="MNN applies the depth dilation of a 3-D convolution wrongly.",
    trigger=OnNode("Conv", _dilates_depth),
    remedy="flat-convolution",
    since="3.0.4",
    source=MERGE_PASS + "Convolution3DTurn2D.cpp",
    example="""g (float[1,2,6,4,4] x, float[2,2,2,2,2] W) => (y) {
        y = Conv <kernel_shape = [2,2,2], dilations = [2,1,1]> (x, W) }""",
    near_miss={"[2,1,1]": "[1,2,2]"},
)

TRANSPOSED_DEPTH_DILATION = replace(
    DEPTH_DILATION,
    kind="transposed-depth-dilation",
    trigger=OnNode("ConvTranspose", _dilates_depth),
    remedy="spread-kernel",
    since="3.0.5",
    example=DEPTH_DILATION.example.replace("Conv ", "ConvTranspose "),
)


def _computes_3d_weights(node: Node) -> Detail:
    weights = node.input(1)
    return is_3d(node) and weights is not None and not weights.constant


COMPUTED_3D_WEIGHTS = _fault(
    kind="computed-3d-weights",
    rule="unsupported-op",
    message="MNN doesn't support a 3-D {op} with computed weights.",
    trigger=OnNode(CONVOLUTIONS, _computes_3d_weights, needs_shapes=False),
    effect=NO_FILE,
    remedy=("flat-convolution", "spread-input"),
    example="g (float[1,2,3,3,3] x, float[2,2,2,2,2] w) => (y) { y = Conv <kernel_shape = [2,2,2]> (x, w) }",
    near_miss={" w)": " W)"},
)
