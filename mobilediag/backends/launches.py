"""How many kernels a GPU backend launches for a command that it accepts."""

from math import prod

from mobilediag.backends.packing import PACK, extent, is_packed
from mobilediag.backends.runs import count_runs
from mobilediag.backends.traits import BackendTraits
from mobilediag.backends.weights import kept_bits
from mobilediag.backends.winograd import metal_winograd_parts
from mobilediag.ir.plan import Kernel, Loop, Raster
from mobilediag.ir.window import Convolution

_THREE_STAGES = 3  # rearrange the input, compute, rearrange the result


def raster_launches(raster: Raster, traits: BackendTraits) -> int:
    packed = is_packed(raster, traits.packing)
    conversions = 0 if packed else _conversions(raster, traits)
    return _copies(raster, traits, packed) + conversions + _clears(raster, traits, packed)


def _copies(raster: Raster, traits: BackendTraits, packed: bool) -> int:
    if traits.merging == "by-source":
        return len(raster.inputs)
    if traits.merging == "none" or packed or raster.regions < 2:
        return raster.regions
    runs = count_runs(raster.families)
    return runs if traits.merging == "runs" or runs == 1 else raster.regions


def _conversions(raster: Raster, traits: BackendTraits) -> int:
    """Tensors that pass through a plain buffer on their way in or out."""
    if traits.staging == "everything":
        return len(raster.inputs) + 1
    if traits.staging == "packed-tensors":
        return sum(tensor.layout == "NC4HW4" for tensor in (*raster.inputs, raster.output))
    return int(traits.staging == "output")


def _clears(raster: Raster, traits: BackendTraits, packed: bool) -> bool:
    output = raster.output
    if sum(family.regions * family.first.volume for family in raster.families) != output.size:
        return True
    ragged = output.layout == "NC4HW4" and extent(output).channel % PACK != 0
    return ragged and (traits.clears_ragged == "always" or (traits.clears_ragged == "unless-packed" and not packed))


def loop_launches(loop: Loop, traits: BackendTraits) -> int:
    # Iterations are the width of one launch, unless each needs the result of the one before.
    if loop.kind == "recurrent":
        launches = loop.iterations * loop.commands
    elif loop.kind == "scatter" and loop.operation:
        launches = loop.iterations * 2  # copy an update, then combine it with the output
    else:
        launches = loop.commands
    indexed = loop.kind in ("copy", "matmul", "scatter")
    if "staged-loops" in traits.extra_launches:
        launches += len(loop.inputs) + 2 * len(loop.outputs)  # outputs are read into buffers too
    elif ("staged-indexed-loops" if indexed else "staged-broadcasts") in traits.extra_launches:
        launches += len(loop.inputs) + len(loop.outputs)
    return launches + loop.init


def kernel_launches(kernel: Kernel, traits: BackendTraits, half: bool) -> int:
    if parts := metal_winograd_parts(kernel, traits, half):
        return _THREE_STAGES * extent(kernel.inputs[0]).batch * parts
    if kernel.type == "ConvolutionDepthwise" and len(kernel.inputs) > 1 and "packed-weights" in traits.extra_launches:
        return _THREE_STAGES  # the weights, the bias, and the convolution
    if f"staged-{kernel.type}" in traits.extra_launches:
        return len(kernel.inputs) + 2 if kernel.type == "MatMul" else _THREE_STAGES
    if kernel.type == "Convolution":
        return 1 if kept_bits(kernel, traits) else _convolution_launches(kernel, traits.extra_launches)
    if kernel.type == "Eltwise":
        return max(len(kernel.inputs) - 1, 1)
    if kernel.type == "Softmax" and "unpacked-softmax" in traits.extra_launches:
        return _THREE_STAGES if kernel.inputs[0].layout == "NC4HW4" else 1
    return 1


def _convolution_launches(kernel: Kernel, methods: frozenset[str]) -> int:
    source, result = kernel.inputs[0].shape or (), kernel.outputs[0].shape or ()
    if not methods or len(source) < 3 or len(result) < 3 or len(kernel.inputs) > 1:
        return 1
    convolution = Convolution.of(kernel.params.get("common", {}))
    dense = all(window.stride == window.dilation == 1 for window in convolution.windows)
    batch, inputs, height, width = (*source, 1)[:4]
    outputs, pixels = result[1], prod(result[2:])
    window = convolution.kernel
    if "unfolded-windows" in methods:
        return 1 if dense and window == (1, 1) and source[2:] == result[2:] else _THREE_STAGES
    if not dense:
        return 1
    if window == (1, 1):
        rows = batch * pixels
        large = inputs > 32 and outputs > 64 and rows >= 128 and rows * inputs * outputs >= 2**26
        return _THREE_STAGES if large and source[2:] == result[2:] and "large-pointwise" in methods else 1
    fewest = min(inputs, outputs)
    winograd = {
        "winograd-images": fewest >= 32 or outputs * pixels // max(inputs * window[0], 1) <= 5,
        "winograd-small-planes": outputs <= 512 and 32 <= inputs <= (1024 if outputs <= 64 else 512)
        and max(height, width) <= 32,
        "winograd-narrow-planes": fewest >= 32 and width < outputs,
        "winograd-many-channels": fewest >= 64,
    }  # fmt: skip
    windows = ((3, 3), (5, 5)) if "winograd-images" in methods else ((3, 3),)
    return _THREE_STAGES * batch if window in windows and any(winograd.get(method) for method in methods) else 1
