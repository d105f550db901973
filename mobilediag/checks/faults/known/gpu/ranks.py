"""Operands that lack leading axes of length 1, and so lie in their image differently from the result."""

from mobilediag.backends.images import image_axes
from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import GEOMETRY, Fault
from mobilediag.checks.faults.triggers import OnKernel
from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import Kernel


def _channels_and_width(tensor: Tensor) -> tuple[int, int]:
    """Two tensors of one size fill their images alike if they agree in these."""
    axes = image_axes(tensor)
    return axes.channels, axes.width


def unlike_image(kernel: Kernel) -> str:
    """The shapes of such an operand and of the result. Empty if there is none."""
    result = kernel.outputs[0]
    for operand in kernel.inputs:
        lacks_axes = operand.size == result.size > 1 and len(operand.shape or ()) != len(result.shape or ())
        if lacks_axes and _channels_and_width(operand) != _channels_and_width(result):
            return f"{shape_text(operand.shape)} against {shape_text(result.shape)}"
    return ""


def has_single_value(kernel: Kernel) -> bool:
    """MNN then hands both operands to the kernel as they are."""
    return any(operand.size == 1 for operand in kernel.inputs)


RAISED_RANK = Fault(
    kind="raised-rank",
    rule="gpu-kernel",
    message="{backend} reads the wrong elements of an operand that has fewer axes than the single value beside it.",
    trigger=OnKernel("BinaryOp", lambda kernel: has_single_value(kernel) and unlike_image(kernel)),
    remedy="full-rank",
    backends=("opencl-image", "vulkan"),
    source=GEOMETRY + "GeometryBinary.cpp",
    ran_on=("opencl-image", "vulkan"),
    example="g (float[1,1,1] position, float[8] Rates) => (y) { y = Mul (position, Rates) }",
    near_miss={"[8] R": "[1,1,8] R"},
)
