"""Metal's launches and fallbacks. Nothing here ran: the figures follow from MNN's source."""

import pytest

from mobilediag.backends import command_cost
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.plan import Kernel, Loop
from mobilediag.target import Target

OP = Op("Op", "op", [], [])


def kernel(op_type, inputs, output, params=None):
    return Kernel(op_type, [Tensor("x", shape) for shape in inputs], [Tensor("y", output)], OP, params or {})


@pytest.mark.parametrize(
    ("shape", "size", "release", "precision", "launches"),
    [
        ((1, 64, 56, 56), 3, "3.6.1", "normal", 3),
        ((4, 64, 56, 56), 3, "3.6.1", "normal", 12),
        ((4, 64, 56, 56), 3, "3.1.0", "normal", 1),
        ((1, 8, 56, 56), 3, "3.6.1", "normal", 1),
        ((1, 8, 16, 16), 5, "3.6.1", "normal", 3),
        ((1, 64, 56, 56), 7, "3.6.1", "normal", 1),
        ((1, 64, 256, 256), 3, "3.6.1", "normal", 3),  # exactly 32 MiB
        ((1, 64, 258, 256), 3, "3.6.1", "normal", 12),
        ((1, 64, 256, 256), 3, "3.6.1", "high", 24),
        ((1, 256, 640, 640), 3, "3.6.1", "normal", 48),
        ((1, 256, 640, 640), 3, "3.1.0", "normal", 3),
    ],
)
def test_winograd_takes_three_launches_for_each_image_and_part(shape, size, release, precision, launches):
    convolution = kernel("Convolution", [shape], shape, {"common": {"kernelX": size, "kernelY": size}})
    assert command_cost(convolution, Target("metal", release, precision=precision)).launches == launches


def test_depthwise_weights_from_an_input_are_packed_on_each_run():
    depthwise = kernel("ConvolutionDepthwise", [(1, 8, 9, 9), (8, 1, 3, 3)], (1, 8, 7, 7))
    assert command_cost(depthwise, Target("metal", "3.6.0")).launches == 3


@pytest.mark.parametrize(("release", "largest"), [("3.5.0", 1024), ("3.6.0", 1024), ("3.6.1", 16)])
def test_the_largest_top_k(release, largest):
    costs = [
        command_cost(kernel("TopKV2", [(1, 4096)], (1, k)), Target("metal", release)) for k in (largest, largest + 1)
    ]
    assert [bool(cost.refusal) for cost in costs] == [False, True]


@pytest.mark.parametrize(
    ("backend", "runs"), [("metal", True), ("opencl-buffer", True), ("opencl-image", False), ("vulkan", False)]
)
def test_fused_attention_has_a_kernel_where_tensors_are_buffers(backend, runs):
    attention = kernel("Attention", [(1, 8, 2, 16)] * 3, (1, 8, 32))
    assert bool(command_cost(attention, Target(backend, "3.6.1")).launches) == runs


@pytest.mark.parametrize(("steps", "runs"), [(1, True), (2, False)])
def test_a_cumulative_sum_stays_on_the_gpu_only_for_one_step(steps, runs):
    loop = Loop("cumulative", steps, 1, [], [], OP, operation="ADD")
    assert bool(command_cost(loop, Target("metal", "2.8.2")).launches) == runs
