"""Kernels of image mode that mistake which of an image's four axes a tensor's axis is."""

from functools import partial
from math import prod

import numpy as np

from mobilediag.analysis import Analysis
from mobilediag.backends.images import ImageAxes, image_axes
from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.known.context import in_plan
from mobilediag.checks.faults.record import BACKEND, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel
from mobilediag.ir.plan import Kernel
from mobilediag.ir.source import Node

_HOST = BACKEND + "opencl/execution/image/"
_fault = partial(Fault, rule="gpu-kernel", backends=("opencl-image",), ran_on=("opencl-image",))
_MAX_READ = 1 << 16  # elements


def _split(lengths: tuple[int, ...], axis: int) -> tuple[int, int, int]:
    return prod(lengths[:axis]), prod(lengths[axis : axis + 1]), prod(lengths[axis + 1 :])


def _image_axis(kernel: Kernel, axis: int) -> str | None:
    """The axis of the image along which the kernel works, if that is the tensor's `axis` and nothing else."""
    source = kernel.inputs[0]
    shape, axes = source.shape or (1,), image_axes(source)
    wanted = _split(shape, axis % len(shape))
    # MNN compares the lengths as if the channels came second, whatever the layout.
    found = next((ImageAxes._fields[place] for place in (3, 2, 1, 0) if _split(axes, place) == wanted), None)
    if found and source.layout == "NHWC" and len(shape) > 2:
        order = ("batch", "height", "width", "channels")
        return found if _split(tuple(getattr(axes, name) for name in order), order.index(found)) == wanted else None
    return found


def _reduced_axis(reduction: Kernel) -> str | None:
    return _image_axis(reduction, (reduction.params.get("dim") or [0])[0])


def _shapes_text(kernel: Kernel) -> str:
    return f"{shape_text(kernel.inputs[0].shape)} to {shape_text(kernel.outputs[0].shape)}"


def _moves_axes(reduction: Kernel) -> Detail:
    if (name := _reduced_axis(reduction)) is None:
        return None
    written = image_axes(reduction.inputs[0])._replace(**{name: 1})
    return written != image_axes(reduction.outputs[0]) and _shapes_text(reduction)


IMAGE_DROPPED_AXIS = _fault(
    kind="image-dropped-axis",
    message="In image mode, OpenCL writes the result of this reduction as if it kept the reduced axis.",
    trigger=OnKernel("Reduction", _moves_axes),
    remedy=("fewer-axes", "reduce-with-sum", "chain-operands", "plain-loss"),
    since="3.4.0",
    source=_HOST + "ReductionExecution.cpp",
    example="""g (float[1,6,7] x) => (y) <int64[1] axes = {1}> {
        y = ReduceMean <axes = [1], keepdims = 0> (x) }""",
    near_miss={
        "y = ReduceMean <axes = [1], keepdims = 0> (x)": "m = ReduceMean <axes = [1]> (x) y = Squeeze (m, axes)"
    },
)

IMAGE_REDUCED_AXIS = _fault(
    kind="image-reduced-axis",
    message="In image mode, OpenCL has no kernel that reduces this axis, which shares a side of the image with others.",
    trigger=OnKernel("Reduction", lambda reduction: not _reduced_axis(reduction) and _shapes_text(reduction)),
    remedy=("fewer-axes", "reduce-with-sum", "chain-operands"),
    since="3.4.0",
    source=_HOST + "ReductionExecution.cpp",
    example="g (float[2,3,2,4,5] x) => (y) { y = ReduceMean <axes = [-2]> (x) }",
    near_miss={"[2,3,2,4,5]": "[12,4,5]"},
)


def _softmax_has_no_axis(softmax: Kernel) -> Detail:
    return not _image_axis(softmax, softmax.params.get("axis", 0)) and shape_text(softmax.inputs[0].shape)


IMAGE_SOFTMAX_AXIS = _fault(
    kind="image-softmax-axis",
    message="In image mode, OpenCL has no Softmax over an axis that shares a side of the image with others.",
    trigger=OnKernel("Softmax", _softmax_has_no_axis),
    remedy="flat-softmax",
    source=_HOST + "SoftmaxExecution.cpp",
    example="g (float[2,3,2,4,5] x) => (y) { y = Softmax <axis = -2> (x) }",
    near_miss={"[2,3,2,4,5]": "[12,4,5]"},
)


