"""Where on a condition that was cast from a number. The CPU takes any value but 0 as true, and these GPUs don't."""

from collections.abc import Callable
from functools import partial

from mobilediag.checks.faults.ranges import Range, range_of
from mobilediag.checks.faults.record import BACKEND, Fault
from mobilediag.checks.faults.triggers import Blame, Detail, OnNode
from mobilediag.checks.faults.truths import CASTS, truth_readers
from mobilediag.ir.source import Node

_fault = partial(Fault, rule="gpu-kernel", remedy="compare-with-zero")
_MASKED_FILL = """g (bool[4,8] keep, float[4,8] x, float[4,8] a) => (y) <float open = {0}, float closed = {-10000}> {
    m = Where (keep, open, closed) c = Cast <to = 9> (m) y = Where (c, a, x) }"""


def _misread(is_safe: Callable[[Range], bool], unless: str, cast: Node) -> Detail:
    source, truth = cast.input(0), cast.outputs[0]
    if source is None or truth.dtype != "bool" or is_safe(values := range_of(source)):
        return None
    if not values.whole and values.low < 1 and values.high > -1:
        return None  # the cast itself is wrong, on every backend
    for reader, value in truth_readers(truth):
        if reader.op_type == "Where" and reader.input(0) is value:
            is_unknown = values == Range(whole=True) and "int" in source.dtype  # it may well be a mask
            return Blame(cast, f"it is the condition of '{reader.name}'", unless if is_unknown else "")
    return None


NEGATIVE_CONDITION = _fault(
    kind="negative-condition",
    message="MNN's cast to bool keeps a negative number, which Where on {backend} takes as false.",
    trigger=OnNode(
        CASTS, partial(_misread, lambda values: values.low >= 0, "no value is negative"), needs_shapes=False
    ),
    backends=("metal", "vulkan-buffer"),
    ran_on=("vulkan-buffer",),
    source=BACKEND + "metal/MetalCast.mm",
    example=_MASKED_FILL,
    near_miss={"-10000": "10000"},
)
IMAGE_WIDE_CONDITION = _fault(
    kind="image-wide-condition",
    message="MNN's cast to bool keeps a whole number, and in image mode OpenCL's Where takes nothing but 1 as true.",
    trigger=OnNode(
        CASTS, partial(_misread, lambda values: values.is_mask, "every value is 0 or 1"), needs_shapes=False
    ),
    backends=("opencl-image",),
    ran_on=("opencl-image",),
    source=BACKEND + "opencl/execution/cl/select.cl",
    example=_MASKED_FILL,
    near_miss={"-10000": "1"},
)
