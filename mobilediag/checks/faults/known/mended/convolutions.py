"""Grouped and 3-D convolutions that the converter splits or merges wrongly."""

from functools import partial

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.known.details import CONVOLUTIONS, is_3d
from mobilediag.checks.faults.record import LATE_PASS, ON_ARM, ON_X86, ONNX_PASS, SHAPES, WRONG_OR_FAILS, Fault
from mobilediag.checks.faults.triggers import Detail, OnNode
from mobilediag.ir.nodes import input_shape, is_constant, output_shape
from mobilediag.ir.onnx_window import windows
from mobilediag.ir.source import Node

_fault = partial(
    Fault,
    rule="sliding-window",
    effect=WRONG_OR_FAILS,
    source=LATE_PASS + "TransformGroupConvolution.cpp",
    ran_on=ON_X86,
)


def _is_split_into_groups(node: Node) -> bool:
    """Whether it has one or two spatial axes and groups, and is not depthwise."""
    source, result, groups = input_shape(node), output_shape(node), node.attrs.get("group", 1)
    return len(source) == len(result) in (3, 4) and groups > 1 and not groups == source[1] == result[1]


def _needs_end_padding(node: Node) -> Detail:
    """Whether the result changes if the end is padded like the start."""
    axes = windows(node) if node.attrs.get("pads") else []
    if node.op_type == "ConvTranspose":
        differs = any(axis.before != axis.after for axis in axes)
    else:
        differs = any((a.length + 2 * a.before - a.span) // a.stride + 1 != a.result for a in axes)
    return differs and f"pads {shape_text(node.attrs['pads'])}"


GROUPED_PADS = _fault(
    kind="grouped-pads",
    message="MNN's converter pads the end like the start when it splits this {op} into its groups.",
    trigger=OnNode(
        CONVOLUTIONS, lambda node: _is_split_into_groups(node) and is_constant(node, 1) and _needs_end_padding(node)
    ),
    remedy="split-groups",
    fixed_in="2.9.2",
    commit="65ec0ea40",
    example="g (float[1,16,6,6] x, float[16,8,3,3] W) => (y) { y = Conv <group = 2, pads = [0,0,1,1]> (x, W) }",
    near_miss={"[0,0,1,1]": "[1,1,1,1]"},
)

UNEVEN_3D_PADS = _fault(
    kind="uneven-3d-pads",
    message="MNN pads the end of each axis of a 3-D Conv like its start.",
    trigger=OnNode("Conv", lambda node: is_3d(node) and _needs_end_padding(node)),
    remedy="flat-convolution",
    fixed_in="3.0.4",
    source=SHAPES + "ShapeConvolution3D.cpp",
    commit="766815282",
    example="""g (float[1,4,5,6,6] x, float[4,4,3,3,3] W) => (y) {
        y = Conv <kernel_shape = [3,3,3], pads = [2,1,1,0,1,1]> (x, W) }""",
    near_miss={"[2,1,1,0,1,1]": "[1,1,1,1,1,1]"},
)

COMPUTED_3D_BIAS = _fault(
    kind="computed-3d-bias",
    message="MNN adds a computed bias of a 3-D {op} along the last axis, and before 3.0.4 its converter crashes.",
    trigger=OnNode(CONVOLUTIONS, lambda node: is_3d(node) and bool(node.input(2)) and not is_constant(node, 2)),
    remedy="explicit-padding",
    source=ONNX_PASS + "OnnxConvolutionMerge.cpp",
    ran_on=ON_ARM,
    example="""g (float[1,4,5,6,6] x, float[4,4,3,3,3] W, float[4] b) => (y) {
        y = Conv <kernel_shape = [3,3,3]> (x, W, b) }""",
    near_miss={" b)": " B)"},
)


def _has_computed_groups(node: Node) -> bool:
    return _is_split_into_groups(node) and not is_constant(node, 1)


COMPUTED_GROUPS = _fault(
    kind="computed-groups",
    message="MNN ignores the groups of a {op} whose weights are computed.",
    trigger=OnNode(CONVOLUTIONS, _has_computed_groups),
    remedy="split-groups",
    fixed_in="2.9.3",
    commit="c6f25cafc",
    example="g (float[1,16,6,6] x, float[16,8,3,3] w) => (y) { y = Conv <group = 2, kernel_shape = [3,3]> (x, w) }",
    near_miss={" w)": " W)"},
)

COMPUTED_TRANSPOSED_GROUPS = _fault(
    kind="computed-transposed-groups",
    message="MNN's converter splits the computed weights of this ConvTranspose by its outputs, not by its inputs.",
    trigger=OnNode(
        "ConvTranspose", lambda node: _has_computed_groups(node) and input_shape(node)[1] != output_shape(node)[1]
    ),
    remedy="split-groups",
    since="2.9.3",
    ran_on=ON_ARM,
    example="""g (float[1,16,6,6] x, float[16,4,3,3] w) => (y) {
        y = ConvTranspose <group = 2, kernel_shape = [3,3]> (x, w) }""",
    near_miss={"[16,4,3,3]": "[16,8,3,3]"},
)


def _folds_into_groups(norm: Node) -> Detail:
    source = norm.input(0)
    node = source.producer if source and len(source.consumers) == 1 else None
    if not (node and node.op_type == "ConvTranspose" and _is_split_into_groups(node) and is_constant(node, 1)):
        return None
    # With one input channel for each group, both orders of the weights are the same.
    return len(input_shape(node)) == 4 and input_shape(node)[1] > node.attrs["group"] and f"after {node.name}"


GROUPED_TRANSPOSE_NORM = Fault(
    kind="grouped-transpose-norm",
    rule="unsafe-fusion",
    message="MNN's converter folds this BatchNormalization into a grouped ConvTranspose as if it had no groups.",
    trigger=OnNode("BatchNormalization", _folds_into_groups),
    remedy="separate-input",
    fixed_in="2.9.2",
    source=LATE_PASS + "MergeBNToConvolution.cpp",
    commit="65ec0ea40",
    ran_on=ON_X86,
    example="""g (float[1,4,6,6] x, float[4,2,3,3] W, float[4] S, float[4] B) => (y) <float[4] v = {1,2,3,4}> {
        t = ConvTranspose <group = 2> (x, W) y = BatchNormalization (t, S, B, B, v) }""",
    near_miss={"y = BatchNormalization (t,": "u = Max (t, t) y = BatchNormalization (u,"},
)
