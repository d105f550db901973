"""Convolutions and pools whose windows MNN places or averages differently from ONNX."""

from collections.abc import Iterator

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import FAILS, Fault, WrongResults, on_nodes
from mobilediag.checks.nodes import Subject, input_shape, output_shape, type_of
from mobilediag.checks.windows import Window, explicit_pads, transposed_padding, windows
from mobilediag.ir.source import Node
from mobilediag.results import Suggestion

_SAME = ("SAME_UPPER", "SAME_LOWER")
_POOLS = ("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool", "Pooling3D")


def _misplaced(node: Node, pads: list[int], kind: str) -> Fault:
    return Fault(
        kind,
        f"MNN pads this {node.op_type} differently from what its auto_pad asks for.",
        f"{node.attrs['auto_pad']} means pads {shape_text(pads)}",
        Suggestion("Give the padding in place of auto_pad.", f"y = {node.op_type}<pads={shape_text(pads)}, ...>(x)"),
    )


def _auto_pad_faults(node: Node) -> Iterator[Fault]:
    axes, auto_pad = windows(node), node.attrs.get("auto_pad")
    if auto_pad in _SAME and len(axes) == 3 and any(axis.shortfall for axis in axes):
        yield _misplaced(node, explicit_pads(node, axes), "auto-pad-3d")
    elif auto_pad == "SAME_LOWER" and any(axis.shortfall % 2 for axis in axes):
        yield _misplaced(node, explicit_pads(node, axes), "same-lower")
    elif auto_pad in _SAME and node.op_type == "Conv" and any(axis.overhang < -1 for axis in axes):
        yield _misplaced(node, explicit_pads(node, axes), "same-negative")


def _bare_kernel_faults(node: Node) -> Iterator[Fault]:
    if len(kernel := input_shape(node, 1)[2:]) == 3 and "kernel_shape" not in node.attrs:
        yield Fault(
            "bare-kernel-3d",
            f"MNN's converter takes a 3-D {node.op_type} without kernel_shape for a 2-D one.",
            "no kernel_shape attribute",
            Suggestion("Give the attribute.", f"y = {node.op_type}<kernel_shape={shape_text(kernel)}, ...>(x, w)"),
        )


def _convolution_faults(node: Node) -> Iterator[Fault]:
    yield from _bare_kernel_faults(node)
    yield from _depth_dilation_faults(node)
    yield from _auto_pad_faults(node)


def _depth_dilation_faults(node: Node) -> Iterator[Fault]:
    axes = windows(node)
    if len(axes) == 3 and axes[0].span != axes[0].kernel:
        yield Fault(
            "depth-dilation" if node.op_type == "Conv" else "transposed-depth-dilation",
            "MNN applies the depth dilation of a 3-D convolution wrongly.",
            f"dilation {axes[0].dilation}",
            Suggestion(
                f"Spread the weights over a depth of {axes[0].span} with zeros between, and drop that dilation."
            ),
        )


def _bias_faults(node: Node) -> Iterator[Fault]:
    axes, bias = windows(node), node.input(2)
    if len(axes) != 3:
        return
    if bias is None or not bias.constant or (bias.data is not None and not bias.data.any()):
        if (groups := node.attrs.get("group", 1)) > 1:
            message = "MNN's converter reads stray memory as the bias of a grouped 3-D ConvTranspose."
            apart = Suggestion("Split the channels, and use one ConvTranspose for each group.")
            yield Fault("stray-bias-3d", message, f"{groups} groups", apart, severity="warning")
        return
    apart = Suggestion(
        "Add the bias with a node of its own.",
        f"y = Add(ConvTranspose(x, w), Reshape(b, [{output_shape(node)[1]},1,1,1]))",
        "y = F.conv_transpose3d(x, w, None, ...) + b.view(-1, 1, 1, 1)",
    )
    depth = axes[0]
    # The bias travels with the kernel's last depth slice, so only the planes that this slice reaches get it.
    reached = range(depth.span - 1 - depth.before, depth.uncropped - depth.extra - depth.before, depth.stride)
    if node.attrs.get("group", 1) > 1:
        message = "MNN's converter keeps only the first group's bias of a 3-D ConvTranspose."
        yield Fault("grouped-bias-3d", message, f"{node.attrs['group']} groups", apart)
    elif not all(plane in reached for plane in (0, min(1, depth.result - 1), depth.result - 1)):
        message = "MNN adds the bias of a 3-D ConvTranspose to only some of its depth planes."
        yield Fault("bias-3d", message, f"kernel depth {depth.kernel}, stride {depth.stride}", apart)


def _transposed_faults(node: Node) -> Iterator[Fault]:
    yield from _bare_kernel_faults(node)
    yield from _depth_dilation_faults(node)
    yield from _bias_faults(node)
    if node.attrs.get("auto_pad") not in _SAME or node.attrs.get("output_shape"):
        return
    axes, (pads, _) = windows(node), transposed_padding(node)
    if len(axes) == 3:
        if any(pads):
            yield _misplaced(node, pads, "auto-pad-3d")
    elif any(axis.cropped_by_mnn != before for axis, before in zip(axes, pads, strict=False)) or any(
        axis.uncropped < axis.length * axis.stride for axis in axes
    ):
        yield _misplaced(node, pads, "same-transposed")


