"""Resize, GridSample and RoiAlign in the modes that MNN lacks."""

from functools import partial

import numpy as np

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.known.details import sizes_text
from mobilediag.checks.faults.record import BACKEND, FAILS, IMPORTER, NO_SESSION, ON_ARM, ONNX_PASS, Fault
from mobilediag.checks.faults.triggers import Detail, InFile, OnNode
from mobilediag.ir.nodes import input_shape, output_shape
from mobilediag.ir.onnx_resize import interpolated_rank, resized_axes
from mobilediag.ir.source import Node
from mobilediag.results import Suggestion

_KNOWN_COORDINATES = ("half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn", "align_corners", "asymmetric")
# Attributes that the converter never reads, with the values for which that makes no difference.
_UNREAD: dict[str, tuple[object, ...]] = {
    "exclude_outside": (0,),
    "keep_aspect_ratio_policy": ("stretch",),
    "coordinate_transformation_mode": _KNOWN_COORDINATES,
}
_ignored = partial(Fault, rule="ignored-attribute", ran_on=ON_ARM)
_resize = partial(_ignored, source=ONNX_PASS + "OnnxUpsample.cpp")
_grid = partial(_ignored, source=IMPORTER + "GridSampleOnnx.cpp", opset=20)
_RESIZE = (
    'g (float[1,2,6,6] x) => (y) <float[4] scales = {{1,1,{0},{0}}}> {{\n        y = Resize <{1}> (x, "", scales) }}'
)
_SAMPLE = "g (float[1,2,6,6] x, float[1,8,8,2] grid) => (y) {{ y = GridSample <{}> (x, grid) }}"


def _mode(node: Node) -> str:
    return str(node.attrs.get("mode", "nearest"))


def _lengths(node: Node) -> list[tuple[int, int]]:
    """Of each axis, before and after."""
    return list(zip(input_shape(node), output_shape(node), strict=False))


def _has_unread_attribute(node: Node) -> Detail:
    unread = [name for name, harmless in _UNREAD.items() if node.attrs.get(name, harmless[0]) not in harmless]
    return ", ".join(f"{name} is {node.attrs[name]}" for name in unread)


RESIZE_ATTRIBUTE = _resize(
    kind="resize-attribute",
    message="MNN ignores an attribute of Resize.",
    trigger=OnNode("Resize", _has_unread_attribute),
    remedy="resize-by-axis",
    example="""g (float[1,1,4,8] x) => (y) <int64[4] sizes = {1,1,8,8}> {
        y = Resize <mode = "linear", keep_aspect_ratio_policy = "not_larger"> (x, "", "", sizes) }""",
    near_miss={"not_larger": "stretch"},
    opset=19,
)


def _rounds_up(node: Node) -> Detail:
    """Whether a nearest Resize picks any other pixel than it would under round_prefer_floor."""
    if _mode(node) != "nearest" or (rounding := node.attrs.get("nearest_mode")) not in ("ceil", "round_prefer_ceil"):
        return None
    for axis in resized_axes(node):
        at = axis.positions(node.attrs.get("coordinate_transformation_mode", "half_pixel"))
        if ((np.ceil(at) if rounding == "ceil" else np.floor(at + 0.5)) != np.ceil(at - 0.5)).any():
            return f"{rounding} becomes round_prefer_floor"
    return None


NEAREST_MODE = _resize(
    kind="nearest-mode",
    message="MNN ignores the nearest_mode of Resize.",
    trigger=OnNode("Resize", _rounds_up),
    remedy="resize-by-axis",
    example=_RESIZE.format(2, 'mode = "nearest", nearest_mode = "ceil"'),
    near_miss={"ceil": "round_prefer_floor"},
)


def _should_filter(node: Node) -> Detail:
    shrinks = any(after < before for before, after in _lengths(node))
    return bool(node.attrs.get("antialias")) and shrinks and _mode(node) != "nearest" and "it samples without filtering"


RESIZE_ANTIALIAS = _resize(
    kind="resize-antialias",
    message="MNN ignores the antialias of Resize.",
    trigger=OnNode("Resize", _should_filter),
    remedy="resize-by-axis",
    example=_RESIZE.format(0.5, 'mode = "linear", antialias = 1'),
    near_miss={"antialias = 1": "antialias = 0"},
    opset=18,
)


def _names_axes(node: Node) -> Detail:
    every = list(range(len(input_shape(node))))
    axes = node.attrs.get("axes", every)
    return [axis % max(len(every), 1) for axis in axes] != every and f"axes {shape_text(axes)}"


RESIZE_AXES = _resize(
    kind="resize-axes",
    message="MNN ignores the axes of Resize.",
    trigger=OnNode("Resize", _names_axes),
    effect=FAILS,
    remedy="resize-by-axis",
    example=_RESIZE.format(2, 'mode = "linear", axes = [2,3,0,1]').replace("1,1,2,2", "2,2,1,1"),
    near_miss={", axes = [2,3,0,1]": "", "2,2,1,1": "1,1,2,2"},
    opset=18,
)


def _enlarges_cubically(node: Node) -> Detail:
    centred = "half_pixel" in node.attrs.get("coordinate_transformation_mode", "half_pixel")
    grows = _mode(node) == "cubic" and any(after > before for before, after in _lengths(node))
    return centred and grows and sizes_text(node)


