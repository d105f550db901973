"""When Metal computes a convolution by Winograd's method, and in how many parts."""

from mobilediag.backends.packing import PACK
from mobilediag.backends.traits import BackendTraits
from mobilediag.ir.plan import Kernel
from mobilediag.ir.window import Convolution

_TILE = 2  # output pixels a side
_MIB = 1 << 20


def metal_winograd_parts(kernel: Kernel, traits: BackendTraits, half: bool) -> int:
    """The bands of rows in which each image is transformed. 0 for another method, op or backend."""
    in_parts = "winograd-in-parts" in traits.extra_launches
    if kernel.type != "Convolution" or not (in_parts or "winograd-one-image" in traits.extra_launches):
        return 0
    source, result = kernel.inputs[0].shape or (), kernel.outputs[0].shape or ()
    if len(source) < 3 or len(result) < 3:
        return 0
    convolution = Convolution.of(kernel.params.get("common", {}))
    if convolution.kernel not in ((3, 3), (5, 5)) or any(w.stride != 1 or w.dilation != 1 for w in convolution.windows):
        return 0
    batch, outputs, height, width = (*result, 1)[:4]
    if min(source[1], outputs) < 16 < max(height, width):
        return 0
    if not in_parts:
        return int(batch == 1)
    tiles, channels = -(-height // _TILE) * -(-width // _TILE), max(source[1], outputs)
    values = (_TILE + convolution.kernel[0] - 1) ** 2 * (tiles + -tiles % PACK) * (channels + -channels % PACK)
    scratch = values * (2 if half else 4)
    return 1 if scratch <= 32 * _MIB else 4 if scratch < 64 * _MIB else 8 if scratch <= 512 * _MIB else 16
