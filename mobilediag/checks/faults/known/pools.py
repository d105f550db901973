"""Pools whose windows MNN places or averages differently from ONNX."""

from functools import partial

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.known.details import is_3d, pads_text
from mobilediag.checks.faults.record import BACKEND, GEOMETRY, ON_ARM, ONNX_PASS, SHAPES, WRONG_OR_FAILS, Fault
from mobilediag.checks.faults.triggers import Detail, InFile, OnNode
from mobilediag.ir.nodes import input_shape
from mobilediag.ir.onnx_window import SAME_PADDING, Window, explicit_pads, windows
from mobilediag.ir.source import Node

_POOLS = ("MaxPool", "AveragePool", "LpPool")
_fault = partial(
    Fault,
    rule="sliding-window",
    remedy=("plain-pool", "unfold-pool"),
    source=ONNX_PASS + "OnnxPooling.cpp",
    ran_on=ON_ARM,
)


def _dilated(node: Node) -> Detail:
    axes = windows(node)
    return any(axis.span != axis.kernel for axis in axes) and f"dilations {shape_text([a.dilation for a in axes])}"


POOL_DILATION = _fault(
    kind="pool-dilation",
    message="MNN's converter drops the dilations of a pool.",
    trigger=OnNode(_POOLS, _dilated),
    example="""g (float[1,4,9,9] x) => (y) {
        y = MaxPool <kernel_shape = [3,3], strides = [1,1], dilations = [2,2]> (x) }""",
    near_miss={"[2,2]": "[1,1]"},
)


def _lacks_attributes(node: Node) -> Detail:
    missing = [name for name in (("strides", "pads") if is_3d(node) else ("strides",)) if name not in node.attrs]
    return bool(missing) and f"no {' or '.join(missing)} attribute"


BARE_POOL = _fault(
    kind="bare-pool",
    message="MNN takes missing strides of a pool for 0, and crashes on a 3-D one without pads.",
    trigger=OnNode(_POOLS, _lacks_attributes),
    effect=WRONG_OR_FAILS,
    example="g (float[1,4,9,9] x) => (y) { y = MaxPool <kernel_shape = [3,3]> (x) }",
    near_miss={"[3,3]>": "[3,3], strides = [1,1]>"},
)