def _normalised_sides(norm: Kernel) -> int | None:
    """How many of the image's axes are normalised: the width, the height too, or the channels as well."""
    shape, axes = norm.inputs[0].shape or (), image_axes(norm.inputs[0])
    length = prod(shape[max(len(shape) - len(norm.params.get("axis") or ()), 0) :])
    return next((count for count in (1, 2, 3) if prod(axes[-count:]) == length), None)


IMAGE_NORM_AXES = _fault(
    kind="image-norm-axes",
    message="In image mode, OpenCL has no LayerNorm over these axes.",
    trigger=OnKernel("LayerNorm", lambda norm: not _normalised_sides(norm) and shape_text(norm.inputs[0].shape)),
    remedy=("fewer-axes", "scaled-norm", "unfuse-norm"),
    source=_HOST + "LayerNormExecution.cpp",
    example="g (float[2,3,2,4,8] x, float[8] S, float[8] B) => (y) { y = LayerNormalization (x, S, B) }",
    near_miss={"[2,3,2,4,8]": "[1,48,8]"},
)


def _is_untrained(node: Node | None) -> bool:
    """Whether the scale and the bias each hold one value throughout, so that their order doesn't matter."""
    if node is None or node.op_type != "LayerNormalization":
        return False
    stored = [value for value in node.inputs[1:] if value and value.constant]
    contents = (value.data if prod(value.shape or ()) <= _MAX_READ else None for value in stored)
    return all(data is not None and np.unique(data).size == 1 for data in contents)


def _scales_channels(norm: Kernel, analysis: Analysis) -> Detail:
    if not norm.params.get("affine"):
        return None
    return (
        _normalised_sides(norm) == 3
        and not _is_untrained(analysis.node_of(norm.op))
        and shape_text(norm.inputs[0].shape)
    )


IMAGE_NORM_SCALE = _fault(
    kind="image-norm-scale",
    message="In image mode, OpenCL gives four channels the same scale and bias in a LayerNorm that covers axis 1.",
    trigger=in_plan("LayerNorm", _scales_channels),
    remedy=("fewer-axes", "scaled-norm", "unfuse-norm"),
    source=BACKEND + "opencl/execution/cl/layernorm.cl",
    commit="ed199376a",
    example="g (float[3,16] x, float[16] S, float[16] B) => (y) { y = LayerNormalization (x, S, B) }",
    near_miss={"[3,16]": "[1,3,16]"},
)


def _selects_from_other_rank(select: Kernel) -> Detail:
    result = select.outputs[0]
    others = (each for each in select.inputs if each.size == result.size and image_axes(each) != image_axes(result))
    return next((f"{shape_text(each.shape)} beside {shape_text(result.shape)}" for each in others), None)


IMAGE_WHERE_RANK = _fault(
    kind="image-where-rank",
    message="In image mode, OpenCL reads an operand of Where that lacks leading axes of 1 from the wrong pixels.",
    trigger=OnKernel("Select", _selects_from_other_rank),
    remedy="full-rank",
    source=_HOST + "SelectExecution.cpp",
    example="g (bool[3,8] c, float[1,3,8] a, float[1,3,8] b) => (y) { y = Where (c, a, b) }",
    near_miss={"bool[3,8]": "bool[1,3,8]"},
)


def _pools_one_pixel(pool: Kernel) -> Detail:
    axes = image_axes(pool.inputs[0])
    return bool(pool.params.get("isGlobal")) and axes.height == axes.width == 1 and shape_text(pool.op.inputs[0].shape)


ONE_PIXEL_POOL = _fault(
    kind="one-pixel-pool",
    message="In image mode, OpenCL leaves out the kernel of a global pool when the plane is a single pixel.",
    trigger=OnKernel("Pooling", _pools_one_pixel),
    effect="Creating the session crashes.",
    remedy="fewer-axes",
    since="3.2.0",
    source=BACKEND + "opencl/execution/cl/pooling.cl",
    example="g (float[1,8,1,1] x) => (y) { y = GlobalAveragePool (x) }",
    near_miss={"GlobalAveragePool": "ReduceMean <axes = [2,3]>"},
)
