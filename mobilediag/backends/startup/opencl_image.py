"""The programs and the tuning of OpenCL in image mode."""

from mobilediag.backends.images import image_axes, tensor_image
from mobilediag.backends.launches import needs_clearing
from mobilediag.backends.packing import PACK, is_packed
from mobilediag.backends.startup import opencl
from mobilediag.backends.startup.opencl import PROBE, around, local_size, pixel_grid, tuned
from mobilediag.backends.startup.steps import (
    BINARY,
    UNARY,
    Device,
    Grid,
    Layer,
    Steps,
    blocks,
    operation,
    program,
    types,
)
from mobilediag.backends.weights import kept_bits
from mobilediag.backends.winograd import winograd_tile
from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import Command, Kernel, Loop, Raster

# The output channels, rows and columns that one thread computes, for each kernel that is tried.
_DIRECT, _POINTWISE = ((4, 1, 4), (4, 4, 1), (8, 4, 1)), ((4, 1, 4),)
_PROBED_THREADS = 512  # a row of this length shares the probe's program, if no other option differs
_SHORTEST_SHARED_REDUCTION = 16
_WEIGHTS, _BIAS = program("buffer_to_image", "weights"), program("copy_buffer_to_image2d")


def steps(command: Command, device: Device) -> Steps:
    yield from (program("buffer_to_image", "upload", each.dtype) for each in command.inputs if each.constant)
    if isinstance(command, Raster):
        yield from _raster(command, device)
    elif isinstance(command, Loop):
        yield from _loop(command, device)
    elif command.type in UNARY or command.type in BINARY or command.type in ("Cast", "Select", "PReLU"):
        yield from _elementwise(command, device)
    else:
        yield from _KERNELS.get(command.type, _other)(command, device)


def _image_grid(tensor: Tensor) -> Grid:
    return tensor_image(tensor)[2:]


def _raster(raster: Raster, device: Device) -> Steps:
    output = raster.output
    yield program("raster", output.dtype)
    if is_packed(raster, device.traits.packing):
        yield from (tuned("packed", opencl.packed_grid(family), device) for family in raster.families)
        return
    if needs_clearing(raster, device.traits, False):
        batch, channels, height, width = image_axes(output)
        yield tuned("clear", (height * width, batch * channels), device)
    for name, tensors in (("to buffer", raster.inputs), ("to image", [output])):
        for tensor in tensors:
            yield program("buffer_to_image", tensor.dtype)
            yield tuned(name, _image_grid(tensor), device)
    all_in_one = raster.regions > 1 and opencl.run_lengths(raster.families)[0] == raster.regions
    for family in raster.families:
        yield tuned("raster", opencl.region_grid(family, raster.regions if all_in_one else 1), device)


def _loop(loop: Loop, device: Device) -> Steps:
    for name, tensors in (("tile", [*loop.inputs, *loop.outputs]), ("pack", loop.outputs)):
        for tensor in tensors:
            batch, channels, height, width = image_axes(tensor)
            yield program("loop", types(tensor, tensor), *(["NHWC"] if tensor.layout == "NHWC" else []))
            yield tuned(name, (height * width, blocks(channels), batch), device)
    yield from opencl.loop_steps(loop, device)


def _elementwise(kernel: Kernel, device: Device) -> Steps:
    result = kernel.outputs[0]
    kinds = types(kernel.inputs[0], result)
    if kernel.type in BINARY:
        yield program("binary", kinds, operation(kernel))
        yield tuned("binary", _image_grid(result), device)
    elif kernel.type == "PReLU" and kernel.params.get("slopeCount", 0) != 1:
        yield from (_BIAS, program("binary", kinds, "PReLU"))
    elif kernel.type == "Select":
        yield program("select", tuple(each.size == 1 for each in kernel.inputs[1:]))
        yield tuned("select", _image_grid(result), device)
    elif kernel.type == "Cast":
        batch, channels, height, width = image_axes(result)
        yield program("cast", kinds, kernel.params.get("dstT") == "DT_BOOL")
        yield tuned("cast", (width, height, batch * blocks(channels)), device)
    else:
        yield program("unary", kinds, operation(kernel))
        yield tuned("unary", pixel_grid(result), device)


