"""What one backend asks its pools for: for a tensor, for a command's weights, and for its scratch."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple

from mobilediag.backends.images import image_axes
from mobilediag.backends.memory.pools import Pool, Request, Splitting, round_up
from mobilediag.backends.packing import PACK, extent
from mobilediag.backends.traits import BackendTraits
from mobilediag.backends.weights import kept_bits
from mobilediag.backends.winograd import winograd_tile
from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import Command, Kernel, Raster
from mobilediag.ir.window import Convolution
from mobilediag.results import Evidence
from mobilediag.target import Target

FLOAT = 4  # bytes
WINOGRAD, STAGING, WORKING = "Winograd's transforms", "unpacked copies", "working buffers"
LOOP_STAGING = "a Loop's unpacked copies, never freed"
_DENSE = frozenset({"Convolution", "Deconvolution", "ConvInt8"})
_DEPTHWISE = frozenset({"ConvolutionDepthwise", "DeconvolutionDepthwise", "DepthwiseConvInt8"})
_PER_CHANNEL = {"Scale": 2, "PReLU": 1}  # vectors of parameters


class Scratch(NamedTuple):
    """Blocks that a command holds all at once."""

    purpose: str
    requests: Sequence[Request]
    kept: bool = False  # never given back
    unsplit: int = 0  # the bytes that MNN works out in 32 bits, where that is before it cuts the work into parts


class Weights(NamedTuple):
    size: int = 0
    passing: tuple[int, ...] = ()  # copies that exist only while the command is built
    bias: int = 0


class Layer(NamedTuple):
    """The sizes of a convolution of any kind."""

    batch: int
    inputs: int  # channels of one group
    outputs: int
    window: int  # its area
    height: int  # of the output
    width: int
    tile: int  # Winograd's, or 0
    tile_area: int  # the values that each tile is transformed into
    bits: int  # of a weight that stays quantised, or 0

    @property
    def pixels(self) -> int:
        return self.batch * self.height * self.width

    @property
    def tile_grid(self) -> tuple[int, int]:
        return -(-self.height // self.tile), -(-self.width // self.tile)

    @property
    def values(self) -> int:
        return self.inputs * self.outputs * self.window


class Demand(NamedTuple):
    """All that a command asks of its device. It is the same for every command of one form."""

    device: "Device"
    weights: Weights
    repacks: bool  # its weights are rewritten in the backend's own layout
    outputs: list[Request]
    scratch: Scratch | None


def only_repacks(raster: Raster) -> bool:
    """Whether it does nothing but turn one whole tensor into NC4HW4 or back."""
    if len(raster.families) != 1 or raster.regions != 1:
        return False
    packed = [each for each in (*raster.inputs, raster.output) if each.layout == "NC4HW4"]
    region = raster.families[0].first
    if len(packed) != 1 or region.volume != packed[0].size or region.src_offset or region.dst_offset:
        return False
    axes = [axis for axis in region.axes if axis.size > 1]
    transposed = sorted(axis.size for axis in axes) == sorted(size for size in extent(packed[0]) if size > 1)
    return transposed or all(axis.src == axis.dst for axis in axes)


class Device:
    evidence: Evidence = "run"

    def __init__(
        self, target: Target, traits: BackendTraits, half: bool, image_limit: int, winograd: bool = True
    ) -> None:
        self.target, self.traits, self.half, self.image_limit = target, traits, half, image_limit
        self.float = FLOAT // 2 if half else FLOAT
        self._winograd = winograd
        self._layers: dict[Command, Layer | None] = {}

    @property
    def pack(self) -> int:
        return PACK

    @cached_property
    def pool(self) -> Pool:
        raise NotImplementedError

    @cached_property
    def weight_pool(self) -> Splitting | None:
        """Where later blocks are cut from a passing copy of the weights, so that the rest of that copy stays."""
        return None

    @property
    def pools(self) -> list[Pool]:
        return [self.pool]

    def pool_for(self, request: Request) -> Pool:
        return self.pool

    def element(self, tensor: Tensor) -> int:
        return self.float if tensor.dtype == "float32" else 1 if tensor.dtype in ("int8", "uint8") else 4

    def values(self, tensor: Tensor) -> int:
        """With the channels that fill the last pack."""
        shape = tensor.shape or ()
        if tensor.layout != "NC4HW4" or len(shape) < 2:
            return tensor.size
        return shape[0] * round_up(shape[1], self.pack) * prod(shape[2:])

    def tensor(self, tensor: Tensor) -> Request:
        return Request(round_up(self.values(tensor), PACK) * self.element(tensor))

    def request(self, tensor: Tensor) -> Request:
        return self.tensor(tensor) if tensor.shape is not None else Request(0)

    def demand(self, command: Command) -> Demand:
        outputs = list(map(self.request, command.outputs))
        return Demand(self, self.weights(command), bool(self.layer(command)), outputs, self.scratch(command))

    def floats(self, *counts: int) -> list[Request]:
        return [Request(count * self.float) for count in counts]

    def scratch(self, command: Command) -> Scratch | None:
        raise NotImplementedError

    def layer(self, command: Command) -> Layer | None:
        if command.type not in _DENSE and command.type not in _DEPTHWISE:
            return None
        if command not in self._layers:
            self._layers[command] = self._layer(command) if isinstance(command, Kernel) and command.inputs else None
        return self._layers[command]

    def _layer(self, kernel: Kernel) -> Layer:
        given = kernel.inputs[1].shape or () if len(kernel.inputs) > 1 else ()
        convolution = Convolution.of(kernel.params.get("common", {}), given[2:] if len(given) == 4 else ())
        channels, (batch, outputs, *plane) = image_axes(kernel.inputs[0]).channels, image_axes(kernel.outputs[0])
        inputs = 1 if kernel.type in _DEPTHWISE else channels // max(convolution.groups, 1)
        bits = 8 if kernel.type in ("ConvInt8", "DepthwiseConvInt8") else kept_bits(kernel, self.traits)
        tile = 0 if bits or not self._winograd else winograd_tile(kernel, self.traits, self.half, self.image_limit)
        area = (tile + convolution.kernel[0] - 1) ** 2 if tile else 0
        return Layer(batch, inputs, outputs, prod(convolution.kernel), plane[0], plane[1], tile, area, bits)

    def weights(self, command: Command) -> Weights:
        """Those inside the op. A weight that is an input is a constant like any other."""
        layer = self.layer(command)
        if layer is None:
            return Weights(self._parameters(command) * FLOAT) if isinstance(command, Kernel) else Weights()
        if any(len(tensor.shape or ()) > 1 for tensor in command.inputs[1:]):
            return Weights()
        bias = round_up(layer.outputs, self.pack) * self.float
        if command.type in _DEPTHWISE:
            return Weights(bias * (layer.window + 1))
        if layer.bits:  # with a scale and an offset for each channel
            size = self.padded(layer) * layer.bits // 8
            return Weights(size, (size,) if self.traits.is_gpu else (), 3 * bias)
        return self.layer_weights(command, layer)._replace(bias=bias)

    def padded(self, layer: Layer, outputs: int = PACK, inputs: int = PACK) -> int:
        """The count of a layer's weights once they are transformed, and its channels rounded up to these multiples."""
        return round_up(layer.inputs, inputs) * round_up(layer.outputs, outputs) * (layer.tile_area or layer.window)

    def layer_weights(self, command: Command, layer: Layer) -> Weights:
        return Weights(self.padded(layer) * self.float)

    def _parameters(self, kernel: Kernel) -> int:
        if kernel.type in _PER_CHANNEL and kernel.inputs:
            return _PER_CHANNEL[kernel.type] * image_axes(kernel.inputs[0]).channels
        return 2 * prod((kernel.inputs[0].shape or ())[-1:]) if kernel.type == "LayerNorm" else 0

    def attention_scores(self, command: Command) -> int:
        """How many the fused op holds: batch x heads x queries x keys."""
        if command.type != "Attention" or len(command.inputs) < 2:
            return 0
        return prod((command.inputs[0].shape or ())[:3]) * prod((command.inputs[1].shape or ())[1:2])
