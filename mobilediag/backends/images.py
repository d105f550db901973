"""Tensors held as 2-D images, whose sides the device limits."""

from math import prod

from mobilediag.backends.packing import PACK
from mobilediag.backends.traits import BackendTraits
from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import Command, Kernel

USUAL_IMAGE_LIMIT = 16384


def image_size(tensor: Tensor) -> tuple[int, int]:
    """Width and height in pixels of four channels each."""
    shape = tensor.shape or ()
    if len(shape) == 1:
        shape = (1, *shape)
    first, second, third, *rest = (*shape, 1, 1, 1)
    if tensor.layout == "NHWC" and len(shape) > 2:
        height, width, channels = second, third, prod(rest)
    else:
        channels, height, width = second, third, prod(rest)
    return width * -(-channels // PACK), first * height


def oversized(command: Command, traits: BackendTraits, limit: int) -> Tensor | None:
    """A tensor of the command that is too large for an image."""
    if traits.images == "none":
        return None
    for tensor in (*command.inputs, *command.outputs):
        if traits.images == "every-tensor" or tensor.layout == "NC4HW4":
            if max(image_size(tensor)) > limit:
                return tensor
        elif isinstance(command, Kernel) and command.type == "MatMul" and max(tensor.shape or (0,)) > limit:
            return tensor
    return None
