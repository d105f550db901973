"""Pools whose padding Metal and Vulkan handle differently from MNN's CPU."""

from functools import partial
from typing import NamedTuple

from mobilediag.analysis import Analysis
from mobilediag.checks.faults.known.context import in_plan
from mobilediag.checks.faults.record import BACKEND, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel
from mobilediag.ir.graph import Op
from mobilediag.ir.nodes import input_shape, output_shape
from mobilediag.ir.plan import Kernel

_fault = partial(
    Fault, rule="sliding-window", remedy=("plain-pool", "unfold-pool"), source=BACKEND + "metal/MetalPooling.mm"
)


class _Axis(NamedTuple):
    length: int
    kernel: int
    before: int  # the padding that windows cover
    after: int
    is_global: bool  # one window under SAME, which takes in the whole axis wherever its padding goes


def _axes(op: Op) -> list[_Axis]:
    params = op.params
    if params.get("isGlobal") or op.type not in ("Pooling", "Pooling3D"):
        return []
    if op.type == "Pooling3D":
        kernels, strides = params.get("kernels") or (), params.get("strides") or ()
        starts = ends = params.get("pads") or (0, 0, 0)
    else:
        kernels, strides, starts = ([params.get(key + xy, 0) for xy in "YX"] for key in ("kernel", "stride", "pad"))
        pads = params.get("pads") or ()
        ends = (*pads[len(pads) // 2 :], 0) if pads else starts
    spatial = slice(1, -1) if op.inputs[0].layout == "NHWC" else slice(2, None)
    columns = (input_shape(op)[spatial], output_shape(op)[spatial], kernels, strides, starts, ends)
    axes, is_same = [], params.get("padType") == "SAME"
    for length, result, kernel, stride, start, end in zip(*columns, strict=False):
        overhang = max((result - 1) * stride + kernel - length, 0)
        before, after = (overhang // 2, overhang) if is_same else (start, end)
        axes.append(_Axis(length, kernel, before, max(min(after, overhang - before), 0), is_same and result == 1))
    return axes


def _counts_padding(analysis: Analysis, op: Op) -> bool:
    if op.type == "Pooling3D":  # which has no field for it
        node = analysis.node_of(op)
        return bool(node and node.attrs.get("count_include_pad"))
    counting = str(op.params.get("countType", "DEFAULT"))
    as_in_caffe = op.params.get("padType", "CAFFE") == "CAFFE" and not op.params.get("pads")
    return counting == "INCLUDE_PADDING" or (counting == "DEFAULT" and as_in_caffe)


def _averages_padding(kernel: Kernel, analysis: Analysis) -> Detail:
    if kernel.params.get("type") != "AVEPOOL" or not _counts_padding(analysis, kernel.op):
        return None
    return any(axis.before or axis.after for axis in _axes(kernel.op)) and "the border's values are too large"


PADDING_NOT_COUNTED = _fault(
    kind="padding-not-counted",
    message="{backend} never counts the padding in an average, though PyTorch's AvgPool does by default.",
    trigger=in_plan("Pooling", _averages_padding),
    backends=("metal", "vulkan", "vulkan-buffer"),
    fixed_in={"vulkan-buffer": "3.4.0"},
    source=BACKEND + "metal/shader/MetalPooling.metal",
    ran_on=("vulkan",),
    example="""g (float[1,8,16,16] x) => (y) {
        y = AveragePool <kernel_shape = [3,3], strides = [1,1], pads = [1,1,1,1], count_include_pad = 1> (x) }""",
    near_miss={"count_include_pad = 1": "count_include_pad = 0"},
)


def _outgrows_plane(kernel: Kernel) -> Detail:
    cut = (axis for axis in _axes(kernel.op) if axis.before and axis.kernel > axis.length and not axis.is_global)
    return next((f"a kernel of {axis.kernel} on an axis of {axis.length}" for axis in cut), None)


KERNEL_OVER_PLANE = _fault(
    kind="kernel-over-plane",
    message="{backend} cuts a pool's kernel down to the size of the input, but keeps the padding.",
    trigger=OnKernel("Pooling", _outgrows_plane),
    backends=("metal", "vulkan", "vulkan-buffer"),
    ran_on=("vulkan", "vulkan-buffer"),
    example="""g (float[1,8,10,10] x) => (y) {
        y = MaxPool <kernel_shape = [13,13], strides = [1,1], pads = [6,6,6,6]> (x) }""",
    near_miss={"10,10": "13,13"},
)


def _pads_start_implicitly(kernel: Kernel) -> Detail:
    axes = _axes(kernel.op) if kernel.params.get("padType") == "SAME" else []
    shift = max((axis.before for axis in axes if not axis.is_global), default=0)
    return shift > 0 and f"the windows start {shift} late"


SAME_PADDED_POOL = _fault(
    kind="same-padded-pool",
    message="{backend} puts all the padding of a pool with auto_pad at the end.",
    trigger=OnKernel("Pooling", _pads_start_implicitly),
    backends=("metal",),
    example="""g (float[1,8,16,16] x) => (y) {
        y = MaxPool <kernel_shape = [3,3], strides = [1,1], auto_pad = "SAME_UPPER"> (x) }""",
    near_miss={"[1,1]": "[2,2]"},
)
