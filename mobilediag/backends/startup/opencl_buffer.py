"""The programs and the tuning of OpenCL in buffer mode."""

from math import prod

from mobilediag.backends.images import image_axes
from mobilediag.backends.launches import needs_clearing
from mobilediag.backends.packing import PACK, is_packed
from mobilediag.backends.startup import opencl
from mobilediag.backends.startup.buffer_convolutions import convolution_steps, depthwise_steps, matmul_steps
from mobilediag.backends.startup.opencl import PROBE, around, local_size, tuned
from mobilediag.backends.startup.steps import BINARY, UNARY, Device, Layer, Steps, blocks, operation, program, types
from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import Command, Kernel, Loop, Raster

_MOST_ROW_THREADS = 256  # of a Softmax or a LayerNorm
_FEWEST_ROW_THREADS = 4  # a shorter row gets one thread, and its kernel is tuned


def steps(command: Command, device: Device) -> Steps:
    for tensor in command.inputs:
        if tensor.constant:
            yield from _upload(tensor, device)
    if isinstance(command, Raster):
        yield from _raster(command, device)
    elif isinstance(command, Loop):
        yield from opencl.loop_steps(command, device)
    elif command.type in UNARY or command.type in BINARY or command.type in ("Cast", "Select", "PReLU"):
        yield from _elementwise(command, device)
    else:
        yield from _KERNELS.get(command.type, _other)(command, device)


def _upload(tensor: Tensor, device: Device) -> Steps:
    """A constant that needs no conversion is written straight into its buffer."""
    to_half = device.half and tensor.dtype == "float32"
    if tensor.layout == "NC4HW4" and not (to_half and tensor.size == 1):
        yield program("buffer_convert_buf", "upload", tensor.dtype, tensor.layout)
    elif to_half and tensor.size > 1:
        yield program("buffer_convert_buf", "upload", bool(tensor.size % PACK))


def _raster(raster: Raster, device: Device) -> Steps:
    output, packed = raster.output, is_packed(raster, device.traits.packing)
    if packed or needs_clearing(raster, device.traits, packed):
        yield program("raster_buf", types(output, output))
    if packed:
        yield from (tuned("packed", opencl.packed_grid(family), device) for family in raster.families)
    elif raster.families:
        for family, merged in zip(raster.families, opencl.run_lengths(raster.families), strict=True):
            yield program("raster_buf", types(family.source, output), family.source.layout, output.layout)
            yield tuned("raster", opencl.region_grid(family, merged), device)


def _stored(tensor: Tensor) -> int:
    batch, channels, height, width = image_axes(tensor)
    return batch * blocks(channels) * PACK * height * width if tensor.layout == "NC4HW4" else tensor.size


def _elementwise(kernel: Kernel, device: Device) -> Steps:
    kinds, size = types(kernel.inputs[0], kernel.outputs[0]), _stored(kernel.outputs[0])
    ragged, singles = bool(size % PACK), tuple(each.size == 1 for each in kernel.inputs[-2:])
    if kernel.type in BINARY:
        yield program("binary_buf", kinds, operation(kernel), ragged, singles)
    elif kernel.type == "PReLU" and kernel.params.get("slopeCount", 0) != 1:
        batch, channels, height, width = image_axes(kernel.outputs[0])
        yield program("binary_buf", kinds, "PReLU")
        yield tuned("prelu", (batch * blocks(channels), height * width), device)
    elif kernel.type == "Select":
        yield program("select_buf", singles)
        yield tuned("select", (size, 1), device)
    elif kernel.type == "Cast":
        yield program("cast_buf", kinds, kernel.params.get("dstT") == "DT_BOOL")
        yield tuned("cast", (blocks(size), 1), device)
    else:
        yield program("unary_buf", kinds, operation(kernel), ragged)
        yield tuned("unary", (blocks(size), 1), device)


def _along_axis(kernel: Kernel, axis: int, limit: int, device: Device, *key: object) -> Steps:
    outside, length, inside = around(kernel, axis)
    threads = local_size(length, limit) if length >= _FEWEST_ROW_THREADS else 1
    yield program(kernel.type, *key, threads)
    if threads == 1:
        yield tuned(kernel.type, (1, inside if inside % PACK else inside // PACK, outside), device)


def _reduction(kernel: Kernel, device: Device) -> Steps:
    kinds, axis = types(kernel.inputs[0], kernel.outputs[0]), (kernel.params.get("dim") or [0])[0]
    yield program("Reduction", kinds, PROBE)
    yield from _along_axis(kernel, axis, device.group_limit, device, kinds, operation(kernel))


def _softmax(kernel: Kernel, device: Device) -> Steps:
    axis = kernel.params.get("axis", 0)
    yield program("Softmax", PROBE)
    if kernel.inputs[0].layout == "NC4HW4":
        yield from (program("buffer_convert_buf", way) for way in ("unpack", "pack"))
    yield from _along_axis(kernel, axis, _MOST_ROW_THREADS, device, around(kernel, axis)[2] == 1)


def _arg_max(kernel: Kernel, device: Device) -> Steps:
    yield program(kernel.type, 512)  # the probe, which a row of that length shares
    yield from _along_axis(kernel, kernel.params.get("axis", 0), device.group_limit, device)


def _layer_norm(kernel: Kernel, device: Device) -> Steps:
    length = opencl.norm_length(kernel)
    yield program("layernorm_buf", PROBE)
    threads = local_size(length // PACK, _MOST_ROW_THREADS)
    yield program("layernorm_buf", opencl.norm_options(kernel), threads, bool(length % PACK))


def _pooling(kernel: Kernel, device: Device) -> Steps:
    batch, channels, height, width = image_axes(kernel.outputs[0])
    yield program("pooling_buf", PROBE)
    if kernel.params.get("isGlobal"):
        threads = local_size(prod(image_axes(kernel.inputs[0])[2:]), device.group_limit)
        yield program("pooling_buf", opencl.pooling_options(kernel), threads)
    else:
        yield program("pooling_buf", opencl.pooling_options(kernel))
        yield tuned("pooling", (width, batch * height, blocks(channels)), device)


def _scale(kernel: Kernel, device: Device) -> Steps:
    batch, channels, height, width = image_axes(kernel.outputs[0])
    yield program("scale_buf")
    yield tuned("scale", (height * width, batch * blocks(channels)), device)


def _deconvolution(kernel: Kernel, device: Device) -> Steps:
    yield program("buffer_convert_buf")
    yield program("deconv_2d", Layer.of(kernel).activation)
    yield tuned(kernel.type, opencl.pixel_grid(kernel.outputs[0]), device)


def _other(kernel: Kernel, device: Device) -> Steps:
    yield program(kernel.type, kernel.params.get("resizeType") == opencl.ROUNDING)
    if kernel.type in opencl.SAMPLERS:
        yield tuned((kernel.type, kernel.params.get("resizeType")), opencl.pixel_grid(kernel.outputs[0]), device)


_KERNELS = {
    "Convolution": convolution_steps,
    "ConvolutionDepthwise": depthwise_steps,
    "Deconvolution": _deconvolution,
    "MatMul": matmul_steps,
    "Reduction": _reduction,
    "Softmax": _softmax,
    "ArgMax": _arg_max,
    "ArgMin": _arg_max,
    "LayerNorm": _layer_norm,
    "Pooling": _pooling,
    "Scale": _scale,
}
