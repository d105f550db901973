"""Ops that take or produce indices."""

from dataclasses import replace
from math import prod

from mobilediag.convert.build import binary, cast, reduce, reshape, same_shape, scalar, split, unary, unsqueeze, weights
from mobilediag.convert.net import Net, NetTensor
from mobilediag.convert.translate.call import Call, Translation, direct

_FEW_INDICES = 2  # lowering reads the indices of a Gather only up to this many


def _wrapped(net: Net, indices: NetTensor, lengths: NetTensor) -> NetTensor:
    """MNN's kernels take no negative indices, so the converter adds the length and takes the remainder."""
    return binary(net, "MOD", binary(net, "ADD", indices, lengths), lengths)


def _gather(net: Net, call: Call) -> list[NetTensor]:
    source, indices, axis = call[0], call[1], call.attr("axis", 0)
    length = source.shape[axis] if source.shape else 0
    axis = axis % len(source.shape) if source.shape else axis
    data = indices.contents() if indices.constant and indices.size <= _FEW_INDICES else None
    if net.traits.assumes_usual_cases:
        indices.data = indices.data if data is None else data
        return call.emit(net, "GatherV2", [source, indices, net.constant(axis)])
    if indices.constant:
        data = data % length if data is not None and length else data
        copy = replace(indices, data=data, source=None, producer=None, uses=0)
        indices = net.from_shapes(copy, indices, source)
    else:
        indices = _wrapped(net, indices, net.from_shapes(net.constant(min(length, 2**31 - 1)), source))
    return call.emit(net, "GatherV2", [source, indices, net.from_shapes(net.constant(axis), source)])


def _gather_nd(net: Net, call: Call) -> list[NetTensor]:
    indices, batch = call[1], call.attr("batch_dims", 0)
    if not batch:
        return call.emit(net, "GatherND", call.inputs)
    shape = indices.dims[:batch] + (1,) * (len(indices.dims) - batch)
    offsets = net.from_shapes(weights(net, shape, "int32"), indices, call[0])
    return call.emit(net, "GatherND", [call[0], binary(net, "ADD", indices, offsets)], {"axis": batch})


def _scatter_nd(net: Net, call: Call) -> list[NetTensor]:
    target, indices = call[0], call[1]
    if net.traits.wraps_scatter_indices and not net.traits.assumes_usual_cases:
        depth = indices.shape[-1] if indices.shape else 1
        indices = _wrapped(net, indices, net.from_shapes(weights(net, (depth,), "int32"), target, indices))
    shape = net.from_shapes(net.constant(target.shape or ()), target)
    return call.emit(net, "ScatterNd", [indices, call[2], shape, target])


def _scatter_elements(net: Net, call: Call) -> list[NetTensor]:
    # The converter reads only the first of these attributes that it meets.
    first = next((key for key in call.node.attrs if key in ("axis", "reduction")), "")
    reduction = {"add": "ADD", "mul": "MUL"}.get(call.attr("reduction"), -1) if first == "reduction" else -1
    return call.emit(net, "ScatterElements", [*call.inputs, net.constant(call.attr("axis", 0))], {"opType": reduction})


def _max_unpool(net: Net, call: Call) -> NetTensor:
    count, total = prod(call[0].dims), prod(call.dims)
    inputs = [reshape(net, call[1], (count, 1)), reshape(net, call[0], (count,)), net.constant([total])]
    return reshape(net, net.op("ScatterNd", inputs, (total,), dtype=call[0].dtype), call.dims, call[0])


def _positions(net: Net, mask: NetTensor, shape: tuple[int, int] | None) -> NetTensor:
    """The indices of the non-zero elements, whose number the converter never knows."""
    found = net.add("Where", [mask], [shape])[0]
    found.dtype, found.known = "int32", False
    return found


def _non_zero(net: Net, call: Call) -> list[NetTensor]:
    mask = binary(net, "NOTEQUAL", call[0], same_shape(net, "ZerosLike", call[0]))
    found = _positions(net, mask, (call.shape[1], call.shape[0]) if call.shape else None)
    return call.emit(net, "Transpose", [found, net.constant([1, 0])])


