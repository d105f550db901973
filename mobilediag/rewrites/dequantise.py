"""The ops of a quantised model in floating point."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import DeclinedError, current, fixed
from mobilediag.rewrites.engine.draft import Draft, Rewrite, qualified_type
from mobilediag.rewrites.engine.tensors import Tensor, given, optional, tensor, views
from mobilediag.rewrites.parts.quantisation import (
    Grid,
    dequantised,
    integers,
    known_shape,
    made_by,
    required,
    rounded,
    rounded_dynamically,
    unpacked,
)

_CONTRIB = "com.microsoft."


def _give(result: Tensor, index: int = 0) -> None:
    """Past an op of another domain the model's types are guesses, so `Tensor.output` would cast wrongly."""
    if result.draft.is_used(index):
        result.draft.set_output(result.view, index, here=True)


def _op(op_type: str, x: Tensor, *others: Tensor | None, **attrs: Any) -> Tensor:
    return x.op(op_type, others, fixed(*x.draft.node.outputs[0].shape or ()), attrs)


def _replace_with(op_type: str, x: Tensor, *others: Tensor | None) -> None:
    """An op with the same attributes and outputs. A fused one is left to its own rewrite in the next round."""
    draft, inputs = x.draft, views([x, *others])
    for index, view in enumerate(draft.add_several(op_type, inputs, [()] * len(draft.node.outputs), draft.node.attrs)):
        _give(replace(x, view=view), index)


def _weights(draft: Draft, index: int, scale: int, zero: int, axis: int) -> Tensor:
    node = draft.node
    return dequantised(draft, required(node, index), Grid(required(node, scale), node.input(zero), axis))


def _operand(draft: Draft, index: int, axis: int = -1) -> Tensor:
    """An input that its scale and zero point follow. An activation is left to meet its quantiser in the next round."""
    if required(draft.node, index).constant:
        return _weights(draft, index, index + 1, index + 2, axis)
    x, zero = given(draft, index), optional(draft, index + 2)
    return replace(x.op("DequantizeLinear", [given(draft, index + 1), zero], x.shape), dtype="float32")


def _requantise(y: Tensor, index: int) -> None:
    draft = y.draft
    scale, zero = optional(draft, index), optional(draft, index + 1)
    if scale and not zero:
        zero = y.like(0).cast(required(draft.node, 0).dtype)
    _give(_op("QuantizeLinear", y, scale, zero) if scale else y)


def _bias(draft: Draft, index: int) -> Tensor | None:
    """It counts in steps of the product of both operands' scales."""
    bias = optional(draft, index)
    return bias and bias.cast("float32") * (given(draft, 1) * given(draft, 4))


def _attrs(draft: Draft) -> dict[str, Any]:
    if draft.node.attrs.get("channels_last"):
        raise DeclinedError("its channels come last, as only onnxruntime's optimiser writes them")
    return {name: value for name, value in draft.node.attrs.items() if name not in ("channels_last", "opset")}


def _convolution(draft: Draft) -> None:
    _requantise(_op("Conv", _operand(draft, 0), _operand(draft, 3, axis=0), _bias(draft, 8), **_attrs(draft)), 6)


def _gemm(draft: Draft) -> None:
    attrs = _attrs(draft)
    weights, bias = _operand(draft, 3, axis=0 if attrs.get("transB") else 1), _bias(draft, 6)
    _requantise(_op("Gemm", _operand(draft, 0), weights, bias and bias * attrs.get("alpha", 1), **attrs), 7)


def _plain(draft: Draft, op_type: str, operands: int) -> None:
    inputs = [_operand(draft, 3 * place) for place in range(operands)]
    _requantise(_op(op_type, *inputs, **_attrs(draft)), 3 * operands)


def _softmax(draft: Draft) -> None:
    if (draft.node.attrs.get("opset", 13) < 13) != (draft.opset < 13) and draft.node.attrs.get("axis", -1) != -1:
        raise DeclinedError("it follows another opset than the model")
    _requantise(_op("Softmax", _operand(draft, 0), axis=draft.node.attrs.get("axis", -1)), 3)


def _concat(draft: Draft) -> None:
    _requantise(_op("Concat", *(_operand(draft, i) for i in range(2, len(draft.node.inputs), 3)), **_attrs(draft)), 0)


def _where(draft: Draft) -> None:
    _requantise(replace(_op("Where", given(draft), _operand(draft, 1), _operand(draft, 4)), dtype="float32"), 7)


def _only_reader(draft: Draft, node: Node | None, op_type: str) -> Node | None:
    readers = node.outputs[0].consumers if node and node.outputs[0] not in draft.samples.outputs else []
    return readers[0] if len(readers) == 1 and readers[0].op_type == op_type else None


