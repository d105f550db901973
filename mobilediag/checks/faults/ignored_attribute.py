"""ONNX attributes, optional inputs and defaults that MNN's converter drops without failing.

A .mnn file keeps no trace of them, so this rule reads ONNX only.
"""

from collections.abc import Callable, Iterator
from math import prod

import numpy as np

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import FAILS, Fault, WrongResults, on_nodes
from mobilediag.checks.nodes import input_shape, integers, output_shape
from mobilediag.ir.source import Node, Value
from mobilediag.results import Severity, Suggestion

_COMPOSITE_REDUCTIONS = {
    "ReduceL1": "ReduceSum(Abs(x), {axes})",
    "ReduceL2": "Sqrt(ReduceSum(Mul(x, x), {axes}))",
    "ReduceLogSum": "Log(ReduceSum(x, {axes}))",
    "ReduceLogSumExp": "Log(ReduceSum(Exp(x), {axes}))",
    "ReduceSumSquare": "ReduceSum(Mul(x, x), {axes})",
}
_SEQUENCE_FIRST: dict[str, tuple[object, ...]] = {"direction": ("forward", "bidirectional"), "layout": (0,)}
# Attributes that the converter never reads, with the values for which that makes no difference.
_UNREAD: dict[str, dict[str, tuple[object, ...]]] = {
    "LSTM": _SEQUENCE_FIRST,
    "RNN": _SEQUENCE_FIRST,
    "Unique": {"axis": ()},
    "Resize": {
        "exclude_outside": (0,),
        "keep_aspect_ratio_policy": ("stretch",),
        "coordinate_transformation_mode": (
            "half_pixel",
            "pytorch_half_pixel",
            "tf_half_pixel_for_nn",
            "align_corners",
            "asymmetric",
        ),
    },
}
_NEVER_NEGATIVE = ("Abs", "Relu", "Exp", "Sqrt", "Sigmoid", "Softmax", "Softplus")
_SMALL_VARIANCE = 1e-3  # below this, ONNX's default epsilon changes the result by more than 0.5%
_PIXELS_TRIED = 4096
_PLAIN_REDUCTIONS = ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd")


def _dropped(kind: str, node: Node, what: str, detail: str, remedy: Suggestion, severity: Severity = "error") -> Fault:
    return Fault(kind, f"MNN ignores {what} of {node.op_type}.", detail, remedy, severity=severity)


def _unread_attributes(node: Node) -> Iterator[Fault]:
    for name, harmless in _UNREAD.get(node.op_type, {}).items():
        if name in node.attrs and node.attrs[name] not in harmless:
            remedy = Suggestion("Do without it, or build what it does from other ops.")
            yield _dropped("unread-attribute", node, f"the {name}", f"{name} is {node.attrs[name]}", remedy)


def _reduction(node: Node) -> Iterator[Fault]:
    shape, axes = input_shape(node), integers(node, 1, "axes")
    if node.attrs.get("noop_with_empty_axes") and not node.input(1) and prod(shape) > 1:
        remedy = Suggestion("Remove the node, which reduces nothing.")
        yield _dropped("reduce-noop", node, "the noop_with_empty_axes", "it reduces over every axis", remedy)
    if node.op_type in _COMPOSITE_REDUCTIONS:
        spelled = _COMPOSITE_REDUCTIONS[node.op_type].format(axes=shape_text(axes or range(len(shape))))
        remedy = Suggestion(
            "Write it with ReduceSum, or export with opset 17 and an explicit keepdims.",
            f"y = {spelled}",
            "y = (x * x).sum(dim, keepdim=True).sqrt()" if node.op_type == "ReduceL2" else "",
        )
        if node.input(1) and prod(output_shape(node)) > 1:
            detail = f"it reduces over every axis, not over {shape_text(axes)}"
            yield _dropped("reduce-axes-input", node, "the axes input", detail, remedy)
        if "keepdims" not in node.attrs and shape:
            yield _dropped("reduce-keepdims", node, "the default keepdims", "the reduced axes are removed", remedy)


