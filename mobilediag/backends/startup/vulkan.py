"""The pipelines that Vulkan builds from its ready SPIR-V, and the kernels that the image build tunes."""

from collections.abc import Hashable
from functools import cache
from itertools import product
from math import prod

from mobilediag.backends.startup.steps import (
    Device,
    Grid,
    Layer,
    Program,
    Steps,
    Tuning,
    blocks,
    operation,
    powers,
    program,
)
from mobilediag.backends.winograd import winograd_tile
from mobilediag.ir.plan import Command, Kernel, Loop, Raster

_SUBGROUP = 64  # Adreno's. Mali's 16 halves the trials
_FEWEST_THREADS, _MOST_THREADS, _LONGEST_SIDE = 32, 4 * _SUBGROUP, 128
_RASTER_SHADERS = ("to buffer", "blit", "to image")
_POINTWISE = ((1, 1), (4, 1), (4, 2))  # the columns and packs that one thread computes


def steps(command: Command, device: Device) -> Steps:
    if isinstance(command, Raster):
        yield from (program(shader) for shader in (_RASTER_SHADERS if device.traits.staging != "none" else ["blit"]))
    elif isinstance(command, Loop):
        yield program("Loop", command.kind, command.operation)
    elif command.type in ("Convolution", "ConvolutionDepthwise") and device.traits.images != "none":
        yield from _convolution(command, device)
    elif command.type == "MatMul" and device.traits.images != "none":
        rows, columns = (1, 1, *(command.outputs[0].shape or ()))[-2:]
        yield from (program("MatMul", stage) for stage in ("input", "output"))
        yield from _tuned("product", (blocks(rows), blocks(columns)), device)
    else:
        yield program(command.type, operation(command), command.outputs[0].dtype)


def _convolution(kernel: Kernel, device: Device) -> Steps:
    layer = Layer.of(kernel)
    packs = blocks(layer.outputs)
    if kernel.type == "ConvolutionDepthwise":
        yield from _tuned((kernel.type, layer.activation), (layer.width, layer.height, packs * layer.batch), device)
    elif layer.is_pointwise:
        for n, m in _POINTWISE if device.facts.tunes else _POINTWISE[:1]:
            grid = blocks(layer.width, n) * layer.height * layer.batch, blocks(packs, m)
            yield from _tuned(("pointwise", n, m, layer.activation), grid, device)
    else:
        tile = winograd_tile(kernel, device.traits, device.half, device.image_limit)
        yield from (program("input", bool(tile)), program("output", bool(tile), layer.activation))
        yield from _tuned("product", (blocks(layer.pixels, 4 * max(tile, 1) ** 2), packs), device)


@cache
def _group_sizes(*longest: int) -> list[tuple[int, ...]]:
    choices = product(*(powers(2, side) for side in longest))
    return [size for size in choices if _FEWEST_THREADS <= prod(size) <= _MOST_THREADS]


def _tuned(shader: Hashable, grid: Grid, device: Device) -> Steps:
    yield program(shader)
    if device.facts.tunes:
        sizes = _group_sizes(*(min(2 * side, _LONGEST_SIDE) for side in grid[:2]))
        yield from (Program((shader, grid, size), only_to_tune=True) for size in sizes)  # each is a new pipeline
        yield Tuning((shader, grid), len(sizes))
