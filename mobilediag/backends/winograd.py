"""By which method a backend computes a convolution: Winograd's, a tiled matrix product, or directly."""

from math import isqrt, prod

from mobilediag.backends.images import USUAL_IMAGE_LIMIT, image_axes
from mobilediag.backends.packing import PACK, extent
from mobilediag.backends.traits import BackendTraits
from mobilediag.ir.plan import Kernel

_TILE = 2  # output pixels a side
_MIB = 1 << 20
CPU_THREADS = 4  # MNN's default


def metal_winograd_parts(kernel: Kernel, traits: BackendTraits, half: bool) -> int:
    """The bands of rows in which each image is transformed. 0 for another method, op or backend."""
    in_parts = "winograd-in-parts" in traits.extra_launches
    if kernel.type != "Convolution" or not (in_parts or "winograd-one-image" in traits.extra_launches):
        return 0
    source, result = kernel.inputs[0].shape or (), kernel.outputs[0].shape or ()
    if len(source) < 3 or len(result) < 3:
        return 0
    convolution = kernel.convolution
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


def _dense_window(kernel: Kernel) -> tuple[int, ...]:
    """Of a convolution with its own weights and neither stride nor dilation. Empty for any other command."""
    if kernel.type != "Convolution" or len(kernel.inputs) != 1:
        return ()
    convolution = kernel.convolution
    return convolution.kernel if all(each.stride == each.dilation == 1 for each in convolution.windows) else ()


def is_pointwise(kernel: Kernel) -> bool:
    """Whether a convolution is a plain matrix product."""
    return _dense_window(kernel) == (1, 1) and extent(kernel.inputs[0]).pixel == extent(kernel.outputs[0]).pixel


def is_large_pointwise(kernel: Kernel, traits: BackendTraits) -> bool:
    """Whether OpenCL's buffer mode copies the input and the output for a tiled matrix product."""
    if "large-pointwise" not in traits.extra_launches or not is_pointwise(kernel):
        return False
    inputs, (batch, outputs, pixels) = extent(kernel.inputs[0]).channel, extent(kernel.outputs[0])
    return inputs > 32 and outputs > 64 and batch * pixels >= 128 and batch * pixels * inputs * outputs >= 2**26


def winograd_tile(kernel: Kernel, traits: BackendTraits, half: bool, image_limit: int = USUAL_IMAGE_LIMIT) -> int:
    """The output pixels a side that Winograd's method computes at once. 0 for another method or op."""
    window = _dense_window(kernel)
    if len(window) != 2 or window[0] != window[1] or window[0] == 1:
        return 0
    side, source, result = window[0], image_axes(kernel.inputs[0]), image_axes(kernel.outputs[0])
    if not traits.is_gpu:
        return _cheapest_tile(side, source.channels, result.channels, (result.height, result.width), half)
    methods, fewest = traits.extra_launches, min(source.channels, result.channels)
    if "winograd-images" in methods:
        rows, columns, area = -(-result.height // _TILE), -(-result.width // _TILE), (_TILE + side - 1) ** 2
        packs = -(-source.channels // PACK)
        fits = max(max(packs, area) * columns * PACK, max(packs, area) * rows) <= image_limit
        tiny = prod(result[1:]) // max(source.channels * side, 1) <= 5
        return _TILE if side in (3, 5) and fits and (fewest >= 32 or tiny) else 0
    if traits.images == "packed-tensors":
        return _TILE if side == 3 and result.batch == 1 and min(result.height, result.width) >= 4 else 0
    few = result.channels <= 512 and 32 <= source.channels <= (1024 if result.channels <= 64 else 512)
    chosen = {
        "winograd-small-planes": few and max(source.height, source.width) <= 32,
        "winograd-narrow-planes": fewest >= 32 and source.width < result.channels,
        "winograd-many-channels": fewest >= 64,
    }
    if side == 3 and any(chosen.get(method) for method in methods):
        return _TILE
    return _TILE if metal_winograd_parts(kernel, traits, half) else 0


def _cheapest_tile(side: int, inputs: int, outputs: int, plane: tuple[int, int], half: bool) -> int:
    """The CPU takes the tile with the least arithmetic, if that is less than a direct convolution's."""
    largest = max(isqrt(-(-prod(plane) // CPU_THREADS)), _TILE)
    arithmetic = {0: prod(plane) * inputs * outputs * side**2}
    for span in (4, 6) if half else (4, 6, 8):  # the input pixels a side that it has transforms for
        if _TILE <= (tile := span - side + 1) <= largest:
            transforms = span**3 * inputs + (span + tile) * tile * span * outputs
            arithmetic[tile] = (transforms + span**2 * inputs * outputs) * prod(-(-length // tile) for length in plane)
    return min(arithmetic, key=arithmetic.__getitem__)