def _scaling(draft: Draft) -> tuple[Node, Node, Value, Value] | None:
    """The Cast and the Mul that follow an integer product in dynamic quantisation, and each operand's scale."""
    cast = _only_reader(draft, draft.node, "Cast")
    scaled = _only_reader(draft, cast, "Mul")
    both = next(filter(None, (made_by(value, "Mul") for value in scaled.inputs)), None) if scaled else None
    if not (cast and scaled and both):
        return None
    quantiser, first, second = (
        made_by(draft.node.input(0), "DynamicQuantizeLinear"),
        required(both, 0),
        required(both, 1),
    )
    if (quantiser and quantiser.outputs[1] is second) or prod(first.shape or ()) > 1:
        first, second = second, first
    by_column = draft.node.op_type == "MatMulInteger" and len(second.shape or ()) == 1
    fits = prod(first.shape or ()) == 1 and (by_column or prod(second.shape or ()) == 1)
    return (cast, scaled, first, second) if fits else None


def _integer_product(draft: Draft, op_type: str, axis: int) -> None:
    node = draft.node
    x, weights = required(node, 0), required(node, 1)
    if scaling := _scaling(draft):
        cast, draft.node, scale, step = scaling
        draft.covers.append(cast)
        operands = [
            dequantised(draft, x, Grid(scale, node.input(2))),
            dequantised(draft, weights, Grid(step, node.input(3), axis)),
        ]
        _give(_op(op_type, *operands, **node.attrs).cast(step.dtype))
        return
    operands = []
    for value, zero, along in ((x, node.input(2), -2), (weights, node.input(3), axis)):
        whole, zeros = integers(draft, value), Grid(value, zero, along).zeros(draft, value)
        operands.append(whole - zeros if zeros else whole)
    sums = _op(op_type, *operands, **node.attrs)
    _give((sums if op_type == "MatMul" else (sums + 0.5).apply("Floor")).cast("int32"))  # Winograd's method is inexact


