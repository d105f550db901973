"""Memory on Vulkan, in its image build and its buffer build."""

from functools import cached_property
from itertools import count
from math import prod

from mobilediag.backends.images import tensor_image
from mobilediag.backends.memory.device import (
    FLOAT,
    STAGING,
    WINOGRAD,
    WORKING,
    Device,
    Layer,
    Scratch,
    Weights,
    only_repacks,
)
from mobilediag.backends.memory.pools import Pool, Request, Splitting, round_up
from mobilediag.backends.packing import PACK, extent, is_packed, packs
from mobilediag.backends.winograd import is_pointwise
from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import Command, Kernel, Raster

_ALIGNMENT = 64


class _Vulkan(Device):
    @cached_property
    def pool(self) -> Pool:
        return Splitting(_ALIGNMENT, self.weight_pool)

    @cached_property
    def weight_pool(self) -> Splitting | None:
        return Splitting(_ALIGNMENT)

    def layer_weights(self, command: Command, layer: Layer) -> Weights:
        return Weights(self.padded(layer) * self.float, (self.padded(layer) * FLOAT,))


class VulkanBuffers(_Vulkan):
    def element(self, tensor: Tensor) -> int:
        return self.float if tensor.dtype == "float32" else 4

    def scratch(self, command: Command) -> Scratch | None:
        if scores := self.attention_scores(command):
            return Scratch(WORKING, self.floats(scores, scores))
        if isinstance(command, Raster):
            if only_repacks(command) or is_packed(command, self.traits.packing):
                return None
        elif command.type != "Softmax":
            return None
        packed = [each for each in (*command.inputs, *command.outputs) if each.layout == "NC4HW4"]
        return Scratch(STAGING, [Request(each.size * self.element(each)) for each in packed])


class VulkanImages(_Vulkan):
    def _image(self, width: int, height: int, element: int = 0) -> Request:
        # A driver lays an image out in blocks. Four pixels a side is the least that any takes.
        return Request(round_up(width, 4) * round_up(height, 4) * PACK * (element or self.float))

    def _matrix(self, rows: int, columns: int, depth: int = 1) -> Request:
        return self._image(round_up(columns, PACK), packs(rows) * depth)

    def tensor(self, tensor: Tensor) -> Request:
        image = tensor_image(tensor)
        return self._image(image.width, image.height, self.element(tensor))

    def scratch(self, command: Command) -> Scratch | None:
        if isinstance(command, Raster) and is_packed(command, self.traits.packing):
            return None
        if isinstance(command, Kernel):
            if layer := self.layer(command):
                return self._convolution(command, layer)
            if command.type == "MatMul" and len(command.inputs) > 1:
                *_, rows, columns = (1, 1, *(command.outputs[0].shape or ()))
                depth = command.inputs[0].size // max(rows, 1)
                sides = ((columns, depth), (rows, depth), (rows, columns))
                return Scratch(STAGING, [self._matrix(*each) for each in sides])
            if f"staged-{command.type}" not in self.traits.extra_launches:
                return None
        # These buffers hold floats at every precision.
        return Scratch(STAGING, [Request(each.size * FLOAT) for each in (*command.inputs, *command.outputs)])

    def _convolution(self, kernel: Kernel, layer: Layer) -> Scratch | None:
        inputs, most = round_up(layer.inputs, PACK), self.image_limit * PACK
        if layer.tile:
            slices = (prod(-(-side // cuts) for side in layer.tile_grid) for cuts in count(1))
            tiles = next(each for each in slices if each <= max(most // layer.tile_area, 1))
            return Scratch(WINOGRAD, [self._matrix(tiles, each, layer.tile_area) for each in (layer.outputs, inputs)])
        if kernel.type == "Deconvolution" and "staged-Deconvolution" in self.traits.extra_launches:
            rows, unfolded = layer.batch * extent(kernel.inputs[0]).pixel, round_up(layer.outputs, PACK) * layer.window
            return Scratch(WORKING, [self._matrix(rows, unfolded), self._matrix(rows, inputs)])
        if kernel.type != "Convolution" or (is_pointwise(kernel) and "unfolded-windows" in self.traits.extra_launches):
            return None
        rows = min(layer.pixels, most)
        return Scratch(WORKING, [self._matrix(rows, layer.outputs), self._matrix(rows, inputs * layer.window)])
