"""Memory on an ARM64 CPU with four threads, for a whole session or for the commands that a GPU leaves to it."""

from functools import cached_property
from math import prod

from mobilediag.backends.memory.device import (
    FLOAT,
    STAGING,
    WINOGRAD,
    WORKING,
    Device,
    Layer,
    Scratch,
    Weights,
    only_repacks,
)
from mobilediag.backends.memory.pools import OneBlock, Pool, Request, Splitting, round_up
from mobilediag.backends.packing import extent, is_packed
from mobilediag.backends.winograd import CPU_THREADS, is_pointwise
from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import REGION_AXES, Command, Family, Kernel, Loop, Raster

_ALIGNMENT = 64
_ROWS = 12  # of one block of a matrix product
_STRASSEN_LEVELS = 5
_HALF_KERNELS = frozenset({
    "Attention", "BatchMatMul", "BinaryOp", "Convolution", "ConvolutionDepthwise", "Deconvolution",
    "DeconvolutionDepthwise", "DynamicQuant", "Eltwise", "GridSample", "Interp", "LayerNorm", "LinearAttention", "Loop",
    "MatMul", "PReLU", "Pooling", "RNNSequenceGRU", "ROIAlign", "ROIPooling", "Raster", "ReLU", "ReLU6", "Scale",
    "Select", "Softmax", "UnaryOp",
})  # fmt: skip


def runs_in_half(command: Command) -> bool:
    """At low precision the other commands run in floats, on copies of their operands."""
    reduces = isinstance(command, Loop) and command.kind == "scatter" and command.operation
    return command.type in _HALF_KERNELS and not reduces and all(each.dtype == "float32" for each in command.outputs)


def _needs_no_copies(raster: Raster) -> bool:
    return only_repacks(raster) or is_packed(raster, "channels-first")


