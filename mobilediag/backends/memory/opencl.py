"""Memory on OpenCL, in buffers and in images."""

from functools import cached_property
from math import prod

from mobilediag.backends.images import image_axes, tensor_image
from mobilediag.backends.memory.device import (
    FLOAT,
    LOOP_STAGING,
    STAGING,
    WINOGRAD,
    WORKING,
    Device,
    Layer,
    Scratch,
    Weights,
)
from mobilediag.backends.memory.pools import Images, Pool, Request, WholeBuffers, round_up
from mobilediag.backends.packing import PACK, is_packed, packs
from mobilediag.backends.winograd import is_large_pointwise, is_pointwise
from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import Command, Kernel, Loop, Raster

# Tiled products round a side up to the multiple beside the first bound that it exceeds, and otherwise to 16.
_WINOGRAD_CHANNELS = ((1024, 128), (256, 64), (64, 32))
_POINTWISE_CHANNELS = ((1024, 128), (512, 64), (96, 32))
_WINOGRAD_TILES = ((512, 128), (256, 64), (64, 32))
_POINTWISE_ROWS = ((1024, 128), (512, 64), (96, 32))
_ATTENTION_PARTS = ((256 << 20, 8), (128 << 20, 4), (32 << 20, 2))


def _multiple(size: int, bounds: tuple[tuple[int, int], ...], otherwise: int = 16) -> int:
    return next((multiple for bound, multiple in bounds if size > bound), otherwise)


def _tiled(size: int, bounds: tuple[tuple[int, int], ...]) -> int:
    return round_up(size, _multiple(size, bounds))


class _OpenCl(Device):
    @cached_property
    def pool(self) -> Pool:
        return WholeBuffers()

    def _staged(self, command: Command) -> Scratch | None:
        """Operands that pass through plain buffers, which depends on the release."""
        methods, operands = self.traits.extra_launches, [*command.inputs, *command.outputs]
        if isinstance(command, Raster):
            if self.traits.staging == "none" or is_packed(command, self.traits.packing):
                return None
            staged = operands if self.traits.staging == "everything" else command.outputs
            return Scratch(STAGING, [Request(self.values(each) * self.element(command.output)) for each in staged])
        if not isinstance(command, Loop):
            return None
        plain = [Request(self.values(each) * self.element(each)) for each in operands]
        if "staged-loops" in methods:
            return Scratch(LOOP_STAGING, plain, kept=True)
        indexed = command.kind in ("copy", "matmul", "scatter") and "staged-indexed-loops" in methods
        return Scratch(STAGING, plain) if indexed else None


class OpenClBuffers(_OpenCl):
    def tensor(self, tensor: Tensor) -> Request:
        if tensor.layout != "NC4HW4" or len(tensor.shape or ()) < 2:
            return super().tensor(tensor)
        *_, height, width = image_axes(tensor)  # kernels read a few rows past the end
        margin = (round_up(height + 3, 4) - height) * width + round_up(width + 3, 4) - width
        return Request((self.values(tensor) + margin * PACK) * self.element(tensor))

    def layer_weights(self, command: Command, layer: Layer) -> Weights:
        outputs, uploaded = PACK, True
        if layer.tile:
            outputs = _multiple(layer.outputs, _WINOGRAD_CHANNELS)
        elif isinstance(command, Kernel) and is_pointwise(command):
            outputs = _multiple(layer.outputs, _POINTWISE_CHANNELS) if layer.inputs > 32 and layer.outputs > 64 else 8
            uploaded = False  # it is written in place
        return Weights(self.padded(layer, outputs) * self.float, (layer.values * FLOAT,) if uploaded else ())

    def scratch(self, command: Command) -> Scratch | None:
        if isinstance(command, Loop) and command.kind == "scatter" and command.operation:
            return Scratch(WORKING, self.floats(command.iterations * prod(command.size)))
        if not isinstance(command, Kernel):
            return self._staged(command)
        if layer := self.layer(command):
            inputs = round_up(layer.inputs, PACK)
            if layer.tile:
                rows = layer.tile_area * _tiled(prod(layer.tile_grid), _WINOGRAD_TILES)
                return Scratch(WINOGRAD, self.floats(rows * inputs, rows * _tiled(layer.outputs, _WINOGRAD_CHANNELS)))
            if is_large_pointwise(command, self.traits):
                rows = _tiled(layer.pixels, _POINTWISE_ROWS)
                return Scratch(STAGING, self.floats(rows * inputs, rows * _tiled(layer.outputs, _POINTWISE_CHANNELS)))
        elif command.type == "Softmax" and command.inputs[0].layout == "NC4HW4":
            return Scratch(STAGING, self.floats(command.inputs[0].size))
        elif scores := self.attention_scores(command):
            return Scratch(WORKING, self.floats(scores // _multiple(scores + 1, _ATTENTION_PARTS, 1)) * 2)
        return None


class OpenClImages(_OpenCl):
    @cached_property
    def _images(self) -> Pool:
        return Images()

    @property
    def pools(self) -> list[Pool]:
        return [self._images, self.pool]

    def pool_for(self, request: Request) -> Pool:
        return self._images if request.image else self.pool

    def _image(self, width: int, height: int, dtype: str = "float32", element: int = 0) -> Request:
        return Request(width * height * PACK * (element or self.float), (width, height, dtype))

    def tensor(self, tensor: Tensor) -> Request:
        image = tensor_image(tensor)
        return self._image(image.width, image.height, tensor.dtype, self.element(tensor))

    def layer_weights(self, command: Command, layer: Layer) -> Weights:
        return Weights(self.padded(layer) * self.float, (self.padded(layer) * FLOAT,))

    def scratch(self, command: Command) -> Scratch | None:
        layer = self.layer(command)
        if not (layer and layer.tile):
            return self._staged(command)
        (rows, columns), area = layer.tile_grid, layer.tile_area
        source = self._image(packs(layer.inputs) * columns, area * rows)
        return Scratch(WINOGRAD, [source, self._image(area * columns, packs(layer.outputs) * rows)])
