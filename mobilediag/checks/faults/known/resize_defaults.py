"""Resize and Upsample with defaults, opsets and axes that MNN doesn't follow."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from mobilediag.checks.faults.known.details import NEAREST_DOWN, NEAREST_ROUNDED, sizes_text
from mobilediag.checks.faults.record import BACKEND, GEOMETRY, IMPORTER, ON_ARM, WRONG_OR_FAILS, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel, OnNode
from mobilediag.ir.nodes import input_shape, is_float, output_shape
from mobilediag.ir.onnx_resize import ResizedAxis, interpolated_rank, resized_axes
from mobilediag.ir.plan import Kernel
from mobilediag.ir.source import Node
from mobilediag.target import BACKENDS

_CUBIC_COEFFICIENT = -0.75
_fault = partial(Fault, rule="ignored-attribute", source=IMPORTER + "ResizeOnnx.cpp", ran_on=ON_ARM)
_EXAMPLE = "g (float[1,2,6,6] x) => (y) <float[4] scales = {{1,1,2,2}}> {{\n        y = Resize {} }}"


RESIZE_DEFAULT_MODE = _fault(
    kind="resize-default-mode",
    message="MNN doesn't take a {op} without a mode for a nearest one.",
    trigger=OnNode(
        ("Resize", "Upsample"),
        lambda node: "mode" not in node.attrs and (node.op_type == "Upsample" or bool(resized_axes(node))),
    ),
    effect="A Resize interpolates linearly, and an Upsample fails to run.",
    remedy="explicit-default",
    example=_EXAMPLE.format('(x, "", scales)'),
    near_miss={"Resize": 'Resize <mode = "nearest">'},
)


def _picked_by_mnn(axis: ResizedAxis, coordinates: str, floor: bool) -> NDArray[np.float32]:
    """It multiplies by a step in single precision, and rounds by adding a little less than a half."""
    if coordinates == "align_corners":
        step = np.float32(axis.length - 1) / np.float32(max(axis.result - 1, 1))
    else:
        step = np.float32(1 / axis.scale)
    offset = np.float32(0.5) * step - np.float32(0.5) if axis.is_centred(coordinates) else 0
    at = (axis.pixels * float(step) + float(offset)).astype(np.float32)
    picked: NDArray[np.float32] = np.floor(at if floor else at + np.float32(0.499)).clip(0, axis.length - 1)
    return picked


def _is_shifted(node: Node) -> Detail:
    axes = resized_axes(node) if node.opset == 10 else []
    if node.attrs.get("mode") != "nearest":
        return "mode" in node.attrs and bool(axes) and sizes_text(node)
    for axis in axes:
        wanted = (np.ceil if axis.scale < 1 else np.floor)(axis.positions("asymmetric"))
        if (wanted != _picked_by_mnn(axis, "half_pixel", floor=False)).any():
            return sizes_text(node)
    return None


RESIZE_OPSET_10 = _fault(
    kind="resize-opset-10",
    message="MNN samples a Resize of opset 10 at the pixels' centres, as later opsets do, which shifts the image.",
    trigger=OnNode("Resize", _is_shifted),
    remedy="resize-by-axis",
    example=_EXAMPLE.format('<mode = "linear"> (x, scales)'),
    near_miss={"linear": "nearest"},
    opset=10,
)


def _picks_a_neighbour(node: Node) -> Detail:
    rounding = node.attrs.get("nearest_mode", "round_prefer_floor")
    if node.opset < 11 or node.attrs.get("mode") != "nearest" or rounding not in ("floor", "round_prefer_floor"):
        return None
    coordinates = node.attrs.get("coordinate_transformation_mode", "half_pixel")
    # With these two attributes PyTorch itself rounds as MNN does.
    for axis in () if (rounding, coordinates) == ("floor", "asymmetric") else resized_axes(node):
        at = axis.positions(coordinates)
        wanted = np.floor(at) if rounding == "floor" else np.ceil(at - 0.5)
        if (wrong := np.flatnonzero(wanted != _picked_by_mnn(axis, coordinates, rounding == "floor"))).size:
            return f"at {wrong[0]:,} of {axis.result:,}, from a length of {axis.length:,}"
    return None


NEAREST_ROUNDING = _fault(
    kind="nearest-rounding",
    rule="cpu-kernel",
    message="Rounding makes MNN's nearest Resize pick the next pixel where a sample lies on the line between two.",
    trigger=OnNode("Resize", _picks_a_neighbour),
    effect="Some rows or columns are copies of their neighbour.",
    severity="warning",
    remedy="resize-by-axis",
    source=BACKEND + "cpu/CPUResize.hpp",
    example="""g (float[1,1,14,14] x) => (y) <int64[4] sizes = {1,1,23,23}> {
        y = Resize <mode = "nearest", nearest_mode = "floor", coordinate_transformation_mode = "align_corners">
        (x, "", "", sizes) }""",
    near_miss={"23,23": "27,27"},
)


def _has_own_coefficient(node: Node) -> Detail:
    given = node.attrs.get("cubic_coeff_a", _CUBIC_COEFFICIENT)
    matters = node.attrs.get("mode") == "cubic" and given != _CUBIC_COEFFICIENT and bool(resized_axes(node))
    return matters and f"{given:g} becomes {_CUBIC_COEFFICIENT}"


CUBIC_COEFFICIENT = _fault(
    kind="cubic-coefficient",
    message="MNN ignores the cubic_coeff_a of Resize.",
    trigger=OnNode("Resize", _has_own_coefficient),
    remedy="resize-by-axis",
    backends=tuple(backend for backend in BACKENDS if backend != "metal"),  # whose kernel has another constant
    source=GEOMETRY + "GeometryImageOp.cpp",
    example=_EXAMPLE.format(
        '<mode = "cubic", cubic_coeff_a = -0.5, coordinate_transformation_mode = "align_corners"> (x, "", scales)'
    ),
    near_miss={'"cubic", cubic_coeff_a = -0.5': '"linear"'},
)


def _has_unusual_axes(node: Node) -> Detail:
    rank, leading = interpolated_rank(node), input_shape(node)[:2] != output_shape(node)[:2]
    if node.op_type == "Upsample":
        return (leading or rank > 4) and sizes_text(node)
    centred_volume = rank == 5 and node.attrs.get("coordinate_transformation_mode") == "pytorch_half_pixel"
    return (rank > 5 or (leading and rank == 3) or centred_volume) and sizes_text(node)


RESIZE_RANK = _fault(
    kind="resize-rank",
    rule="wrong-copy",
    message="MNN's {op} is made for the axes after batch and channels, and gets these wrong.",
    trigger=OnNode(("Resize", "Upsample"), _has_unusual_axes),
    effect=WRONG_OR_FAILS,
    remedy="resize-by-axis",
    source=GEOMETRY + "GeometryImageOp.cpp",
    example='g (float[4,5] x) => (y) <float[2] s = {1,2}> { y = Resize <mode = "nearest"> (x, "", s) }',
    near_miss={"[4,5]": "[1,4,5]", "float[2] s = {1,2}": "float[3] s = {1,1,2}"},
)


def _has_unset_width(resize: Kernel) -> Detail:
    """Half of that scale is the offset along a width of 1. Only a huge one or NaN spoils the weights."""
    by_scales = any(map(is_float, resize.op.inputs[1:2]))
    interpolates = resize.params.get("resizeType") not in (NEAREST_DOWN, NEAREST_ROUNDED)
    # Under PyTorch's own mode a length of 1 has no offset.
    return (
        len(resize.inputs[0].shape or ()) == 3
        and by_scales
        and interpolates
        and resize.params.get("ctm") == "HalfPixels"
    )


UNSET_WIDTH_SCALE = _fault(
    kind="unset-width-scale",
    rule="wrong-copy",
    message="MNN never sets the scale of the fourth axis that it adds to this 1-D {op}, and interpolates with it.",
    trigger=OnKernel("Interp", _has_unset_width),
    effect="The values depend on what lay on the stack. Of the runs, only some on a software OpenCL device went wrong.",
    severity="warning",
    remedy="resize-by-axis",
    backends=tuple(BACKENDS),
    source=GEOMETRY + "GeometryImageOp.cpp",
    ran_on=("opencl-buffer",),
    example='g (float[2,10,30] x) => (y) <float[3] s = {1,1,2}> { y = Resize <mode = "linear"> (x, "", s) }',
    near_miss={"float[3] s = {1,1,2}": "int64[3] s = {2,10,60}", '"", s': '"", "", s'},
)
