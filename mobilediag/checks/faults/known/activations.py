"""Convolutions into which the converter fuses both a Relu and a ReLU6, of which only the first is applied."""

from functools import partial

from mobilediag.checks.faults.known.details import CONVOLUTIONS, is_3d, is_relu6
from mobilediag.checks.faults.known.gpu.backends import ANDROID_GPUS
from mobilediag.checks.faults.record import BACKEND, MERGE_PASS, ON_ARM, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel, OnNode
from mobilediag.ir.plan import Kernel
from mobilediag.ir.source import Node

_EXAMPLE = """g (float[1,4,{sides}] x, float[4,1,{kernel}] W) => (y) <float low = {{0}}, float high = {{6}}> {{
        m = Mul (x, high) c = Conv <group = 4, kernel_shape = [{kernel}]> (m, W)
        r = Relu (c) t = Clip (r, low, high) y = Neg (t) }}"""
_fault = partial(
    Fault,
    rule="unsafe-fusion",
    effect="Values above 6 are not clipped.",
    remedy="separate-output",
    near_miss={"r = Relu (c) t = Clip (r,": "t = Clip (c,"},
)


def _only_reader(node: Node, op_type: str) -> Node | None:
    readers = node.outputs[0].consumers
    return readers[0] if [reader.op_type for reader in readers] == [op_type] else None


def _takes_both(convolution: Node) -> Detail:
    relu = _only_reader(_only_reader(convolution, "BatchNormalization") or convolution, "Relu")
    clip = _only_reader(relu, "Clip") if relu and is_3d(convolution) else None
    return clip is not None and is_relu6(clip) and f"{clip.name} is lost"


DOUBLE_ACTIVATION_3D = _fault(
    kind="double-activation-3d",
    message="MNN's converter fuses a Relu and a ReLU6 into this 3-D {op}, and then writes out only the Relu.",
    trigger=OnNode(CONVOLUTIONS, _takes_both),
    since="3.0.4",
    source=MERGE_PASS + "Convolution3DTurn2D.cpp",
    ran_on=ON_ARM,
    example=_EXAMPLE.format(sides="4,4,4", kernel="2,2,2"),
)


def _has_both(kernel: Kernel) -> bool:
    common = kernel.params.get("common", {})
    return bool(common.get("relu") and common.get("relu6"))


DOUBLE_ACTIVATION = _fault(
    kind="double-activation",
    message="MNN's converter fuses a Relu and a ReLU6 into this {op}, and {backend} applies only the Relu.",
    trigger=OnKernel(("Convolution", "ConvolutionDepthwise", "Deconvolution", "DeconvolutionDepthwise"), _has_both),
    backends=("metal", *ANDROID_GPUS),
    source=BACKEND + "metal/MetalConvolutionCommon.mm",
    ran_on=ANDROID_GPUS,
    example=_EXAMPLE.format(sides="5,5", kernel="3,3"),
)
