"""How a convolution's weights are stored in the file, and whether a backend keeps them so."""

from math import prod

from mobilediag.backends.packing import extent
from mobilediag.backends.traits import BackendTraits
from mobilediag.ir.ops import HALF_WEIGHTS, WEIGHTED
from mobilediag.ir.plan import Kernel

_DEPTHWISE = frozenset({"ConvolutionDepthwise", "DeconvolutionDepthwise"})


def weight_count(kernel: Kernel) -> int:
    """The weights that the op itself holds, without its bias and without padding."""
    if kernel.type not in WEIGHTED or len(kernel.inputs) != 1:
        return 0
    convolution = kernel.convolution
    inputs = 1 if kernel.type in _DEPTHWISE else extent(kernel.inputs[0]).channel // max(convolution.groups, 1)
    return inputs * extent(kernel.outputs[0]).channel * prod(convolution.kernel)


def stored_bits(kernel: Kernel) -> int:
    """Of one weight in the file."""
    packed = kernel.params.get("quanParameter")
    if not packed:
        return 32
    return 16 if packed.get("type") == HALF_WEIGHTS else min(packed.get("aMaxOrBits") or 8, 8)


def kept_bits(kernel: Kernel, traits: BackendTraits) -> int:
    """Of one weight that stays quantised once it is loaded. 0 where the backend expands it to a float."""
    if traits.keeps_quantised == "none" or kernel.type != "Convolution" or (bits := stored_bits(kernel)) > 8:
        return 0
    if traits.keeps_quantised == "pointwise" and kernel.convolution.kernel != (1, 1):
        return 0
    return 4 if bits == 4 else 8