def _convolution(kernel: Kernel, device: Device) -> Steps:
    layer, bits = Layer.of(kernel), kept_bits(kernel, device.traits)
    yield _BIAS
    if not bits and winograd_tile(kernel, device.traits, device.half, device.image_limit):
        yield from _winograd(layer, device)
        return
    yield program("buffer_convert_quant", bits, layer.is_pointwise) if bits else _WEIGHTS
    quantised = bits and (bits, bool(layer.inputs % PACK), layer.is_pointwise and layer.height == layer.width == 1)
    for block in _POINTWISE if layer.kernel == (1, 1) and not any(layer.pads) else _DIRECT:
        yield program("conv_2d", quantised, layer.is_dense, layer.activation, layer.leaves_a_pack(block[0]))
        yield tuned(("convolution", block, layer.signature), layer.grid(*block), device)


def _winograd(layer: Layer, device: Device) -> Steps:
    down, across, channels = blocks(layer.height, 2), blocks(layer.width, 2), (layer.inputs, layer.outputs)
    yield program("winogradTransformSource", layer.kernel)
    yield program("gemm")
    yield program("winogradTransformDest", layer.kernel, layer.activation)
    yield tuned(("winograd source", channels), (down * across, blocks(layer.inputs)), device)
    products = (layer.kernel[0] + 1) ** 2 * blocks(layer.outputs)
    yield from (tuned(("winograd", n, channels), (blocks(across, n) * down, products), device) for n in (4, 8))
    yield tuned(("winograd result", channels), (down * across, blocks(layer.outputs)), device)


def _other_convolution(kernel: Kernel, device: Device) -> Steps:
    layer = Layer.of(kernel)
    yield from (_BIAS, _WEIGHTS, program(kernel.type, layer.activation))
    grid = layer.grid(4, 1, 4) if kernel.type == "ConvolutionDepthwise" else pixel_grid(kernel.outputs[0])
    yield tuned((kernel.type, layer.signature), grid, device)


def _along_channels(kernel: Kernel, axis: int) -> bool:
    batch, channels, height, width = image_axes(kernel.inputs[0])
    return around(kernel, axis) == (batch, channels, height * width)


def _reduction(kernel: Kernel, device: Device) -> Steps:
    kinds, axis = types(kernel.inputs[0], kernel.outputs[0]), (kernel.params.get("dim") or [0])[0]
    length, threads = around(kernel, axis)[1], 0
    if length >= _SHORTEST_SHARED_REDUCTION:
        threads = local_size(blocks(length) - 1 if _along_channels(kernel, axis) else length, device.group_limit)
    yield program("reduction", kinds, "SUM", _PROBED_THREADS)
    yield program("reduction", kinds, operation(kernel), threads)
    if not threads:
        batch, channels, height, width = image_axes(kernel.outputs[0])
        yield tuned("reduction", (width, height, batch * blocks(channels)), device)


def _softmax(kernel: Kernel, device: Device) -> Steps:
    axis = kernel.params.get("axis", 0)
    outside, length, inside = around(kernel, axis)
    threads = local_size(length, _PROBED_THREADS) if length >= 4 else 1
    if _along_channels(kernel, axis):
        threads = local_size(blocks(length), _PROBED_THREADS)
    yield from (program("softmax", each) for each in (_PROBED_THREADS, threads))
    if threads == 1:
        yield tuned("softmax", (1, inside, outside), device)


def _layer_norm(kernel: Kernel, device: Device) -> Steps:
    _, _, height, width = image_axes(kernel.inputs[0])
    length = opencl.norm_length(kernel)
    threads = local_size(width if length == width else height * width, device.group_limit)
    yield program("layernorm", (False, False), _PROBED_THREADS)
    yield program("layernorm", opencl.norm_options(kernel), threads)


def _pooling(kernel: Kernel, device: Device) -> Steps:
    _, _, height, width = image_axes(kernel.inputs[0])
    threads = local_size(height * width, device.group_limit) if kernel.params.get("isGlobal") else 1
    yield program("pooling", PROBE)
    yield program("pooling", opencl.pooling_options(kernel), threads)


def _other(kernel: Kernel, device: Device) -> Steps:
    yield program(kernel.type, kernel.params.get("resizeType"), len(kernel.inputs) > 2)
    if kernel.type == "Scale":
        yield _BIAS
    if kernel.type == "Scale" or kernel.type in opencl.SAMPLERS:
        yield tuned(kernel.type, pixel_grid(kernel.outputs[0]), device)


_KERNELS = {
    "Convolution": _convolution,
    "ConvolutionDepthwise": _other_convolution,
    "Deconvolution": _other_convolution,
    "DeconvolutionDepthwise": _other_convolution,
    "Reduction": _reduction,
    "Softmax": _softmax,
    "LayerNorm": _layer_norm,
    "Pooling": _pooling,
}
