"""Types and shapes that Vulkan's creators accept although the shader can't take them."""

from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.backends.images import image_axes, tensor_image
from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.known.context import in_plan
from mobilediag.checks.faults.known.details import BYTES
from mobilediag.checks.faults.known.gpu.backends import VULKAN
from mobilediag.checks.faults.known.gpu.dataflow import operation
from mobilediag.checks.faults.record import BACKEND, CORRUPTS, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel, OnLoop
from mobilediag.ir.plan import Kernel
from mobilediag.results import Suggestion

_IMAGE, _BUFFER = BACKEND + "vulkan/image/execution/", BACKEND + "vulkan/buffer/execution/"
_in_images = partial(Fault, rule="gpu-kernel", backends=("vulkan",), ran_on=("vulkan",))
_in_buffers = partial(Fault, rule="gpu-kernel", backends=("vulkan-buffer",), ran_on=("vulkan-buffer",))

INTEGER_ORDER = _in_images(
    kind="integer-order",
    message="Vulkan's {op} reads integers as floats, so negative ones are out of order and the rest may become 0.",
    trigger=OnKernel(("ArgMax", "ArgMin", "TopKV2"), lambda search: search.inputs[0].dtype == "int32"),
    effect="Wrong results for negative values, and for all on a GPU that flushes denormal floats to zero.",
    severity="warning",
    remedy="count-rivals",
    backends=VULKAN,
    ran_on=VULKAN,
    since={"vulkan": "2.9.5"},
    source=_IMAGE + "glsl/argmax.comp",
    example="g (int32[8,3] x) => (y) { n = Neg (x) y = ArgMax <axis = 1> (n) }",
    near_miss={"n = Neg (x)": "m = Neg (x) n = Cast <to = 1> (m)"},
)


def _rows_are_not_channels(top_k: Kernel) -> Detail:
    source = top_k.inputs[0]
    shape = source.shape or ()
    is_plain = source.layout == "NHWC" or image_axes(source)[1:] == (1, 1, 1)
    return len(shape) > 2 and not is_plain and shape_text(shape)


TOP_K_OF_PLANES = _in_images(
    kind="top-k-of-planes",
    message="Vulkan's TopK over the last axis reads its input as a matrix, whatever its rank.",
    trigger=OnKernel("TopKV2", _rows_are_not_channels),
    remedy="fewer-axes",
    since="3.6.0",
    source=_IMAGE + "VulkanTopKV2.cpp",
    example="g (float[2,3,9] x) => (y, i) <int64[1] k = {3}> { y, i = TopK (x, k) }",
    near_miss={"[2,3,9]": "[6,9]"},
)


def _spans_images(kernel: Kernel, analysis: Analysis) -> Detail:
    image = tensor_image(kernel.inputs[0])
    return max(image.width, image.height) > analysis.largest_image and shape_text(image.shape)


FIRST_IMAGE_ONLY = _in_images(
    kind="first-image-only",
    message="Vulkan holds this tensor in several images, as it is past the usual limit, and its {op} reads only one.",
    trigger=in_plan(("Softmax", "TopKV2"), _spans_images),
    severity="warning",  # some GPUs have a higher limit
    remedy=Suggestion("Reshape to a matrix of at most 16,384 rows of 65,536 values, or work on it in pieces."),
    since="3.0.0",
    source=_IMAGE + "VulkanSoftmax.cpp",
    example="g (float[1,2,20000] x) => (y) { y = Softmax (x) }",
    near_miss={"[1,2,20000]": "[5000,8]"},
)

TWO_STEP_SUM = _in_images(
    kind="two-step-sum",
    message="Vulkan never writes the first element of a {op} along an axis of length 2.",
    trigger=OnLoop(lambda loop: loop.kind == "cumulative" and loop.iterations == 1),
    remedy="plain-sums",
    since="2.9.6",
    source=_IMAGE + "VulkanLoop.cpp",
    example="g (float[3,2,4] x) => (y) <int64 axis = {1}> { y = CumSum (x, axis) }",
    near_miss={"[3,2,4]": "[3,3,4]"},
)

_WITHOUT_INTEGER_SHADER = frozenset({"POW", "FLOORDIV", "FLOORMOD", "ATAN2"})
_INTEGER_UNARY = frozenset({"ABS", "NEG", "SQUARE", "SIGN"})


def _has_no_shader(kernel: Kernel) -> Detail:
    kind = operation(kernel)
    missing = kind not in _INTEGER_UNARY if kernel.type == "UnaryOp" else kind in _WITHOUT_INTEGER_SHADER
    return missing and kernel.inputs[0].dtype == "int32" and kind


MISSING_INTEGER_SHADER = _in_buffers(
    kind="missing-integer-shader",
    message="Vulkan's buffer build has no shader for this {op} of integers, and doesn't fall back to the CPU.",
    trigger=OnKernel(("UnaryOp", "BinaryOp"), _has_no_shader),
    effect="Creating the session crashes.",
    remedy=("multiplied-power", "divided-remainder"),
    since="2.8.4",
    source=_BUFFER + "VulkanBinary.cpp",
    example="g (int32[4,8] x) => (y) <int32 three = {3}> { y = Pow (x, three) }",
    near_miss={"y = Pow (x, three)": "s = Mul (x, x) y = Mul (s, x)"},
)

BYTE_GATHER = _in_buffers(
    kind="byte-gather",
    message="Vulkan's buffer build copies the 8-bit values of a {op} as if they were floats.",
    trigger=OnLoop(lambda loop: loop.kind == "copy" and loop.outputs[0].dtype in BYTES),
    effect=CORRUPTS,
    remedy="bytes-as-floats",
    source=_BUFFER + "VulkanLoop.cpp",
    example="g (int8[8,16] table, int64[6] i) => (y) { y = Gather (table, i) }",
    near_miss={"int8": "float"},
)