def _softmax(node: Node) -> Iterator[Fault]:
    shape, axis = input_shape(node), node.attrs.get("axis")
    if node.op_type == "LogSoftmax" and axis is None:
        remedy = Suggestion("State the axis.", f"y = LogSoftmax<axis={-1 if node.opset >= 13 else 1}>(x)")
        message = "MNN's converter reads past the attributes of a LogSoftmax that has no axis."
        yield Fault("log-softmax-default", message, "no axis attribute", remedy, FAILS)
    first = 1 if axis is None else axis
    if node.opset >= 13 or not -len(shape) <= first < len(shape):
        return
    used = -1 if axis is None else axis
    flattens = node.op_type == "Softmax" and axis is not None
    if first < -1 if flattens else prod(shape[first:]) != shape[used]:
        rows = shape_text((prod(shape[:first]), prod(shape[first:])))
        remedy = Suggestion(
            "Flatten first, as these opsets define it.",
            f"y = Reshape({node.op_type}<axis=1>(Reshape(x, {rows})), {shape_text(shape)})",
        )
        kind = "softmax-negative-axis" if flattens else "softmax-one-axis"
        detail = f"each {prod(shape[first:]):,} values from axis {first} on should be normalised together"
        yield _dropped(kind, node, "the flattening, before opset 13,", detail, remedy)


def _arg_extreme(node: Node) -> Iterator[Fault]:
    if node.attrs.get("select_last_index"):
        remedy = Suggestion(
            "If ties matter, reverse the axis with a Gather and subtract the result from its last index."
        )
        yield _dropped("last-index", node, "the select_last_index", "ties give the first index", remedy, "warning")


def _scatter(node: Node) -> Iterator[Fault]:
    reduction = node.attrs.get("reduction", "none")
    # Of ScatterElements' two attributes the converter reads whichever comes first.
    first = next((name for name in node.attrs if name in ("axis", "reduction")), "")
    if node.op_type == "ScatterElements" and first == "reduction" and node.attrs.get("axis"):
        remedy = Suggestion("Transpose the axis to the front, and leave the attribute out.")
        yield _dropped("scatter-reduction", node, "the axis", f"axis {node.attrs['axis']} becomes 0", remedy)
    if reduction != "none" and (node.op_type == "ScatterND" or first == "axis" or reduction not in ("add", "mul")):
        remedy = Suggestion(
            "For add and mul, use a ScatterElements on axis 0 with no axis attribute.",
            f'y = ScatterElements<reduction="{reduction}">(x, indices, updates)' if reduction in ("add", "mul") else "",
        )
        yield _dropped("scatter-reduction", node, "the reduction", f"updates overwrite, not {reduction}", remedy)


def _gather_nd(node: Node) -> Iterator[Fault]:
    batch = input_shape(node)[: node.attrs.get("batch_dims", 0)]
    if prod(batch) > 1 and prod(input_shape(node, 1)[-1:]) > 1:
        remedy = Suggestion("Put each item's batch position in front of its indices, and drop the attribute.")
        message = "MNN misapplies the batch_dims of a GatherND whose indices address several axes."
        yield Fault("batch-dims", message, f"batch axes {shape_text(batch)}", remedy)


def _grid_sample(node: Node) -> Iterator[Fault]:
    if "cubic" in node.attrs.get("mode", ""):
        remedy = Suggestion("Sample linearly.", pytorch='F.grid_sample(x, grid, mode="bilinear")')
        yield _dropped("grid-cubic", node, "the cubic mode", "another interpolation is used", remedy)
    if node.attrs.get("padding_mode") == "reflection":
        remedy = Suggestion(
            "Reflect the grid into [-1, 1] yourself, and use border padding.",
            pytorch='F.grid_sample(x, 1 - ((grid + 1) % 4 - 2).abs(), padding_mode="border")',
        )
        detail = "points outside the image take the border's value"
        yield _dropped("grid-reflection", node, "the reflection padding", detail, remedy, "warning")


def _rounding_matters(node: Node) -> bool:
    """Whether a nearest Resize picks any other pixel than it would under round_prefer_floor."""
    given = node.input(2)
    scales = given.data if given and given.data is not None and given.data.size == len(input_shape(node)) else None
    coordinates = node.attrs.get("coordinate_transformation_mode", "half_pixel")
    for axis, (length, result) in enumerate(zip(input_shape(node), output_shape(node), strict=False)):
        index = np.arange(min(result, _PIXELS_TRIED))
        scale = result / max(length, 1) if scales is None else float(scales[axis])
        if coordinates == "align_corners":
            at = index * (length - 1) / max(result - 1, 1)
        else:
            at = index / scale if coordinates == "asymmetric" else (index + 0.5) / scale - 0.5
        at = at.round(6).clip(0, length - 1)
        asked = np.ceil(at) if node.attrs["nearest_mode"] == "ceil" else np.floor(at + 0.5)
        if (asked != np.ceil(at - 0.5)).any():
            return True
    return False


