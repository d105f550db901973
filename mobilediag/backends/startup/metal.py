"""The shaders that Metal compiles from source, and the convolutions that it tunes."""

from functools import lru_cache
from itertools import product
from math import prod

from mobilediag.backends.packing import PACK
from mobilediag.backends.startup.steps import (
    BINARY,
    UNARY,
    Device,
    Grid,
    Layer,
    Steps,
    Tuning,
    blocks,
    operation,
    powers,
    program,
    types,
)
from mobilediag.backends.weights import kept_bits
from mobilediag.backends.winograd import winograd_tile
from mobilediag.ir.plan import Command, Kernel, Loop, Raster

_BUILT_IN = (program("built-in", "half"), program("built-in", "float"))  # whatever the model uses
_BY_VARIANT = UNARY - {"ReLU", "ReLU6"} | {
    "Cast", "Select", "Reduction", "ArgMax", "ArgMin", "GridSample", "TopKV2", "LayerNorm", "Scale",
}  # fmt: skip
_DISPATCHES = 10  # of each group size
_LONGEST_SIDE = 16  # of a group
_POINTWISE = ((8, 1), (4, 1), (16, 1), (2, 2), (4, 2))  # the pixels and packs that one thread computes


def steps(command: Command, device: Device) -> Steps:
    yield from _BUILT_IN
    if isinstance(command, Raster):
        output = command.output
        yield from (program("Raster", output.dtype, each.layout, output.layout) for each in command.inputs)
    elif isinstance(command, Loop):
        yield program("Loop", command.kind, command.operation, types(command.inputs[0], command.outputs[0]))
    elif command.type in BINARY:
        key = "BinaryOp", operation(command), types(command.inputs[0], command.outputs[0])
        yield from (program(*key, width) for width in (1, PACK))
    elif command.type in _BY_VARIANT:
        yield program(command.type, operation(command), types(command.inputs[0], command.outputs[0]))
    elif command.type in ("Convolution", "ConvolutionDepthwise"):
        yield from _convolution(command, device)


@lru_cache(64)
def _group_sizes(sides: Grid, group_limit: int) -> int:
    """Powers of 4 below each side of the grid. The default size is tried in place of 1 x 1 x 1."""
    if not all(sides):  # a side of one thread leaves the search empty
        return 1
    return sum(prod(sizes) <= group_limit for sizes in product(*(powers(4, side) for side in sides)))


def _convolution(kernel: Kernel, device: Device) -> Steps:
    layer = Layer.of(kernel)
    packs, grids = blocks(layer.outputs), []
    if bits := kept_bits(kernel, device.traits):
        yield program("quantised", bits, layer.activation)
    elif kernel.type == "ConvolutionDepthwise":
        grids = [(layer.width, layer.height, packs * layer.batch)]
    elif layer.is_pointwise:
        if device.facts.simd_products and (product_kind := _simd_product(layer)):
            yield program(product_kind)
            return
        variants = _POINTWISE[:3] if packs % 2 else _POINTWISE
        grids = [(blocks(layer.height * layer.width, n), blocks(packs, m), layer.batch) for n, m in variants]
    elif not winograd_tile(kernel, device.traits, device.half, device.image_limit):
        grids = [(blocks(layer.width, n), layer.height, blocks(packs, m) * layer.batch) for n, m in _direct(layer)]
    for index, grid in enumerate(grids):
        sizes = _group_sizes(tuple(min(side - 1, _LONGEST_SIDE) for side in grid), device.group_limit)
        yield Tuning((kernel.type, index, layer.signature, layer.pads, grid), _DISPATCHES * sizes)


def _simd_product(layer: Layer) -> str:
    inputs, outputs = blocks(layer.inputs), blocks(layer.outputs)
    if inputs % 2:
        return ""
    if layer.pixels >= 16 and min(inputs, outputs) >= 4 and layer.pixels * inputs * outputs >= 64**3:
        return "matrix product"
    return "vector product" if inputs >= 32 and layer.pixels * outputs < 4 * inputs else ""


def _direct(layer: Layer) -> list[tuple[int, int]]:
    """The columns and packs that one thread computes, for each kernel that is tried."""
    variants = [(1, 1), (1, 4), (1, 2)]
    if layer.is_dense and not any(layer.pads):
        return [*variants, (2, 1), (4, 1)] if layer.kernel[1] == 3 else [*variants, (2, 1)]
    return [*variants, (2, 4)] if layer.is_dense and layer.kernel == (3, 3) else variants
