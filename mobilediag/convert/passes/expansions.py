"""Ops that the converter writes out as convolutions with movement around them."""

from functools import partial, reduce
from math import prod

from mobilediag.convert.build import (
    binary,
    bounded,
    clamp,
    concat,
    dense,
    reshape,
    same_shape,
    split_evenly,
    squeeze,
    stack,
    transpose,
    unsqueeze,
    unstack,
)
from mobilediag.convert.net import Net, NetOp, NetTensor, Params, named
from mobilediag.convert.passes.convolutions import common
from mobilediag.convert.passes.layouts import conversion
from mobilediag.convert.passes.rules import Rule
from mobilediag.convert.translate.convolution import embeddable
from mobilediag.ir.half import HALF_MAX
from mobilediag.ir.sizes import Shape

_FEW_OUTPUTS_PER_GROUP = 4


def _convolve(
    net: Net, op_type: str, inputs: list[NetTensor], shape: Shape, table: Params, name: str = ""
) -> NetTensor:
    result = net.add(op_type, inputs, [shape], {"common": table})[0]
    return named(result, name) if name else result


def _activated(net: Net, tensor: NetTensor, table: Params) -> NetTensor:
    if table.get("relu"):
        return same_shape(net, "ReLU", tensor, {"slope": 0.0})
    return clamp(net, tensor, 0.0, 6.0) if table.get("relu6") else tensor


def _matmul_as_convolution(net: Net, op: NetOp) -> NetTensor | None:
    source, weight = op.inputs[:2]
    if not net.traits.matmul_to_convolution:
        return None
    if not embeddable(weight) or len(weight.dims) not in (1, 2) or not all(tensor.readable for tensor in op.inputs[2:]):
        return None
    if weight.dtype == "int32" or not source.dims or len(source.dims) == len(weight.dims) == 1:
        return None
    depth, columns = (*weight.dims, 1)[:2][:: -1 if op.params.get("transposeB") else 1]
    vector = source.has_info and len(source.dims) == 1
    source = unsqueeze(net, source, 0) if vector else source
    op_type = "ConvInt8" if weight.dtype == "int8" else "Convolution"
    if op.params.get("transposeA") and len(source.dims) > 1:
        outer, rows = source.dims[:-2], source.dims[-1]
        pixels = reshape(net, source, (prod(outer), depth, rows, 1), source)
        table = {"inputCount": depth, "outputCount": columns}
        result, shape = _convolve(net, op_type, [pixels], (prod(outer), columns, rows, 1), table), (*outer, rows)
    else:
        result, shape = dense(net, source, depth, columns, op_type), source.dims[:-1]
    result.dtype = op.outputs[0].dtype
    result = conversion(net, named(result, f"{op.outputs[0].name}__matmul_converted"), "NC4HW4", "NCHW")
    result = reshape(net, result, (*shape, columns), source)
    if vector or len(weight.dims) == 1:
        return squeeze(net, result, 0 if vector else len(shape))
    return result


def _planar(table: Params) -> Params:
    """The 2-D convolution that a 3-D one applies to each depth of its kernel."""
    planar = {key: table[key] for key in ("inputCount", "outputCount", "group")}
    for key in ("kernel", "stride", "dilate"):
        planar |= {f"{key}Y": table[f"{key}s"][1], f"{key}X": table[f"{key}s"][2]}
    return planar | {"pads": table["pads"][1:3] + table["pads"][4:], "padMode": "CAFFE"}


def _along_depth(table: Params) -> Params:
    """A window that slides over the depth, with each plane as one row."""
    window = {f"{key}Y": table[f"{key}s"][0] for key in ("kernel", "stride", "dilate")}
    return {"common": window | {"pads": [table["pads"][0], 0, table["pads"][3], 0]}}


def _convolution_3d(net: Net, op: NetOp) -> NetTensor | None:
    if op.type not in net.traits.flattened_3d:
        return None
    net.rebuild(op)
    source, table = op.inputs[0], common(op)
    batch, channels, depth, height, width = source.dims
    _, outputs, new_depth, *plane = op.outputs[0].dims
    taps = bounded(table["kernels"][0])
    planes = reshape(net, source, (1, batch * channels, depth, height * width), source)
    unfolded = net.op("Im2Col", [planes], (batch * channels * taps, new_depth * height * width), _along_depth(table))
    windows = reshape(net, unfolded, (batch, channels * taps, new_depth, height, width), source)
    windows = transpose(net, windows, (0, 2, 1, 3, 4))
    windows = reshape(net, windows, (batch * new_depth, channels, taps, height, width), source)
    shape = (batch * new_depth, outputs, *plane)
    terms = [
        _convolve(net, "Convolution", [window], shape, _planar(table), f"{op.name}__{tap}")
        for tap, window in enumerate(unstack(net, windows, 2))
    ]
    total = _activated(net, net.op("Eltwise", terms, shape, {"type": "SUM"}) if taps > 1 else terms[0], table)
    return transpose(net, reshape(net, total, (batch, new_depth, outputs, *plane), source, total), (0, 2, 1, 3, 4))


