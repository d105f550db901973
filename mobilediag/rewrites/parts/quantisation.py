"""Quantised tensors as floats. Weights stay packed in the file, behind arithmetic that MNN's converter folds."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from mobilediag.formats.onnx.core import DTYPES, pb
from mobilediag.ir.ops import OpClass, onnx_ops
from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import DeclinedError, current, fixed
from mobilediag.rewrites.engine.draft import RESHAPES, Draft
from mobilediag.rewrites.engine.tensors import Tensor, concat, constant, tensor

_RANGES = {f"uint{bits}": (0, 2**bits - 1) for bits in (4, 8, 16)}
_RANGES |= {f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (4, 8, 16)}
# These give the same whether their first operand is dequantised before or after them.
_COMMUTING = RESHAPES | {"MaxPool", "Resize", "Pad", "Identity"}
_COMMUTING |= onnx_ops(OpClass.TRANSPOSE, OpClass.BLOCK_SHUFFLE, OpClass.REPEAT, OpClass.SLICE, OpClass.SPLIT)
_COMMUTING |= onnx_ops(OpClass.GATHER, OpClass.GATHER_ELEMENTS)
_MOST_MOVES, _MOST_COPIED = 32, 16
_PAST_ANY_RANGE = 1 << 17


def required(node: Node, index: int) -> Value:
    if (value := node.input(index)) is None:
        raise DeclinedError("an input is missing")
    return value


def known_shape(value: Value) -> tuple[int, ...]:
    if value.shape is None:
        raise DeclinedError("the shape of an operand is unknown")
    return value.shape


def made_by(value: Value | None, op_type: str) -> Node | None:
    return value.producer if value and value.producer and value.producer.op_type == op_type else None


@dataclass(frozen=True)
class Grid:
    """What each integer stands for: `(integer - zero) * scale`."""

    scale: Value
    zero: Value | None
    axis: int = 1
    block: int = 0

    @staticmethod
    def of(node: Node) -> "Grid":
        """That of a QuantizeLinear or a DequantizeLinear."""
        return Grid(required(node, 1), node.input(2), node.attrs.get("axis", 1), node.attrs.get("block_size", 0))

    @property
    def is_uniform(self) -> bool:
        return prod(self.scale.shape or ()) == 1 and prod((self.zero and self.zero.shape) or ()) == 1

    @property
    def numbers(self) -> tuple[float, float] | None:
        """The one scale and zero point, if they are stored."""
        if not self.is_uniform or self.scale.data is None:
            return None
        zero = self.zero.data if self.zero else np.zeros(())
        return None if zero is None else (float(self.scale.data.item()), float(zero.item()))

    def equals(self, other: "Grid") -> bool:
        return self == other or (self.numbers is not None and self.numbers == other.numbers)

    def spread(self, parameter: Tensor, over: Value) -> Tensor:
        """A scale or a zero point, in a shape that broadcasts over the tensor."""
        if prod(current(parameter.shape)) == 1:
            return parameter.reshape()
        shape = known_shape(over)
        axis = self.axis % max(len(shape), 1)
        if self.block:
            return parameter.take(axis, np.arange(shape[axis]) // self.block)
        return parameter.reshape(*parameter.shape, *[1] * (len(shape) - 1 - axis)) if parameter.rank == 1 else parameter

    def scales(self, draft: Draft, over: Value) -> Tensor:
        return self.spread(tensor(draft, self.scale).cast("float32"), over)

    def zeros(self, draft: Draft, over: Value) -> Tensor | None:
        if self.zero is None or (self.zero.stored and (data := self.zero.data) is not None and not data.any()):
            return None
        return self.spread(integers(draft, self.zero), over)

    def real(self, whole: Tensor, like: Value) -> Tensor:
        zeros = self.zeros(whole.draft, like)
        return (whole - zeros if zeros else whole) * self.scales(whole.draft, like)


def unpacked(packed: Tensor, bits: int) -> Tensor:
    """Bytes, held as floats, as the narrower integers along their last axis. The lowest bits come first."""
    if bits == 8:
        return packed
    rest, parts = packed.unsqueeze(-1), []
    for _ in range(8 // bits - 1):
        higher = (rest * 2.0**-bits).apply("Floor")
        parts.append(rest - higher * 2.0**bits)
        rest = higher
    *outer, length = current(packed.shape)
    return concat([*parts, rest], -1).reshape(*outer, length * 8 // bits)


def _nibbles(draft: Draft, value: Value) -> Tensor:
    """MNN's converter has no 4-bit type, so the same bytes of the file are declared as uint8."""
    if value.stored is None:
        raise DeclinedError("it computes on 4-bit integers")
    count, as_bytes = prod(known_shape(value)), pb.TensorProto()
    as_bytes.CopyFrom(value.stored)
    as_bytes.data_type, as_bytes.dims[:] = pb.TensorProto.UINT8, [(count + 1) // 2]
    packed = Tensor(draft, draft.add("Constant", [], fixed(*as_bytes.dims), {"value": as_bytes}), "uint8")
    whole = unpacked(packed.cast("float32"), 4).narrow(0, 0, count)
    if value.dtype == "int4":
        whole -= (whole * 0.125).apply("Floor") * 16
    return whole.reshape(*known_shape(value))


def _range(quantiser: Node) -> tuple[int, int]:
    zero = quantiser.input(2)
    dtype = zero.dtype if zero else DTYPES.get(quantiser.attrs.get("output_dtype") or pb.TensorProto.UINT8, "")
    if dtype not in _RANGES:
        raise DeclinedError(f"it quantises to {dtype}")
    return _RANGES[dtype]


def nearest(x: Tensor) -> Tensor:
    """Halves go to the even number, where MNN's Round takes them away from zero."""
    x = x.clip(-_PAST_ANY_RANGE, _PAST_ANY_RANGE)
    up, down = (x + 0.5).apply("Floor"), (x - 0.5).apply("Ceil")
    return up - (up - down) * (up - (up * 0.5).apply("Floor") * 2)


def wrapped(x: Tensor, dtype: str) -> Tensor:
    """Integers brought into the range of a byte as ONNX does it, since MNN's Cast may saturate."""
    if dtype == "int8":
        return wrapped(x + 128, "uint8") - 128
    remainder = x - x / 256 * 256
    return remainder + (remainder < 0).cast(x.dtype) * 256


def rounded(draft: Draft, quantiser: Node) -> Tensor:
    """The integers of a QuantizeLinear, as floats."""
    x, grid = required(quantiser, 0), Grid.of(quantiser)
    steps = nearest(tensor(draft, x).cast("float32") / grid.scales(draft, x))
    return (steps + grid.zeros(draft, x)).clip(*_range(quantiser))


def rounded_dynamically(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The three results of a DynamicQuantizeLinear, as floats."""
    low, high = (x.op(f"Reduce{end}", [], (), {"keepdims": 0}).apply(end, 0) for end in ("Min", "Max"))
    scale = ((high - low) / 255).where(high > low, 1)
    zero = nearest(low.apply("Neg") / scale)
    return (nearest(x / scale) + zero).clip(0, 255), scale, zero


def integers(draft: Draft, value: Value) -> Tensor:
    """As floats, rounded as the model rounds them. MNN's own quantisers hold them in another way than ONNX's."""
    if quantiser := made_by(value, "QuantizeLinear"):
        return rounded(draft, quantiser)
    if quantiser := made_by(value, "DynamicQuantizeLinear"):
        return rounded_dynamically(tensor(draft, required(quantiser, 0)))[quantiser.outputs.index(value)]
    if value.dtype in ("int4", "uint4"):
        return _nibbles(draft, value)
    if value.dtype.startswith("float"):
        raise DeclinedError(f"MNN has no {value.dtype} tensors")
    if value.stored and prod(value.shape or ()) <= _MOST_COPIED and value.data is not None:
        return constant(draft, value.data, "float32")  # the converter misreads how zero points are often stored
    return tensor(draft, value).cast("float32")


def quantiser_of(value: Value) -> tuple[Node, list[Value]] | None:
    """The quantiser of a tensor, and the results of the ops that have moved it since."""
    moved: list[Value] = []
    while (node := value.producer) and len(moved) < _MOST_MOVES and not value.constant:
        if node.op_type in ("QuantizeLinear", "DynamicQuantizeLinear") and value is node.outputs[0]:
            return node, moved[::-1]
        if node.domain or node.op_type not in _COMMUTING:
            break
        moved.append(value)
        value = required(node, 0)
    return None


def _clamped(draft: Draft, quantiser: Node) -> Tensor:
    """The quantiser's input within the range of its integers, into which a Relu is often folded."""
    source = required(quantiser, 0)
    x, grid, ends = tensor(draft, source).cast("float32"), Grid.of(quantiser), _range(quantiser)
    if grid.numbers:
        scale, zero = grid.numbers
        return x.clip(*sorted((end - zero) * scale for end in ends))
    low, high = (grid.real(constant(draft, end, "float32"), source) for end in ends)
    return x.apply("Max", low).apply("Min", high)


def _moved(x: Tensor, result: Value, grid: Grid) -> Tensor:
    draft, node = x.draft, result.producer
    assert node
    others = [draft.read(value) if value else None for value in node.inputs[1:]]
    if node.op_type == "Pad" and node.attrs.get("mode", "constant") == "constant":
        filler = node.input(2)
        whole = integers(draft, filler) if filler else constant(draft, 0, "float32")
        others[1:2] = [grid.real(whole, result).view]
    shapes = [fixed(*value.shape or ()) for value in node.outputs]
    views = draft.add_several(node.op_type, [x.view, *others], shapes, node.attrs)
    return replace(x, view=views[node.outputs.index(result)])


def dequantised(draft: Draft, value: Value, grid: Grid) -> Tensor:
    """What the integers stand for. An activation that the model quantises itself is clamped, but not rounded."""
    if found := quantiser_of(value):
        quantiser, moved = found
        dynamic = quantiser.op_type == "DynamicQuantizeLinear"
        own = Grid(quantiser.outputs[1], quantiser.outputs[2]) if dynamic else Grid.of(quantiser)
        if own.equals(grid) and (grid.is_uniform or not moved):
            x = tensor(draft, required(quantiser, 0)) if dynamic else _clamped(draft, quantiser)
            for result in moved:
                x = _moved(x, result, grid)
            return x
    return grid.real(integers(draft, value), value)
