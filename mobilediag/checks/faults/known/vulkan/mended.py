"""What the two Vulkan builds got wrong in earlier releases."""

from functools import partial

from mobilediag.backends.packing import is_packed
from mobilediag.checks.faults.known.gpu.ranks import has_single_value, unlike_image
from mobilediag.checks.faults.record import BACKEND, FAILS, GEOMETRY, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel, OnRaster
from mobilediag.ir.plan import Kernel

_VULKAN = BACKEND + "vulkan/"
_image = partial(Fault, rule="gpu-kernel", backends=("vulkan",))
_buffer = partial(Fault, rule="gpu-kernel", backends=("vulkan-buffer",))


def _pairs_unlike_images(kernel: Kernel) -> Detail:
    return not has_single_value(kernel) and unlike_image(kernel)


UNMATCHED_RANK = _image(
    kind="unmatched-rank",
    message="{backend} pairs the wrong elements when an operand only lacks leading axes of length 1.",
    trigger=OnKernel("BinaryOp", _pairs_unlike_images),
    remedy="full-rank",
    fixed_in="3.6.0",
    source=GEOMETRY + "GeometryBinary.cpp",
    commit="39be21c56",
    example="g (float[1,3,8] x, float[3,8] Position) => (y) { y = Add (x, Position) }",
    near_miss={"[3,8] P": "[1,3,8] P"},
)

COMPUTED_TRANSPOSE_WEIGHTS = _image(
    kind="computed-transpose-weights",
    message="{backend} crashes on a transposed convolution whose weights are computed at run time.",
    trigger=OnKernel("Deconvolution", lambda kernel: len(kernel.inputs) > 1),
    effect=FAILS,
    remedy="spread-input",
    fixed_in="3.6.0",
    source=_VULKAN + "image/execution/VulkanDeconvolution.cpp",
    commit="39be21c56",
    example="""g (float[1,4,8,8] x, float[4,4,2,2] w) => (y) {
        y = ConvTranspose <kernel_shape = [2,2], strides = [2,2]> (x, w) }""",
    near_miss={" w)": " W)"},
)

CENTRED_RMS_NORM = _buffer(
    kind="centred-rms-norm",
    message="{backend} runs an RMS norm as a LayerNorm, which subtracts the mean.",
    trigger=OnKernel("LayerNorm", lambda kernel: bool(kernel.params.get("useRMSNorm"))),
    remedy="unfuse-norm",
    since="2.8.4",
    fixed_in="3.5.0",
    source=_VULKAN + "buffer/execution/VulkanLayernorm.cpp",
    commit="242af36db",
    example="""g (float[2,3,8] x, float[8] Gain) => (y) <float two = {2}, float tiny = {1e-6}> {
        p = Pow (x, two) m = ReduceMean <axes = [-1]> (p) v = Add (m, tiny) s = Sqrt (v)
        n = Div (x, s) y = Mul (n, Gain) }""",
    near_miss={"ReduceMean <axes = [-1]>": "ReduceMax <axes = [-1]>"},
)

UNSET_PACKED_COPY = _buffer(
    kind="unset-packed-copy",
    message="{backend} never tells its kernel what to copy when whole groups of channels move between convolutions.",
    trigger=OnRaster(lambda raster: is_packed(raster, "batch-first")),
    remedy="separate-layout",
    since="3.0.0",
    fixed_in="3.2.1",
    source=_VULKAN + "buffer/execution/VulkanRaster.cpp",
    commit="210e86165",
    example="""g (float[1,4,8,8] x, float[4,4,1,1] U, float[4,4,1,1] V, float[4,8,1,1] W) => (y) {
        a = Conv (x, U) b = Conv (x, V) c = Concat <axis = 1> (a, b) y = Conv (c, W) }""",
    near_miss={"Concat <axis = 1>": "Add", "[4,8,1,1]": "[4,4,1,1]"},
)

SINGLE_SLOPE = _buffer(
    kind="single-slope",
    message="{backend} takes the one slope of a PRelu for a flag that means integers.",
    trigger=OnKernel("PReLU", lambda kernel: kernel.params.get("slopeCount") == 1),
    remedy="plain-prelu",
    since="2.8.4",
    fixed_in="3.0.2",
    source=_VULKAN + "buffer/execution/VulkanPRelu.cpp",
    commit="da4023c22",
    example="g (float[1,4,8,8] x) => (y) <float[1] slope = {0.25}> { y = PRelu (x, slope) }",
    near_miss={"PRelu (x, slope)": "LeakyRelu <alpha = 0.25> (x)"},
)