CUBIC_BORDER = _resize(
    kind="cubic-border",
    message="MNN's cubic Resize reads the first rows and columns one pixel off.",
    trigger=OnNode("Resize", _enlarges_cubically),
    severity="warning",
    remedy="resize-by-axis",
    source=BACKEND + "cpu/CPUResize.hpp",
    example=_RESIZE.format(2, 'mode = "cubic"'),
    near_miss={"cubic": "linear"},
)


def _interpolates_volume(node: Node) -> Detail:
    return _mode(node) != "nearest" and interpolated_rank(node) == 5


INTERPOLATED_VOLUME = _resize(
    kind="interpolated-volume",
    rule="unsupported-op",
    message="MNN doesn't support a {op} of a volume, or of an image's channels, in any mode but nearest.",
    trigger=OnNode(("Resize", "Upsample"), _interpolates_volume),
    effect=NO_SESSION,
    remedy="resize-in-turns",
    source=BACKEND + "cpu/CPUInterp3D.cpp",
    example="""g (float[1,2,3,3,3] x) => (y) <float[5] scales = {1,1,2,2,2}> {
        y = Resize <mode = "linear", coordinate_transformation_mode = "asymmetric"> (x, "", scales) }""",
    near_miss={'"linear"': '"nearest", nearest_mode = "floor"'},
)

GRID_CUBIC = _grid(
    kind="grid-cubic",
    message="MNN ignores the cubic mode of GridSample.",
    trigger=OnNode("GridSample", lambda node: _mode(node) in ("cubic", "bicubic") and "another interpolation is used"),
    remedy="sample-cubic",
    example=_SAMPLE.format('mode = "cubic"'),
    near_miss={"cubic": "linear"},
)

GRID_REFLECTION = _grid(
    kind="grid-reflection",
    message="MNN ignores the reflection padding of GridSample.",
    trigger=OnNode(
        "GridSample",
        lambda n: n.attrs.get("padding_mode") == "reflection" and "points outside the image take the border's value",
    ),
    severity="warning",
    remedy=("reflect-grid", "gather-pixels"),
    source=BACKEND + "cpu/CPUGridSample.cpp",
    example=_SAMPLE.format('padding_mode = "reflection"'),
    near_miss={"reflection": "border"},
)

GRID_SAMPLE_5D = Fault(
    kind="grid-sample-5d",
    rule="grid-sample-5d",
    message="{backend} has no kernel for a GridSample of five axes, and runs the one for four.",
    trigger=InFile(
        "GridSample", lambda node: len(input_shape(node)) == 5 and shape_text(input_shape(node)), needs_shapes=False
    ),
    effect="Wrong values, with no error from MNN and no fallback to the CPU.",
    remedy="sample-planes",
    backends=("metal", "opencl-buffer", "opencl-image", "vulkan", "vulkan-buffer"),
    ran_on=("vulkan", "vulkan-buffer"),
    fixed_in={"metal": "2.8.4", "opencl-buffer": "2.9.6", "opencl-image": "2.9.6"},
    source=BACKEND + "vulkan/image/execution/VulkanGridSample.cpp",
    example="g (float[1,4,8,8,8] x, float[1,8,8,8,3] grid) => (y) { y = GridSample (x, grid) }",
    near_miss={"8,8,8]": "8,8]", "8,8,8,3]": "8,8,2]"},
    opset=20,
)

ROI_MAXIMUM = _ignored(
    kind="roi-maximum",
    message="MNN's RoiAlign takes the maximum of interpolated samples, and ONNX's that of their weighted corners.",
    trigger=OnNode("RoiAlign", lambda node: node.attrs.get("mode") == "max" and "mode is max"),
    severity="warning",
    remedy=Suggestion("Use mode avg."),
    source=BACKEND + "cpu/CPUROIAlign.cpp",
    example="""g (float[1,4,8,8] x) => (y) <float[1,4] boxes = {1,1,6,6}, int64[1] image = {0}> {
        y = RoiAlign <mode = "max", output_height = 2, output_width = 2, sampling_ratio = 2> (x, boxes, image) }""",
    near_miss={"max": "avg"},
)

ROI_OPSET_10 = _ignored(
    kind="roi-opset-10",
    message="MNN shifts the boxes of a RoiAlign by half a pixel, which ONNX does only from opset 16.",
    trigger=OnNode("RoiAlign", lambda node: node.opset < 16 and f"opset {node.opset}", needs_shapes=False),
    remedy=Suggestion(
        "Convert the model to opset 16, as `mobilediag fix` does.", pytorch="torch.onnx.export(..., opset_version=17)"
    ),
    cured_whole=True,
    source=IMPORTER + "ROIAlignOnnx.cpp",
    example="""g (float[1,4,8,8] x) => (y) <float[1,4] boxes = {1,1,6,6}, int64[1] image = {0}> {
        y = RoiAlign <output_height = 2, output_width = 2> (x, boxes, image) }""",
    near_miss={"RoiAlign <output_height = 2, output_width = 2> (x, boxes, image)": "GlobalAveragePool (x)"},
    opset=11,
)