def _rounds_differently(axis: Window, auto_pad: str | None) -> bool:
    room = axis.before + axis.length + axis.after - axis.kernel
    if auto_pad in SAME_PADDING or room % axis.stride == 0:
        return False
    starts_inside = (room // axis.stride + 1) * axis.stride < axis.before + axis.length
    # Others keep the extra window if it starts inside the input. MNN always does, or under VALID never.
    return starts_inside == (auto_pad == "VALID")


def _counts_other_windows(node: Node) -> Detail:
    if is_3d(node) or not node.attrs.get("ceil_mode"):
        return None
    return any(_rounds_differently(axis, node.attrs.get("auto_pad")) for axis in windows(node)) and pads_text(node)


CEIL_WINDOW = _fault(
    kind="ceil-window",
    message="MNN gives this pool with ceil_mode another number of windows than onnxruntime and PyTorch do.",
    trigger=OnNode(_POOLS, _counts_other_windows),
    source=SHAPES + "ShapePool.cpp",
    example="""g (float[1,4,5,5] x) => (y) {
        y = MaxPool <kernel_shape = [2,2], strides = [2,2], pads = [1,1,1,1], ceil_mode = 1> (x) }""",
    near_miss={"5,5": "6,6"},
)


def _counts_uneven_padding(node: Node) -> Detail:
    if not node.attrs.get("count_include_pad"):
        return None
    axes = windows(node)
    pads = explicit_pads(node, axes)
    # MNN takes the end to be padded like the start.
    ends = ((a.shortfall - start, start, end) for a, start, end in zip(axes, pads, pads[len(axes) :], strict=False))
    return any(min(covered, start) != min(covered, end) for covered, start, end in ends) and pads_text(node)


UNEVEN_AVERAGE = _fault(
    kind="uneven-average",
    message="MNN divides by the wrong count at the end of an AveragePool that counts uneven padding.",
    trigger=OnNode("AveragePool", _counts_uneven_padding),
    source=BACKEND + "cpu/CPUPool.hpp",
    example="""g (float[1,4,6,6] x) => (y) {
        y = AveragePool <kernel_shape = [3,3], strides = [1,1], pads = [0,0,1,1], count_include_pad = 1> (x) }""",
    near_miss={"count_include_pad = 1": "count_include_pad = 0"},
)

BATCHED_3D_POOL = _fault(
    kind="batched-3d-pool",
    message="MNN computes a 3-D pool for the first item of the batch only.",
    trigger=InFile(
        ("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool", "Pooling3D"),
        lambda node: is_3d(node) and input_shape(node)[0] > 1 and f"batch of {input_shape(node)[0]}",
        hidden_by_batch=is_3d,
    ),
    source=GEOMETRY + "GeometryPooling3D.cpp",
    example="""g (float[2,3,4,4,4] x) => (y) {
        y = MaxPool <kernel_shape = [2,2,2], strides = [2,2,2], pads = [0,0,0,0,0,0]> (x) }""",
    near_miss={"[2,3,4,4,4]": "[1,3,4,4,4]"},
)


def _has_other_3d_size(node: Node) -> Detail:
    if not is_3d(node) or _lacks_attributes(node) or _dilated(node):
        return None
    return any((a.length + 2 * a.before - a.kernel) // a.stride + 1 != a.result for a in windows(node)) and (
        pads_text(node)
    )


UNEVEN_3D_POOL = _fault(
    kind="uneven-3d-pool",
    message="MNN's converter drops the ceil_mode and the end padding of a 3-D pool.",
    trigger=OnNode(_POOLS, _has_other_3d_size),
    example="""g (float[1,3,5,5,5] x) => (y) {
        y = MaxPool <kernel_shape = [2,2,2], strides = [2,2,2], pads = [0,0,0,0,0,0], ceil_mode = 1> (x) }""",
    near_miss={"5,5,5": "4,4,4"},
)


def _miscounts_3d_padding(along_depth: bool, node: Node) -> Detail:
    """Padding never counts along the depth, and on most backends always does along the other two axes."""
    if not is_3d(node) or bool(node.attrs.get("count_include_pad")) != along_depth:
        return None
    miscounted = windows(node)[:1] if along_depth else windows(node)[1:]
    return any(axis.before or axis.shortfall for axis in miscounted) and pads_text(node)


_average_3d = partial(
    _fault,
    message="MNN's converter drops the count_include_pad of a 3-D AveragePool.",
    near_miss={"pads = [1,1,1,1,1,1]": "pads = [0,0,0,0,0,0]"},
)
_AVERAGE_3D = """g (float[1,3,4,4,4] x) => (y) {{
        y = AveragePool <kernel_shape = [3,3,3], strides = [1,1,1], pads = [1,1,1,1,1,1]{}> (x) }}"""

AVERAGE_3D = _average_3d(
    kind="average-3d",
    trigger=OnNode("AveragePool", partial(_miscounts_3d_padding, False)),
    backends=("cpu", "opencl-buffer", "opencl-image", "vulkan-buffer"),
    since={"vulkan-buffer": "3.4.0"},
    example=_AVERAGE_3D.format(""),
)

AVERAGE_DEPTH = _average_3d(
    kind="average-depth",
    trigger=OnNode("AveragePool", partial(_miscounts_3d_padding, True)),
    example=_AVERAGE_3D.format(", count_include_pad = 1"),
)


def _has_no_whole_window(node: Node) -> Detail:
    short = [a for a in (windows(node) if node.outputs[0].shape else ()) if 0 < a.before + a.length + a.after < a.span]
    shows = any(axis.result < 1 for axis in short) or node.attrs.get("count_include_pad")
    is_padded_to_fit = node.attrs.get("auto_pad") in SAME_PADDING or node.attrs.get("ceil_mode")
    return bool(short and shows and not is_padded_to_fit) and f"{short[0].span} over a length of {short[0].length}"


OVERSIZED_WINDOW = _fault(
    kind="oversized-window",
    message="MNN shrinks the window of a pool that is larger than its padded input.",
    trigger=OnNode(_POOLS, _has_no_whole_window, needs_shapes=False),
    remedy=("plain-pool", "without-empties"),
    source=SHAPES + "ShapePool.cpp",
    example="""g (float[1,4,3,3] x) => (y) {
        y = AveragePool <kernel_shape = [4,4], strides = [4,4], count_include_pad = 1> (x) }""",
    near_miss={"3,3": "4,4"},
)
