"""Convolutions and matrix products on OpenCL in buffer mode, which compiles and tunes several kernels for each."""

from math import prod

from mobilediag.backends.packing import PACK
from mobilediag.backends.startup.opencl import local_size, tuned
from mobilediag.backends.startup.steps import Device, Layer, Program, Steps, Tile, Tuning, blocks, program, types
from mobilediag.backends.weights import kept_bits
from mobilediag.backends.winograd import is_large_pointwise, winograd_tile
from mobilediag.ir.plan import Kernel

# The output channels, rows and columns that one thread computes, for each kernel that is tried.
_DIRECT = ((4, 1, 1), (4, 1, 2), (4, 4, 1), (4, 1, 4), (8, 2, 1), (8, 4, 1), (8, 1, 4))
_QUANTISED_DIRECT = ((4, 1, 1), (4, 1, 2), (4, 1, 4), (8, 1, 4))
_POINTWISE, _WIDE_POINTWISE = ((4, 1, 4), (4, 1, 2), (4, 1, 1)), ((8, 1, 4), (8, 1, 2))
_DEPTHWISE, _DENSE_DEPTHWISE = ((4, 1, 1), (4, 1, 4), (4, 1, 2)), ((4, 1, 4), (8, 1, 4), (8, 1, 2))
_PADDED_3X3_DEPTHWISE = ((4, 1, 2), (4, 2, 2))
_GIGA = 1 << 30  # multiplications
_WINOGRAD_PRODUCTS = 16


def convolution_steps(kernel: Kernel, device: Device) -> Steps:
    layer, bits = Layer.of(kernel), kept_bits(kernel, device.traits)
    if bits:
        yield program("buffer_convert_quant", bits, layer.is_pointwise)
        yield from _quantised_pointwise(layer, bits, device) if layer.is_pointwise else _direct(layer, bits, device)
    elif winograd_tile(kernel, device.traits, device.half, device.image_limit):
        yield from _winograd(layer, device)
    elif is_large_pointwise(kernel, device.traits):
        yield from _large_pointwise(layer, device)
    elif layer.is_pointwise and len(kernel.inputs) == 1:
        yield from _pointwise(layer, device)
    elif len(kernel.inputs) > 1:  # a Raster packs the weights at run time
        yield program("raster_buf", types(kernel.inputs[1], kernel.inputs[1]), "NCHW", "NCHW")
        yield tuned("raster", (prod(layer.kernel), layer.inputs, blocks(layer.outputs)), device)
        yield from _direct(layer, 0, device)
    else:
        yield program("buffer_convert_buf")
        yield from _direct(layer, 0, device)


def _direct(layer: Layer, bits: int, device: Device) -> Steps:
    work = layer.pixels * layer.inputs * layer.outputs * prod(layer.kernel) / _GIGA
    parts = next((n for n in (8, 4, 2) if work >= 2 * n and blocks(layer.outputs) >= 8 * n), 1)
    for channels, height, width in _QUANTISED_DIRECT if bits else _DIRECT:
        ragged = bool(layer.outputs % channels), bool(layer.height % height or layer.width % width)
        yield program("conv_2d_buf", bits and (bits, bool(layer.inputs % PACK)), layer.activation, *ragged)
        grid = layer._replace(outputs=blocks(layer.outputs, parts)).grid(channels, height, width)
        yield tuned(("direct", channels, height, width, layer.signature), grid, device)


def _pointwise(layer: Layer, device: Device) -> Steps:
    if layer.inputs >= 128 and layer.pixels * layer.outputs <= 64:
        yield program("conv_2d_buf", 0, layer.activation, "threads", local_size(blocks(layer.inputs), 256))
        return
    wide = min(layer.outputs, layer.pixels) >= 16 and layer.pixels * layer.outputs >= 1 << 16
    for channels, height, width in _WIDE_POINTWISE if wide else _POINTWISE:
        yield program("conv_2d_buf", 0, layer.activation, layer.leaves_a_pack(channels), bool(layer.width % width))
        yield tuned(("pointwise", channels, width, layer.signature), layer.grid(channels, height, width), device)


def _quantised_pointwise(layer: Layer, bits: int, device: Device) -> Steps:
    """From 17 pixels, tuning tries both the quantised weights and a product that expands them first."""
    options = bits, layer.activation
    if layer.pixels == 1:
        yield program("gemv_conv1x1_buf", options)
        return
    expands = layer.pixels > 512  # without tuning
    variants = [*range(PACK), ("image", layer.pixels % PACK)]
    yield from (Program(("gemm_conv1x1_buf", options, variant), expands) for variant in variants)
    yield tuned(("quantised", layer.signature), (blocks(layer.pixels), blocks(layer.outputs, 8)), device)
    if layer.pixels > 16:
        yield from (Program(("gemm_buf", options, stage), not expands) for stage in ("weights", "pad", 1, 4, 8))
        yield tuned("expand", (blocks(layer.inputs), blocks(layer.outputs, 8)), device)
        for step in _large_pointwise(layer, device):
            if isinstance(step, Tuning):
                yield step
            elif step.key[0] == "matmul_params_buf":
                yield Program(step.key, step.only_to_tune or not expands)


def _padded(count: int, *steps: tuple[bool, int]) -> int:
    """Rounded up to the first step that applies, or to 16."""
    step = next((size for applies, size in steps if applies), 16)
    return blocks(count, step) * step