def _deconvolution_3d(net: Net, op: NetOp) -> NetTensor | None:
    if op.type not in net.traits.flattened_3d:
        return None
    net.rebuild(op)
    source, table = op.inputs[0], common(op)
    batch, channels, depth, height, width = source.dims
    _, outputs, new_depth, *plane = op.outputs[0].dims
    taps = bounded(table["kernels"][0])
    planes = reshape(net, transpose(net, source, (0, 2, 1, 3, 4)), (batch * depth, channels, height, width), source)
    shape = (batch * depth, outputs, *plane)
    terms = [_convolve(net, "Deconvolution", [planes], shape, _planar(table), f"{op.name}__{i}") for i in range(taps)]
    columns = reshape(net, stack(net, terms), (taps, batch, depth, outputs, *plane), source, terms[0])
    columns = transpose(net, columns, (1, 3, 0, 2, 4, 5))
    columns = reshape(net, columns, (batch, outputs * taps, depth * prod(plane)), source)
    size = net.from_shapes(net.constant([new_depth, prod(plane)]), source)
    folded = net.op("Col2Im", [columns, size], (batch, outputs, new_depth, prod(plane)), _along_depth(table))
    return _activated(net, reshape(net, folded, op.outputs[0].dims, source), table)


def _small_groups(net: Net, op: NetOp) -> NetTensor | None:
    """Many groups of few channels: one depthwise convolution for each pair of an input and an output channel."""
    groups = op.params.get("common", {}).get("group", 1)
    if groups < 2 or not net.traits.small_groups_as_depthwise:
        return None
    source, table = op.inputs[0], common(op)
    inputs, outputs = table["inputCount"] // groups, table["outputCount"] // groups
    if outputs >= min(_FEW_OUTPUTS_PER_GROUP, groups) or inputs >= groups or table["padMode"] != "CAFFE":
        return None
    if len(op.inputs) > 1 or len(source.dims) != 4:
        return None
    batch, _, *plane = op.outputs[0].dims
    bounded(inputs * outputs)
    if op.outputs[0] in net.unnamed and net.is_result(op.outputs[0]):
        net.note_fault("renamed-output", f"{op.outputs[0].name} is left without a name")
    channels = reshape(net, source, (batch, groups, inputs, *source.dims[2:]), source)
    parts = unstack(net, transpose(net, channels, (2, 0, 1, 3, 4)), 0)
    depthwise = table | {"inputCount": groups, "outputCount": groups, "relu": False, "relu6": False}
    sums = []
    for _ in range(outputs):
        terms = [_convolve(net, "ConvolutionDepthwise", [part], (batch, groups, *plane), depthwise) for part in parts]
        sums.append(reduce(partial(binary, net, "ADD"), terms))
    interleaved = transpose(net, stack(net, sums), (1, 2, 0, 3, 4))
    result = reshape(net, interleaved, op.outputs[0].dims, source, interleaved)
    return clamp(net, result, 0.0, float(HALF_MAX)) if table.get("relu") else _activated(net, result, table)


def _split_groups(net: Net, op: NetOp) -> NetTensor | None:
    """One convolution per group, between a Slice and a Concat."""
    table = op.params.get("common", {})
    if "inputCount" not in table:
        return None
    groups, inputs, outputs = table.get("group", 1), table["inputCount"], table["outputCount"]
    if groups == inputs == outputs and op.type != "Convolution3D":
        return net.add(f"{op.type}Depthwise", list(op.inputs), [op.outputs[0].shape], op.params)[0]
    if groups < 2 or inputs % groups or outputs % groups or (op.inputs[1:] and not net.traits.splits_runtime_weights):
        return None
    batch, _, *plane = op.outputs[0].dims
    parts = [split_evenly(net, tensor, groups, 0 if index else 1) for index, tensor in enumerate(op.inputs)]
    named(parts[0][0], f"{op.name}_____slice")
    share = table | {"group": 1, "inputCount": inputs // groups, "outputCount": outputs // groups}
    shape = (batch, outputs // groups, *plane)
    results = [
        _convolve(net, op.type, list(given), shape, share, f"{op.name}__group__{index}")
        for index, given in enumerate(zip(*parts, strict=True))
    ]
    return concat(net, results, 1)


SMALL_GROUPS = Rule(("Convolution",), _small_groups)
RULES = (
    Rule(("MatMul",), _matmul_as_convolution),
    Rule(("Convolution3D",), _convolution_3d),
    Rule(("ConvTranspose3D",), _deconvolution_3d),
)
GROUP_RULES = (Rule(("Convolution", "Deconvolution", "Convolution3D"), _split_groups),)