def _resize(node: Node) -> Iterator[Fault]:
    mode, rounding = node.attrs.get("mode", "nearest"), node.attrs.get("nearest_mode", "")
    if mode == "nearest" and rounding in ("ceil", "round_prefer_ceil") and _rounding_matters(node):
        remedy = Suggestion("Use floor or round_prefer_floor, or pick the pixels with a Gather of constant indices.")
        yield _dropped("nearest-mode", node, "the nearest_mode", f"{rounding} becomes round_prefer_floor", remedy)
    shrinks = any(after < before for before, after in zip(input_shape(node), output_shape(node), strict=False))
    if node.attrs.get("antialias") and shrinks and mode != "nearest":
        remedy = Suggestion("Blur with an AveragePool first.", pytorch="F.interpolate(x, ..., antialias=False)")
        yield _dropped("unread-attribute", node, "the antialias", "it samples without filtering", remedy)
    rank = len(input_shape(node))
    if [axis % max(rank, 1) for axis in node.attrs.get("axes", range(rank))] != list(range(rank)):
        remedy = Suggestion("Give sizes for every axis.", f"y = Resize(x, , , {shape_text(output_shape(node))})")
        yield _dropped("unread-attribute", node, "the axes", f"axes {shape_text(node.attrs['axes'])}", remedy)
    centred = "half_pixel" in node.attrs.get("coordinate_transformation_mode", "half_pixel")
    grows = any(after > before for before, after in zip(input_shape(node), output_shape(node), strict=False))
    if mode == "cubic" and centred and grows:
        yield Fault(
            "cubic-border",
            "MNN's cubic Resize reads the first rows and columns one pixel off.",
            f"{shape_text(input_shape(node))} to {shape_text(output_shape(node))}",
            Suggestion("Resize linearly, or ahead of time if the input is a constant."),
            severity="warning",
        )


def _may_be_negative(value: Value | None) -> bool:
    if value is None or (value.producer and value.producer.op_type in _NEVER_NEGATIVE):
        return False
    return value.data is None or bool((value.data < 0).any())


def _mod(node: Node) -> Iterator[Fault]:
    if node.attrs.get("fmod") and node.outputs[0].dtype.startswith("float") and any(map(_may_be_negative, node.inputs)):
        remedy = Suggestion(
            "If operands can be negative, take the sign apart.", "y = Mul(Sign(a), Mod<fmod=1>(Abs(a), Abs(b)))"
        )
        detail = "the result is wrong where the operands' signs differ"
        yield _dropped("float-mod", node, "the fmod", detail, remedy, "warning")


def _split(node: Node) -> Iterator[Fault]:
    parts, axis = node.attrs.get("num_outputs"), node.attrs.get("axis", 0)
    if parts and not node.input(1) and input_shape(node)[axis] % parts:
        sizes = shape_text([(output.shape or input_shape(node))[axis] for output in node.outputs])
        remedy = Suggestion("Give the sizes.", f"... = Split<axis={axis}>(x, {sizes})", f"x.split({sizes}, {axis})")
        yield _dropped("uneven-split", node, "the uneven parts", f"the sizes should be {sizes}", remedy)


def _prelu(node: Node) -> Iterator[Fault]:
    slope, shape, rank = node.input(1), input_shape(node, 1), len(input_shape(node))
    own_axes = [axis for axis, size in enumerate(shape) if size > 1]
    axes = [axis + rank - len(shape) for axis in own_axes]
    if slope and slope.constant and axes and axes != [1] and rank > 1:
        remedy = Suggestion("Write it with plain arithmetic.", "y = Add(Relu(x), Mul(Min(x, 0), slope))")
        kind = "prelu-axis" if len(shape) == 1 or own_axes == [1] else "prelu-any-axis"
        yield _dropped(kind, node, "the slope's shape", f"applied along axis 1, not {shape_text(axes)}", remedy)


