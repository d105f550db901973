"""MaxPool with indices, and LpPool."""

from collections.abc import Iterator
from functools import partial
from math import prod

from mobilediag.checks.faults.known.details import is_3d, pads_text
from mobilediag.checks.faults.record import BACKEND, ON_ARM, ONNX_PASS, STRAY, Fault
from mobilediag.checks.faults.triggers import Blame, Detail, InModel, OnNode
from mobilediag.ir.nodes import input_shape
from mobilediag.ir.onnx_window import explicit_pads, windows
from mobilediag.ir.pool_indices import is_plane_start
from mobilediag.ir.source import Node, SourceModel

_fault = partial(Fault, rule="sliding-window", source=BACKEND + "cpu/CPUPool.hpp", ran_on=ON_ARM)


def _counts_within_planes(reader: Node) -> bool:
    return is_plane_start(reader.input(1) if reader.op_type == "Sub" else reader.outputs[0])


def _indices_across_planes(model: SourceModel) -> Iterator[Blame]:
    for node in model.nodes.values():
        if node.op_type != "MaxPool" or len(node.outputs) < 2 or not node.live:
            continue
        indices, shape = node.outputs[1], input_shape(node)
        readers = [reader for reader in indices.consumers if reader.live]
        is_output = indices in model.graph.outputs
        if node.attrs.get("storage_order") and len(shape) > 3 and (readers or is_output):
            yield Blame(node, "storage_order is 1")
        elif prod(shape[:2]) > 1 and (is_output or not all(map(_counts_within_planes, readers))):
            yield Blame(node, f"{prod(shape[:2]):,} planes")


POOL_INDICES = _fault(
    kind="pool-indices",
    message="MNN counts the indices of MaxPool by rows within each plane, and ONNX through the whole tensor.",
    trigger=InModel(_indices_across_planes),
    remedy="unfold-pool",
    example="g (float[1,2,8,8] x) => (y, i) { y, i = MaxPool <kernel_shape = [2,2], strides = [2,2]> (x) }",
    near_miss={"[1,2,8,8]": "[1,1,8,8]"},
)


def _pads_with_indices(node: Node) -> Detail:
    pads = explicit_pads(node, windows(node)) if len(node.outputs) > 1 else []
    return any(pads[: len(pads) // 2]) and pads_text(node)


PADDED_INDICES = _fault(
    kind="padded-indices",
    message="MNN's MaxPool with indices finds no maximum in a window that starts in the padding.",
    trigger=OnNode("MaxPool", _pads_with_indices),
    backends=("cpu",),
    remedy="unfold-pool",
    example="""g (float[1,1,8,8] x) => (y) {
        y, i = MaxPool <kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1]> (x) }""",
    near_miss={"y, i": "y"},
)

INDICES_3D = _fault(
    kind="indices-3d",
    message="MNN gives the indices of a 3-D MaxPool no size, and so skips the whole op.",
    trigger=OnNode("MaxPool", lambda node: len(node.outputs) > 1 and is_3d(node)),
    effect=STRAY,
    remedy="unfold-pool",
    source="source/shape/ShapePool3D.cpp",
    example="""g (float[1,1,4,4,4] x) => (y) {
        y, i = MaxPool <kernel_shape = [2,2,2], strides = [2,2,2], pads = [0,0,0,0,0,0]> (x) }""",
    near_miss={"y, i": "y"},
)


def _miscounts_window(node: Node) -> Detail:
    """The converter multiplies an average by the kernel's size, but the average stops at the start's padding."""
    if is_3d(node):
        return "three spatial axes"
    axes = windows(node) if node.op_type == "LpPool" else []
    starts = explicit_pads(node, axes)
    return any(axis.shortfall > 2 * start for axis, start in zip(axes, starts, strict=False)) and "the last window"


LP_POOL = _fault(
    kind="lp-pool",
    message="MNN gets {op} wrong in 3-D, and where the windows overhang more at the end than at the start.",
    trigger=OnNode(("LpPool", "GlobalLpPool"), _miscounts_window),
    effect="Wrong values, or no .mnn file.",
    remedy="unfold-pool",
    source=ONNX_PASS + "OnnxPooling.cpp",
    example="g (float[1,2,5,5] x) => (y) { y = LpPool <kernel_shape = [2,2], strides = [2,2], ceil_mode = 1> (x) }",
    near_miss={"5,5": "6,6"},
    opset=18,
)