def _grid_by_block(draft: Draft, rows: int, blocks: int) -> tuple[Tensor, Tensor]:
    """[rows, blocks]: the scales of unsigned integers, and their zero points, which are stored packed."""
    bits, zero = draft.node.attrs.get("bits", 4), draft.node.input(3)
    scales = given(draft, 2).cast("float32").reshape(rows, blocks)
    if not zero:
        return scales, scales.like(np.full((1, blocks), 2 ** (bits - 1)))
    stored = tensor(draft, zero).cast("float32").reshape(rows, prod(known_shape(zero)) // rows)
    return scales, (unpacked(stored, bits) if zero.dtype == "uint8" else stored).narrow(1, 0, blocks)


def _blocks(codes: Tensor) -> Tensor:
    """[rows, blocks, block] of integers as the values of each row."""
    rows, blocks, block = current(codes.shape)
    scales, zeros = _grid_by_block(codes.draft, rows, blocks)
    return ((codes - zeros.unsqueeze(-1)) * scales.unsqueeze(-1)).reshape(rows, blocks * block)


def _block_product(draft: Draft) -> None:
    node, x = draft.node, given(draft)
    depth, columns, block, bits = (node.attrs.get(name, 4) for name in ("K", "N", "block_size", "bits"))
    if bits not in (2, 4, 8):
        raise DeclinedError("its integers straddle bytes")
    blocks = -(-depth // block)
    codes = unpacked(given(draft, 1).cast("float32").reshape(columns, blocks, block * bits // 8), bits)
    if groups := optional(draft, 4):  # GPTQ names the block whose scale each row takes
        scales, zeros = (each.take(1, groups.narrow(0, 0, depth)) for each in _grid_by_block(draft, columns, blocks))
        weights = (codes.reshape(columns, blocks * block).narrow(1, 0, depth) - zeros) * scales
    else:
        weights = _blocks(codes).narrow(1, 0, depth)
    weights = weights.swap().cast(required(node, 2).dtype)
    _give(replace(_op("MatMul", x, weights), dtype=weights.dtype) + optional(draft, 5))


def _block_lookup(draft: Draft) -> None:
    node = draft.node
    table, scale, axis = required(node, 0), required(node, 2), node.attrs.get("quantize_axis", 1)
    block = node.attrs.get("block_size", 128)
    if table.dtype == "uint8":
        *outer, _ = known_shape(table)
        codes = unpacked(given(draft).cast("float32"), node.attrs.get("bits", 4))
        width, blocks = codes.shape[-1].now, known_shape(scale)[-1]
        codes = codes.pad(-1, 0, blocks * block - width).reshape(prod(outer), blocks, block)
        rows = _blocks(codes).reshape(*outer, blocks * block)
        rows = rows.narrow(-1, 0, width)
    else:
        rows = dequantised(draft, table, Grid(scale, node.input(3), axis, block))
    _give(rows.cast(scale.dtype).take(node.attrs.get("gather_axis", 0), given(draft, 1)))


def _lstm(draft: Draft) -> None:
    node, matrices = draft.node, []
    for index, scale in ((1, 8), (2, 10)):
        directions = known_shape(required(node, index))[0]
        step, zero = (given(draft, i).cast("float32") for i in (scale, scale + 1))
        shape = (directions, 1, prod(known_shape(required(node, scale))) // directions)
        matrices.append(((given(draft, index).cast("float32") - zero.reshape(*shape)) * step.reshape(*shape)).swap())
    _replace_with("LSTM", given(draft), *matrices, *(optional(draft, index) for index in range(3, 8)))


def _attention(draft: Draft) -> None:
    x, weights = _weights(draft, 0, 3, 6, -1), _weights(draft, 1, 4, 7, -1)
    _replace_with(_CONTRIB + "Attention", x, weights, *(optional(draft, index) for index in (2, 5, 8)))


def _embedding(draft: Draft) -> None:
    tables = (_weights(draft, i, i + 6, i + 11, -1) if draft.node.input(i) else None for i in range(2, 7))
    _replace_with(_CONTRIB + "EmbedLayerNormalization", given(draft), optional(draft, 1), *tables, optional(draft, 7))


def _dequantize(draft: Draft) -> None:
    grid = Grid.of(draft.node)
    _give(dequantised(draft, required(draft.node, 0), grid).cast(grid.scale.dtype))


def _quantize_dynamically(draft: Draft) -> None:
    for index, result in enumerate(rounded_dynamically(given(draft))):
        result.output(index)


def _fused_product(draft: Draft, x: Tensor, weights: Tensor, bias: int) -> None:
    _give(_op("MatMul", x, weights) + optional(draft, bias))


_Form = Callable[[Draft], None]
_OPERATORS: dict[str, _Form] = {
    "QLinearConv": _convolution,
    "QLinearMatMul": lambda draft: _plain(draft, "MatMul", 2),
    "MatMulInteger": lambda draft: _integer_product(draft, "MatMul", -1),
    "ConvInteger": lambda draft: _integer_product(draft, "Conv", 0),
}
_CONTRIB_OPERATORS: dict[str, _Form] = {
    "QLinearConv": _convolution,
    "QGemm": _gemm,
    "QLinearAdd": lambda draft: _plain(draft, "Add", 2),
    "QLinearMul": lambda draft: _plain(draft, "Mul", 2),
    "QLinearSigmoid": lambda draft: _plain(draft, "Sigmoid", 1),
    "QLinearLeakyRelu": lambda draft: _plain(draft, "LeakyRelu", 1),
    "QLinearAveragePool": lambda draft: _plain(draft, "AveragePool", 1),
    "QLinearGlobalAveragePool": lambda draft: _plain(draft, "GlobalAveragePool", 1),
    "QLinearSoftmax": _softmax,
    "QLinearConcat": _concat,
    "QLinearWhere": _where,
    "MatMulNBits": _block_product,
    "GatherBlockQuantized": _block_lookup,
    "DynamicQuantizeLSTM": _lstm,
    "QAttention": _attention,
    "QEmbedLayerNormalization": _embedding,
    "DynamicQuantizeMatMul": lambda draft: _fused_product(draft, given(draft), _weights(draft, 1, 2, 3, -1), 4),
    "MatMulIntegerToFloat": lambda draft: _fused_product(
        draft, _weights(draft, 0, 2, 4, -2), _weights(draft, 1, 3, 5, -1), 6
    ),
}
# In this order each stage leaves only ops of later ones, and only a quantiser that is still read is spelled out.
STAGES: tuple[dict[str, _Form], ...] = (
    _OPERATORS | {_CONTRIB + name: form for name, form in _CONTRIB_OPERATORS.items()},
    dict.fromkeys(("DequantizeLinear", _CONTRIB + "DequantizeLinear"), _dequantize),
    dict.fromkeys(("QuantizeLinear", _CONTRIB + "QuantizeLinear"), lambda draft: rounded(draft, draft.node).output())
    | {"DynamicQuantizeLinear": _quantize_dynamically},
)
_FORMS = {name: form for stage in STAGES for name, form in stage.items()}


def _write(draft: Draft) -> None:
    _FORMS[qualified_type(draft.node)](draft)
    draft.altered, draft.exact = set(draft.results.values()), False


REWRITE = Rewrite(
    "dequantise",
    "Compute in floating point, and quantise the weights again with MNN's --weightQuantBits 8.",
    set(_FORMS),
    _write,
    any_shape=True,
)