def _recurrent(node: Node) -> Iterator[Fault]:
    if node.op_type == "GRU" and not node.attrs.get("linear_before_reset"):
        remedy = Suggestion("Train the layer in the form that PyTorch uses, which is reset_after=True in Keras.")
        message = "MNN computes a GRU wrongly unless linear_before_reset is 1."
        yield Fault("reset-order", message, "linear_before_reset is 0", remedy)
    if node.op_type == "LSTM" and len(node.proto.output) < 3:
        remedy = Suggestion("Name all three outputs, even if nothing reads them.", "y, h, c = LSTM(...)")
        yield Fault(
            "short-lstm", "MNN's converter crashes on an LSTM without its third output.", "no Y_c", remedy, FAILS
        )


def _layer_norm(node: Node) -> Iterator[Fault]:
    axis, rank = node.attrs.get("axis", -1), len(input_shape(node))
    if axis >= 0 and len(node.outputs) == 1:
        remedy = Suggestion("Count the axis from the end.", f"y = LayerNormalization<axis={axis - rank}, ...>(x, ...)")
        yield _dropped("norm-positive-axis" if axis else "norm-first-axis", node, "the axis", f"axis {axis}", remedy)


def _default_epsilon(node: Node) -> Iterator[Fault]:
    if "epsilon" in node.attrs:
        return
    stored = node.input(4)  # a BatchNormalization's variances; an InstanceNormalization's depend on the data
    if stored is None or (stored.data is not None and (stored.data < _SMALL_VARIANCE).any()):
        remedy = Suggestion("State it.", f"y = {node.op_type}<epsilon=1e-5>(x, ...)")
        detail = "1e-10 is used for 1e-5, which shows where the variance is small"
        yield _dropped("default-epsilon", node, "the default epsilon", detail, remedy, "warning")


def _shrink(node: Node) -> Iterator[Fault]:
    kept = f"Cast<to=1>(Greater(Abs(x), {node.attrs.get('lambd', 0.5):g}))"
    spelled = f"y = Mul({kept}, Sub(x, Mul(Sign(x), {node.attrs.get('bias', 0):g})))"
    remedy = Suggestion("Write it with plain arithmetic.", spelled)
    yield Fault("shrink", "MNN computes Shrink wrongly.", "for negative values", remedy)


def _unique(node: Node) -> Iterator[Fault]:
    if node.attrs.get("sorted", 1):
        remedy = Suggestion("Sort the result with a TopK.")
        yield _dropped("unique-unsorted", node, "the sorted", "values come in order of appearance", remedy)
    else:
        remedy = Suggestion("Do without the order of appearance, or restore it in the app.")
        yield _dropped("unique-sorted", node, "the sorted", "values come sorted", remedy)


def _roi_align(node: Node) -> Iterator[Fault]:
    if node.attrs.get("mode") == "max":
        message = "MNN's RoiAlign takes the maximum of interpolated samples, and ONNX's that of their weighted corners."
        yield Fault("roi-maximum", message, "mode is max", Suggestion("Use mode avg."), severity="warning")


_DETECTORS: dict[str, Callable[[Node], Iterator[Fault]]] = {
    **dict.fromkeys((*_COMPOSITE_REDUCTIONS, *_PLAIN_REDUCTIONS), _reduction),
    **dict.fromkeys(("Softmax", "LogSoftmax"), _softmax),
    **dict.fromkeys(("ArgMax", "ArgMin"), _arg_extreme),
    **dict.fromkeys(("ScatterND", "ScatterElements"), _scatter),
    **dict.fromkeys(("BatchNormalization", "InstanceNormalization"), _default_epsilon),
    "GridSample": _grid_sample,
    "Resize": _resize,
    **dict.fromkeys(("GRU", "LSTM"), _recurrent),
    "GatherND": _gather_nd,
    "LayerNormalization": _layer_norm,
    "Mod": _mod,
    "RoiAlign": _roi_align,
    "Shrink": _shrink,
    "Unique": _unique,
    "PRelu": _prelu,
    "Split": _split,
}


def _faults(node: Node) -> Iterator[Fault]:
    yield from _unread_attributes(node)
    if node.op_type in _DETECTORS:
        yield from _DETECTORS[node.op_type](node)


RULE = WrongResults(
    "ignored-attribute",
    dict.fromkeys((*_DETECTORS, *_UNREAD), on_nodes(_faults)),
    lambda subject: isinstance(subject, Node) and bool(subject.attrs.get("batch_dims")),
)
check = RULE.check
