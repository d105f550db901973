"""Tensors held as 2-D images, whose sides the device limits."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from mobilediag.backends.packing import PACK, extent, packs
from mobilediag.backends.traits import BackendTraits
from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import Command, Kernel
from mobilediag.ir.sizes import Shape

USUAL_IMAGE_LIMIT = 16384


class Image(NamedTuple):
    contents: str  # "tensor" or "weights"
    shape: Shape
    width: int  # in pixels of four values each
    height: int


class ImageAxes(NamedTuple):
    """The four lengths by which a tensor of any rank is laid out in an image."""

    batch: int
    channels: int
    height: int
    width: int


def image_axes(tensor: Tensor) -> ImageAxes:
    shape = tensor.shape or ()
    first, second, third, *rest = (1, *shape, 1) if len(shape) == 1 else (*shape, 1, 1, 1)
    if tensor.layout == "NHWC" and len(shape) > 2:
        return ImageAxes(first, prod(rest), second, third)
    return ImageAxes(first, second, third, prod(rest))


def tensor_image(tensor: Tensor) -> Image:
    batch, channels, height, width = image_axes(tensor)
    return Image("tensor", tensor.shape or (), width * packs(channels), batch * height)


def _images(command: Command, traits: BackendTraits) -> Iterator[Image]:
    tensors = (*command.inputs, *command.outputs)
    yield from (tensor_image(each) for each in tensors if traits.images == "every-tensor" or each.layout == "NC4HW4")
    if not isinstance(command, Kernel):
        return
    if command.type == "Convolution":
        window = command.convolution.kernel
        inputs, outputs = extent(command.inputs[0]).channel, extent(command.outputs[0]).channel
        width, height, weights = packs(inputs) * PACK, packs(outputs), (outputs, inputs, *window)
        if traits.images == "every-tensor":
            yield Image("weights", weights, width, height * prod(window))
        elif window != (3, 3):  # which Winograd's method takes in another form
            yield Image("weights", weights, width * prod(window), height)
    elif traits.images == "packed-tensors" and command.type == "MatMul":  # one pixel for each element
        yield from (Image("tensor", each.shape, each.shape[-1], each.shape[0]) for each in tensors if each.shape)


def oversized(command: Command, traits: BackendTraits, limit: int) -> Image | None:
    """An image that the command needs and the device can't make."""
    if traits.images == "none":
        return None
    return next((image for image in _images(command, traits) if max(image.width, image.height) > limit), None)
