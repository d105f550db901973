"""The output types of onnxruntime's own ops, for which ONNX has no schema, and of optionals that hold a tensor."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.fold import scalar
from mobilediag.ir.sizes import Shape
from mobilediag.ir.source import Node

Typed = tuple[str, Shape | None]
_Rule = Callable[[Node], list[Shape]]


def _shape(node: Node, index: int = 0) -> Shape:
    value = node.input(index)
    if value is None or value.shape is None:
        raise LookupError(index)
    return value.shape


def _past(node: Node, index: int) -> int:
    return _shape(node, index)[-2] if node.input(index) else 0


def _same(node: Node) -> list[Shape]:
    return [_shape(node)]


def _with_statistics(node: Node) -> list[Shape]:
    x = _shape(node)
    return [x, (*x[:-1], 1), (*x[:-1], 1), x]


def _embedding(node: Node) -> list[Shape]:
    y = (*_shape(node), _shape(node, 2)[1])
    return [y, y[:1], y]


def _product(a: Shape, b: Shape) -> list[Shape]:
    return [(*np.broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))]


def _fused_product(node: Node) -> list[Shape]:
    def arranged(shape: Shape, side: str) -> Shape:
        if node.attrs.get(f"transBatch{side}"):
            shape = (*shape[1:-1], shape[0], shape[-1])
        return (*shape[:-2], *shape[-2:][::-1]) if node.attrs.get(f"trans{side}") else shape

    return _product(arranged(_shape(node), "A"), arranged(_shape(node, 1), "B"))


def _attention(node: Node, past: int = 4) -> list[Shape]:
    batch, length, _ = _shape(node)
    width, heads = node.attrs.get("qkv_hidden_sizes", [_shape(node, 1)[1] // 3])[-1], node.attrs["num_heads"]
    return [(batch, length, width), (2, batch, heads, _past(node, past) + length, width // heads)]


def _multi_head(node: Node) -> list[Shape]:
    heads = node.attrs["num_heads"]
    caches = [
        shape if len(shape) == 4 else (shape[0], heads, _past(node, 6) + shape[1], shape[2] // heads)
        for shape in (_shape(node, 1), _shape(node, 2))
    ]
    return [(*_shape(node)[:2], heads * caches[1][3]), *caches]


def _group_query(node: Node) -> list[Shape]:
    (batch, length, width), heads, groups = _shape(node), node.attrs["num_heads"], node.attrs["kv_num_heads"]
    size, total = width // (heads if node.input(1) else heads + 2 * groups), scalar(node.input(6))
    caches = [] if total is None else [(batch, groups, max(total, _past(node, 3)), size)] * 2
    return [(batch, length, heads * size), *caches]


def _linear_attention(node: Node) -> list[Shape]:
    (batch, length, width), heads, groups = _shape(node), node.attrs["q_num_heads"], node.attrs["kv_num_heads"]
    size, window = _shape(node, 2)[2] // groups, node.attrs.get("state_window")
    state = (batch, groups, width // heads, size)
    return [(batch, length, max(heads, groups) * size), (window, *state) if window else state]


_MICROSOFT: Mapping[str, _Rule] = {
    **dict.fromkeys(("Gelu", "BiasGelu", "FastGelu", "QuickGelu", "BiasAdd", "RotaryEmbedding", "GroupNorm"), _same),
    **dict.fromkeys(("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"), _with_statistics),
    **dict.fromkeys(("FusedMatMul", "TransposeMatMul", "FusedGemm", "GemmFastGelu"), _fused_product),
    "DynamicQuantizeMatMul": _fused_product,
    "MatMulNBits": lambda node: [(*_shape(node)[:-1], node.attrs["N"])],
    "BiasSplitGelu": lambda node: [(*_shape(node)[:-1], _shape(node)[-1] // 2)],
    "EmbedLayerNormalization": _embedding,
    "QEmbedLayerNormalization": _embedding,
    "Attention": _attention,
    "QAttention": lambda node: _attention(node, past=8),
    "MultiHeadAttention": _multi_head,
    "GroupQueryAttention": _group_query,
    "LinearAttention": _linear_attention,
}
CONTRIB: Mapping[tuple[str, str], _Rule] = {
    **{("com.microsoft", name): rule for name, rule in _MICROSOFT.items()},
    ("", "SimplifiedLayerNormalization"): _with_statistics,
    ("", "Optional"): _same,
    ("", "OptionalGetElement"): _same,
}
_TYPED_LIKE = {"EmbedLayerNormalization": 2, "QEmbedLayerNormalization": 8, "QAttention": 2}  # if not their first input


def contrib_types(node: Node) -> list[Typed]:
    """Empty for a node that doesn't fit its op, since no schema has checked it."""
    try:
        shapes = CONTRIB[node.domain, node.op_type](node)
    except (LookupError, ValueError, TypeError, ArithmeticError):
        return []
    embeds = node.op_type.endswith("EmbedLayerNormalization")
    like = node.input(_TYPED_LIKE.get(node.op_type, 0))
    if like is None or not all(isinstance(size, int) and size >= 0 for shape in shapes for size in shape):
        return []
    return [("int32" if embeds and index == 1 else like.dtype, shape) for index, shape in enumerate(shapes)]


def as_plain_conv(node: Node) -> Node:
    """A FusedConv without what was fused into it, which has the same shape."""
    attributes = [each for each in node.proto.attribute if not each.name.startswith("activation")]
    proto = pb.NodeProto(op_type="Conv", input=node.proto.input[:2], output=node.proto.output, attribute=attributes)
    return replace(node, op_type="Conv", domain="", opset=11, inputs=node.inputs[:2], proto=proto)
