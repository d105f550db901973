"""Memory on Metal, as read from MNN's source. Nothing here has been compared with a run."""

from functools import cached_property
from math import prod

from mobilediag.backends.images import image_axes
from mobilediag.backends.memory.device import STAGING, WINOGRAD, WORKING, Device, Scratch, Weights
from mobilediag.backends.memory.pools import Pool, Request, Splitting, round_up
from mobilediag.backends.packing import PACK, is_packed
from mobilediag.backends.winograd import metal_winograd_parts
from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import Command, Kernel, Raster

_ALIGNMENT = 1024
_REGION = 48  # bytes in a Raster's table


class Metal(Device):
    evidence = "source"

    @cached_property
    def pool(self) -> Pool:
        return Splitting(_ALIGNMENT)

    def tensor(self, tensor: Tensor) -> Request:
        if tensor.layout != "NC4HW4" or len(tensor.shape or ()) < 2:
            return super().tensor(tensor)
        *_, height, width = image_axes(tensor)
        margin = -height % 4 * width + round_up(width + 3, 4) - width
        return Request((self.values(tensor) + margin * PACK) * self.element(tensor))

    def weights(self, command: Command) -> Weights:
        return Weights(command.regions * _REGION) if isinstance(command, Raster) else super().weights(command)

    def scratch(self, command: Command) -> Scratch | None:
        if isinstance(command, Raster):
            if self.traits.staging == "none" or is_packed(command, self.traits.packing):
                return None
            packed = [each for each in (*command.inputs, command.output) if each.layout == "NC4HW4"]
            return Scratch(STAGING, [Request(each.size * self.element(each)) for each in packed])
        if scores := self.attention_scores(command):
            return Scratch(WORKING, self.floats(scores, scores))
        layer = self.layer(command)
        if not (layer and layer.tile and isinstance(command, Kernel)):
            return None
        rows, columns = layer.tile_grid
        part = -(-rows // metal_winograd_parts(command, self.traits, self.half)) * columns
        channels = [round_up(each, PACK) for each in (layer.inputs, layer.outputs)]
        requests = self.floats(*(layer.tile_area * round_up(part, PACK) * each for each in channels))
        return Scratch(WINOGRAD, requests, unsplit=layer.tile_area * prod(layer.tile_grid) * max(channels) * self.float)