def _compress(net: Net, call: Call) -> list[NetTensor]:
    source, axis = call[0], call.attr("axis", 0)
    if "axis" not in call.node.attrs and source.shape is not None:
        source = reshape(net, source, (source.size,))
    if (mask := call[1].contents()) is not None:
        return call.emit(net, "GatherV2", [source, net.constant(mask.nonzero()[0]), net.constant(axis)])
    count = call.shape[axis] if call.shape else None
    found = _positions(net, call[1], None if count is None else (count, 1))
    flat = net.op("Reshape", [found], None if count is None else (count,), {"dims": [-1], "dimType": "NCHW"})
    return call.emit(net, "GatherV2", [source, flat, net.constant(axis)])


def _arg_extreme(net: Net, call: Call) -> NetTensor:
    source, axis = call[0], call.attr("axis", 0)
    shape = source.shape and tuple(size for i, size in enumerate(source.shape) if i != axis % len(source.shape))
    found = net.op(call.node.op_type, [source], shape, {"axis": axis, "topK": 1}, "int32")
    return net.op("Unsqueeze", [found], call.shape, {"squeezeDims": [axis]}) if call.attr("keepdims", 1) else found


def _top_k(net: Net, call: Call) -> list[NetTensor]:
    source, axis = call[0], call.attr("axis", -1)
    axis = axis % len(source.dims) if source.has_info else axis
    inputs = [source, call.optional(1) or net.constant(call.attr("k")), net.constant(axis)]
    return call.emit(net, "TopKV2", inputs, {"sorted": True, "largest": bool(call.attr("largest", 1))})


def _one_hot(net: Net, call: Call) -> list[NetTensor]:
    off, on = split(net, call[2], [1, 1], 0)
    return call.emit(net, "OneHot", [call[0], call[1], on, off], {"axis": call.attr("axis", -1)})


def _loss(net: Net, call: Call) -> list[NetTensor]:
    scores, labels, class_weights = call[0], call[1], call.optional(2)
    classes = net.from_shapes(net.constant([scores.dims[1]]), scores)
    mask = net.op("OneHot", [labels, classes, scalar(net, 1), scalar(net, 0)], scores.shape, {"axis": 1}, "float32")
    counted = unsqueeze(net, binary(net, "NOTEQUAL", labels, call.attr("ignore_index", -1)), 1)
    mask = binary(net, "MUL", mask, cast(net, counted, "float32"))
    if call.node.op_type == "SoftmaxCrossEntropyLoss":
        scores = unary(net, "LOG", same_shape(net, "Softmax", scores, {"axis": 1}))
    terms = scores
    if class_weights:
        terms = binary(net, "MUL", terms, reshape(net, class_weights, scores.dims[1:2] + (1,) * (len(scores.dims) - 2)))
    loss = reduce(net, "SUM", binary(net, "MUL", mask, unary(net, "NEG", terms)), [1], keep=False)
    reduction = call.attr("reduction", "mean")
    return [loss if reduction == "none" else reduce(net, reduction.upper(), loss, (), keep=False), scores]


TRANSLATIONS: dict[str, Translation] = {
    "Gather": _gather,
    "GatherND": _gather_nd,
    "GatherElements": lambda net, call: call.emit(
        net, "GatherElements", [*call.inputs, net.constant(call.attr("axis", 0))]
    ),
    "ScatterND": _scatter_nd,
    "Scatter": _scatter_elements,
    "ScatterElements": _scatter_elements,
    "MaxUnpool": _max_unpool,
    "NonZero": _non_zero,
    "Compress": _compress,
    "Unique": direct("Unique"),
    "NonMaxSuppression": direct("NonMaxSuppressionV2"),
    "ArgMax": _arg_extreme,
    "ArgMin": _arg_extreme,
    "TopK": _top_k,
    "OneHot": _one_hot,
    "SoftmaxCrossEntropyLoss": _loss,
    "NegativeLogLikelihoodLoss": _loss,
}