def _large_pointwise(layer: Layer, device: Device) -> Steps:
    pixels, outputs, depth = layer.pixels, layer.outputs, blocks(layer.inputs) * PACK
    work = pixels * outputs * layer.inputs / _GIGA
    rows = _padded(pixels, (pixels > 1024 and work >= 1, 128), (pixels > 512 and work >= 0.1, 64), (pixels > 96, 32))
    columns = _padded(outputs, (outputs > 1024, 128), (outputs > 512, 64), (outputs > 96, 32))
    vector = next(size for size in (8, 4, 1) if pixels % size == 0)
    yield program("gemm_buf")
    yield tuned("transpose_pad", (rows // PACK, depth // PACK), device)
    yield from _tiled_product(rows, columns, depth, 1, device)
    yield program("gemm_buf", layer.activation, vector)
    yield tuned("transpose_bias", (pixels // vector, blocks(outputs)), device)


def _winograd(layer: Layer, device: Device) -> Steps:
    tiles, outputs, depth = blocks(layer.height, 2) * blocks(layer.width, 2), layer.outputs, blocks(layer.inputs) * PACK
    work = _WINOGRAD_PRODUCTS * tiles * layer.inputs * outputs / _GIGA
    rows = _padded(tiles, (tiles > 512 and work > 1, 128), (tiles > 256 and work > 0.1, 64), (tiles > 64, 32))
    columns = _padded(outputs, (outputs > 1024, 128), (outputs > 256, 64), (outputs > 64, 32))
    parts = next((n for n in (16, 8, 4, 2) if rows * columns * depth / _GIGA >= n / 4), 1)
    yield program("winogradTransform_buf", "")
    yield program("winogradTransform_buf", layer.activation)
    yield tuned(("winograd source", layer.inputs, outputs), (rows, depth // PACK), device)
    yield from _tiled_product(rows, columns, depth, _WINOGRAD_PRODUCTS // parts, device)
    yield tuned(("winograd result", layer.inputs, outputs), (tiles, blocks(outputs)), device)


def _tiled_product(rows: int, columns: int, depth: int, batch: int, device: Device) -> Steps:
    many_threads = batch * rows * columns >= 512 * 512 and rows % 64 == 0 and columns % 32 == 0
    first: Tile = (64, 32, 16, 8, 4, 4, 0, 0) if many_threads else (16, 16, 4, 4, 2, 2, 1, 0)
    yield program("matmul_params_buf", _untuned_tile(rows, columns, depth, batch) or first)
    tried = [tile for tile in (first, *device.facts.tiles) if _suits(tile, rows, columns, depth, batch)]
    yield from (Program(("matmul_params_buf", tile), only_to_tune=True) for tile in tried)
    yield Tuning(("tiles", rows, columns, depth, batch), len(tried))


def _untuned_tile(rows: int, columns: int, depth: int, batch: int) -> Tile | None:
    if rows % 64 or columns % 64:
        return None
    if batch > 1:
        return (64, 64, 8, 8, 4, 4, 1, 0) if columns % 128 else (64, 128, 16, 8, 2, 8, 1, 0)
    if min(rows, columns, depth) < 256:
        return None
    huge = rows * columns * depth > _GIGA and rows % 128 == 0
    return (128, 64, 16, 8, 8, 8, 0, 1) if huge else (64, 64, 8, 8, 8, 8, 0, 1)


def _suits(tile: Tile, rows: int, columns: int, depth: int, batch: int) -> bool:
    height, width, down, across, tall, wide = tile[:6]
    if rows % height or columns % width or height % (down * tall) or width % (across * wide):
        return False
    if batch > 1:
        return True
    # A lone product tries only the large tiles or only the small ones, according to its own size.
    margins = height * width - 128 * 64, down * across - 16 * 8, tall * wide - 4 * 4
    large = 2 * rows * columns * depth >= _GIGA and min(rows, columns, depth) > 128
    return min(margins) >= 0 if large else max(margins) <= 0


def depthwise_steps(kernel: Kernel, device: Device) -> Steps:
    layer = Layer.of(kernel)
    variants: tuple[tuple[int, int, int], ...] = _DENSE_DEPTHWISE if layer.is_dense else _DEPTHWISE
    if layer.is_dense and layer.kernel == (3, 3) and layer.pads == (1, 1):
        variants = _PADDED_3X3_DEPTHWISE
    yield program("buffer_convert_buf")
    for block in variants:
        key = "depthwise_conv2d_buf", layer.activation, layer.leaves_a_pack(block[0])
        yield Program(key, only_to_tune=block != variants[0])
        yield tuned(("depthwise", block, layer.signature), layer.grid(*block), device)


def matmul_steps(kernel: Kernel, device: Device) -> Steps:
    rows, columns = (1, 1, *(kernel.outputs[0].shape or ()))[-2:]
    depth = kernel.inputs[0].size // max(rows, 1)
    flags = bool(kernel.params.get("transposeA")), bool(kernel.params.get("transposeB")), len(kernel.inputs) > 2
    if rows % 128 == columns % 128 == depth % 32 == 0 and flags[:2] == (True, False):
        yield from _tiled_product(rows, columns, depth, 1, device)
    elif rows % 64 == columns % 128 == depth % 8 == 0:
        yield program("matmul_local_buf", flags)
    else:
        yield program("matmul_buf", flags, rows % PACK, columns % PACK, bool(depth % PACK))
        yield tuned("matmul", (blocks(columns), blocks(rows)), device)
