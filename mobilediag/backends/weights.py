"""How a convolution's weights are stored in the file, and whether a backend keeps them so."""

from mobilediag.backends.traits import BackendTraits
from mobilediag.ir.ops import HALF_WEIGHTS
from mobilediag.ir.plan import Kernel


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