def _is_3d_pool(subject: Subject) -> bool:
    return type_of(subject) in _POOLS and len(input_shape(subject)) == 5


def _batched_3d_faults(subject: Subject) -> Iterator[Fault]:
    if _is_3d_pool(subject) and (shape := input_shape(subject))[0] > 1:
        folded = shape_text((1, shape[0] * shape[1], *shape[2:]))
        yield Fault(
            "batched-3d-pool",
            "MNN computes a 3-D pool for the first item of the batch only.",
            f"batch of {shape[0]}",
            Suggestion(
                "Fold the batch into the channels around the pool.",
                f"x = Reshape(x, {folded})\ny = {type_of(subject)}(x)\ny = Reshape(y, [{shape[0]},{shape[1]},...])",
                "y = pool(x.flatten(0, 1)[None])[0].unflatten(0, x.shape[:2])",
            ),
        )


def _pool_faults(node: Node) -> Iterator[Fault]:
    axes = windows(node)
    pads = explicit_pads(node, axes)
    pad_first = Suggestion(
        "Pad with a Pad node, and pool with explicit zero pads and no ceil_mode.",
        f"x = Pad(x, {shape_text([0, 0, *pads[: len(axes)], 0, 0, *pads[len(axes) :]])})",
    )
    if any(axis.span != axis.kernel for axis in axes):
        yield Fault(
            "pool-dilation",
            "MNN's converter drops the dilations of a pool.",
            f"dilations {shape_text([axis.dilation for axis in axes])}",
            Suggestion("Take a shifted Slice for each position of the window, and combine them with Max or Mean."),
        )
    if missing := [name for name in ("strides", "pads")[: 1 + (len(axes) == 3)] if name not in node.attrs]:
        spelled = f"pads={shape_text(pads)}, strides={shape_text([axis.stride for axis in axes])}"
        yield Fault(
            "bare-pool",
            "MNN crashes on a pool that leaves out its strides, or in 3-D its pads.",
            f"no {' or '.join(missing)} attribute",
            Suggestion("Give both attributes.", f"y = {node.op_type}<{spelled}, ...>(x)"),
            FAILS,
        )
    elif len(axes) == 3:
        yield from _3d_pool_faults(node, axes, pad_first)
    elif node.attrs.get("ceil_mode") and any(_rounds_differently(axis, node.attrs.get("auto_pad")) for axis in axes):
        message = "MNN gives this pool with ceil_mode another number of windows than onnxruntime and PyTorch do."
        yield Fault("ceil-window", message, f"pads {shape_text(pads)}", pad_first)
    yield from _batched_3d_faults(node)
    yield from _auto_pad_faults(node)
    if node.op_type == "AveragePool" and node.attrs.get("count_include_pad"):
        # MNN takes the end to be padded like the start.
        sides = zip(axes, pads, pads[len(axes) :], strict=False)
        if any(
            min(axis.shortfall - before, before) != min(axis.shortfall - before, after) for axis, before, after in sides
        ):
            message = "MNN divides by the wrong count at the end of an AveragePool that counts uneven padding."
            yield Fault("uneven-average", message, f"pads {shape_text(pads)}", pad_first)


def _rounds_differently(axis: Window, auto_pad: str | None) -> bool:
    room = axis.before + axis.length + axis.after - axis.kernel
    if auto_pad in _SAME or room % axis.stride == 0:
        return False
    starts_inside = (room // axis.stride + 1) * axis.stride < axis.before + axis.length
    # Others keep the extra window if it starts inside the input. MNN always does, or under VALID never.
    return starts_inside == (auto_pad == "VALID")


def _3d_pool_faults(node: Node, axes: list[Window], pad_first: Suggestion) -> Iterator[Fault]:
    if any((axis.length + 2 * axis.before - axis.kernel) // axis.stride + 1 != axis.result for axis in axes):
        message = "MNN's converter drops the ceil_mode and the end padding of a 3-D pool."
        yield Fault("uneven-3d-pool", message, f"pads {shape_text(node.attrs['pads'])}", pad_first)
    elif node.op_type == "AveragePool":
        # Padding never counts along the depth, and always does along the other two axes.
        miscounted = axes[:1] if node.attrs.get("count_include_pad") else axes[1:]
        if any(axis.before or axis.shortfall for axis in miscounted):
            message = "MNN's converter drops the count_include_pad of a 3-D AveragePool."
            yield Fault("average-3d", message, f"pads {shape_text(node.attrs['pads'])}", pad_first)


RULE = WrongResults(
    "sliding-window",
    {
        **dict.fromkeys(_POOLS, _batched_3d_faults),
        "LpPool": on_nodes(_pool_faults),
        "Conv": on_nodes(_convolution_faults),
        "ConvTranspose": on_nodes(_transposed_faults),
        "MaxPool": on_nodes(_pool_faults),
        "AveragePool": on_nodes(_pool_faults),
    },
    _is_3d_pool,
)
check = RULE.check