class Cpu(Device):
    @cached_property
    def pool(self) -> Pool:
        return OneBlock(_ALIGNMENT)

    @cached_property
    def weight_pool(self) -> Splitting | None:
        return Splitting(_ALIGNMENT)

    @property
    def pack(self) -> int:
        return 8 if self.half else 4

    @property
    def _columns(self) -> int:
        """Of one block of a matrix product."""
        return 2 * self.pack

    def layer_weights(self, command: Command, layer: Layer) -> Weights:
        reordered = not layer.tile and (self.half or layer.window > 1)
        return Weights(self.padded(layer, self._columns, 1) * self.float, (layer.values * FLOAT,) if reordered else ())

    def scratch(self, command: Command) -> Scratch | None:
        if isinstance(command, Raster):
            if command.output.layout != "NC4HW4" or _needs_no_copies(command):
                return None
            return Scratch(STAGING, [self.unpacked(command.output)])
        if isinstance(command, Loop):
            if command.kind != "matmul" or len(command.size) != 3:
                return None
            threads = CPU_THREADS if command.parallel else 1
            return Scratch(WORKING, self._product(*command.size[1:], threads=1) * threads)
        if layer := self.layer(command):
            return Scratch(WINOGRAD if layer.tile else WORKING, self._convolution(command, layer))
        if not (command.inputs and command.outputs):
            return None
        source, result = command.inputs[0], command.outputs[0]
        if command.type == "MatMul" and len(command.inputs) > 1:
            columns = max(prod((result.shape or ())[-1:]), 1)
            return Scratch(WORKING, self._product(command.inputs[1].size // columns, columns, CPU_THREADS))
        if command.type == "GridSample":
            return Scratch(WORKING, self.floats(extent(result).pixel * max(len(result.shape or ()) - 2, 2)))
        return (
            Scratch(WORKING, self._softmax(source, command.params.get("axis", 0)))
            if command.type == "Softmax"
            else None
        )

    def _softmax(self, source: Tensor, axis: int) -> list[Request]:
        """Each thread works on a copy in floats of one slice, from the axis inwards."""
        shape = source.shape or ()
        slices, inner = prod(shape[:axis]), prod(shape[axis:][1:])
        copy = Request(min(slices, CPU_THREADS) * prod(shape[axis:]) * FLOAT)
        copies = [copy, copy] if self.half else [copy] if inner > 1 else []
        return [self.unpacked(source), *copies] if source.layout == "NC4HW4" else copies

    def unpacked(self, tensor: Tensor) -> Request:
        return Request(tensor.size * self.element(tensor))

    def unpacked_sources(self, raster: Raster) -> list[Tensor]:
        """The NC4HW4 tensors that a Raster reads through a plain copy."""
        packed = [family for family in raster.families if family.source.layout == "NC4HW4"]
        if not packed or _needs_no_copies(raster):
            return []
        return list(dict.fromkeys(family.source for family in packed if not self._reads_in_place(family)))

    def _reads_in_place(self, family: Family) -> bool:
        """Whether a region fuses with the unpacking, whose three axes are the pixels, one pack, and the packs."""
        batch, channels, plane = extent(family.source)
        if batch > 1 or channels % self.pack:
            return False
        moving = [axis for axis in family.first.axes if axis.size > 1]
        runs_on = {(axis.src * axis.size, axis.dst * axis.size) for axis in moving}  # two such axes are one
        strides = {axis.src for axis in moving if (axis.src, axis.dst) not in runs_on}
        unpacking = {1, plane, plane * self.pack} if channels > self.pack else {1, plane}
        return plane == 1 or len(strides | unpacking) <= REGION_AXES

    def _product(self, depth: int, columns: int, threads: int) -> list[Request]:
        """The right operand is repacked whole, and the left one and the result a block at a time."""
        return self.floats(_ROWS * depth * threads, round_up(columns, self._columns) * depth, _ROWS * columns * threads)

    def _convolution(self, kernel: Kernel, layer: Layer) -> list[Request]:
        inputs, outputs = round_up(layer.inputs, self.pack), round_up(layer.outputs, self.pack)
        block = CPU_THREADS * _ROWS
        given = self.floats(self.padded(layer, self._columns, 1), layer.values) if len(kernel.inputs) > 1 else []
        if layer.tile:
            return self.floats(block * (inputs + outputs) * layer.tile_area, block * inputs * layer.tile_area)
        if kernel.type == "ConvolutionDepthwise":
            return given + self.floats(CPU_THREADS * self.pack * extent(kernel.inputs[0]).pixel)
        if kernel.type == "Deconvolution":  # each thread but the first sums into an output of its own
            threads = min(-(-layer.batch * extent(kernel.inputs[0]).pixel // _ROWS), CPU_THREADS)
            return given + self.floats(block * outputs * layer.window, max(threads - 1, 0) * outputs * layer.pixels)
        if kernel.type != "Convolution":
            return []
        if is_pointwise(kernel) and not layer.bits:
            by_rows = layer.pixels > max(8 * block, outputs // self.pack)
            rows = layer.pixels // CPU_THREADS if by_rows else layer.pixels
            columns = outputs if by_rows else outputs // CPU_THREADS
            return self.floats(self._strassen(rows, layer.inputs, columns) + _ROWS * inputs) * CPU_THREADS
        quantised = [Request(self.values(kernel.inputs[0]))] if layer.bits else []  # the input, at a byte a value
        return given + quantised + self.floats(block * inputs * layer.window)

    def _strassen(self, rows: int, depth: int, columns: int) -> int:
        """The quarter-size operands of each level at which Strassen's method spares more traffic than it adds."""
        values = 0
        for _ in range(_STRASSEN_LEVELS):
            if depth % (2 * self.pack):
                break
            rows, depth, columns = rows // 2, depth // 2, columns // 2
            spared = 2 * rows * (depth + columns + depth * columns / _ROWS)
            if rows < _ROWS or spared <= 2 * (4 * depth * (rows + columns) + 7 * rows * columns):
                break
            values += depth * columns + rows * max(depth, columns)
        return values
