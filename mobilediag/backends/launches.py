"""How many kernels a GPU backend launches for a command that it accepts."""

from mobilediag.backends.packing import PACK, extent, is_packed
from mobilediag.backends.runs import count_runs
from mobilediag.backends.traits import BackendTraits
from mobilediag.backends.weights import kept_bits
from mobilediag.backends.winograd import is_large_pointwise, is_pointwise, metal_winograd_parts, winograd_tile
from mobilediag.ir.plan import Kernel, Loop, Raster

_THREE_STAGES = 3  # rearrange the input, compute, rearrange the result


def raster_launches(raster: Raster, traits: BackendTraits) -> int:
    packed = is_packed(raster, traits.packing)
    conversions = 0 if packed else _conversions(raster, traits)
    return _copies(raster, traits, packed) + conversions + needs_clearing(raster, traits, packed)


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


def needs_clearing(raster: Raster, traits: BackendTraits, packed: bool) -> bool:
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
        return 1 if kept_bits(kernel, traits) else _convolution_launches(kernel, traits, half)
    if kernel.type == "Eltwise":
        return max(len(kernel.inputs) - 1, 1)
    if kernel.type == "Softmax" and "unpacked-softmax" in traits.extra_launches:
        return _THREE_STAGES if kernel.inputs[0].layout == "NC4HW4" else 1
    return 1


def _convolution_launches(kernel: Kernel, traits: BackendTraits, half: bool) -> int:
    source, result = kernel.inputs[0].shape or (), kernel.outputs[0].shape or ()
    if not traits.extra_launches or len(source) < 3 or len(result) < 3 or len(kernel.inputs) > 1:
        return 1
    if "unfolded-windows" in traits.extra_launches:
        return 1 if is_pointwise(kernel) else _THREE_STAGES
    if is_large_pointwise(kernel, traits):
        return _THREE_STAGES
    return _THREE_STAGES * source[0] if winograd_tile(kernel, traits, half) else 1
