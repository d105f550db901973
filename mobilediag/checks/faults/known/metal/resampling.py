"""Resize and GridSample on Metal."""

from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.backends.packing import PACK, extent
from mobilediag.checks.faults.known.context import in_plan
from mobilediag.checks.faults.known.details import CUBIC, NEAREST_DOWN, spatial_lengths
from mobilediag.checks.faults.record import BACKEND, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel
from mobilediag.ir.plan import Kernel

_CENTRED = ("HalfPixels", "PytorchHalfPixels")
_fault = partial(Fault, rule="gpu-kernel", backends=("metal",))
_resize = partial(_fault, source=BACKEND + "metal/shader/MetalResize.metal")
_grid = partial(_fault, source=BACKEND + "metal/MetalGridSample.mm", opset=20)


def _hits_only_pixels(length: int, result: int, coordinates: str) -> bool:
    """Then no interpolation takes place, whatever its coefficient."""
    if coordinates == "AlignCorners":
        return (length - 1) % max(result - 1, 1) == 0
    step, rest = divmod(length, max(result, 1))
    return length == 1 or (not rest and (coordinates not in _CENTRED or step % 2 == 1))


def _wants_other_cubic(kernel: Kernel, analysis: Analysis) -> Detail:
    if kernel.params.get("resizeType") != CUBIC:
        return None
    node, coordinates = analysis.node_of(kernel.op), kernel.params.get("ctm", "NotSet")
    wanted = node.attrs.get("cubic_coeff_a", -0.75) if node else kernel.params.get("cubicCoeffA", -0.75)
    interpolates = not all(_hits_only_pixels(*pair, coordinates) for pair in spatial_lengths(kernel))
    return wanted != -0.5 and interpolates and f"the model asks for {wanted}"


CATMULL_ROM_RESIZE = _resize(
    kind="catmull-rom-resize",
    message="{backend}'s cubic {op} always uses the coefficient -0.5.",
    trigger=in_plan("Interp", _wants_other_cubic),
    remedy="resize-by-axis",
    example="""g (float[1,4,8,8] x) => (y) <float[4] scales = {1,1,2,2}> {
        y = Resize <mode = "cubic", coordinate_transformation_mode = "align_corners"> (x, "", scales) }""",
    near_miss={'"cubic"': '"linear"'},
)


def _starts_before_image(kernel: Kernel) -> Detail:
    floors = kernel.params.get("resizeType") == NEAREST_DOWN and kernel.params.get("ctm") in _CENTRED
    return floors and any(result > length for length, result in spatial_lengths(kernel)) and "the first index is -1"


UNCLAMPED_NEAREST = _resize(
    kind="unclamped-nearest",
    message="{backend} reads outside the image for the first rows and columns of a nearest {op} that rounds down.",
    trigger=OnKernel("Interp", _starts_before_image),
    remedy="resize-by-axis",
    example="""g (float[1,4,8,8] x) => (y) <float[4] scales = {1,1,2,2}> {
        y = Resize <mode = "nearest", nearest_mode = "floor"> (x, "", scales) }""",
    near_miss={'"floor"': '"floor", coordinate_transformation_mode = "asymmetric"'},
)


def _is_volume(kernel: Kernel) -> bool:
    return len(kernel.outputs[0].shape or ()) == 5


def _has_several_packs(kernel: Kernel) -> bool:
    return extent(kernel.inputs[0]).channel > PACK


def _samples_several_volumes(kernel: Kernel) -> Detail:
    batch, _, depth, *_ = (*(kernel.outputs[0].shape or ()), 1, 1, 1)
    return _is_volume(kernel) and min(batch, depth) > 1 and f"batch of {batch}"


BATCHED_VOLUME_GRID = _grid(
    kind="batched-volume-grid",
    message="{backend} reads the wrong part of the grid for all but the first volume of a GridSample.",
    trigger=OnKernel("GridSample", _samples_several_volumes, hidden_by_batch=_is_volume),
    remedy="sample-planes",
    since="2.8.4",
    example="g (float[2,4,4,8,8] x, float[2,4,8,8,3] grid) => (y) { y = GridSample (x, grid) }",
    near_miss={"[2,4,": "[1,4,"},
)

VOLUME_GRID_CHANNELS = _grid(
    kind="volume-grid-channels",
    message="{backend} leaves the depth out when it steps to the next four channels of a 5-D GridSample.",
    trigger=OnKernel("GridSample", lambda kernel: _is_volume(kernel) and _has_several_packs(kernel)),
    remedy=("in-pieces", "sample-planes"),
    since="2.8.4",
    fixed_in="2.9.6",
    commit="860fceb3a",
    example="g (float[1,8,4,6,6] x, float[1,4,6,6,3] grid) => (y) { y = GridSample (x, grid) }",
    near_miss={"[1,8,": "[1,4,"},
)

BATCHED_GRID = _grid(
    kind="batched-grid",
    message="{backend} mixes up the images and the channels of a GridSample.",
    trigger=OnKernel(
        "GridSample",
        lambda kernel: extent(kernel.inputs[0]).batch > 1 and _has_several_packs(kernel),
        hidden_by_batch=_has_several_packs,
    ),
    remedy="in-pieces",
    since="2.9.0",
    fixed_in="2.9.6",
    commit="860fceb3a",
    example="g (float[2,8,6,6] x, float[2,6,6,2] grid) => (y) { y = GridSample (x, grid) }",
    near_miss={"[2,8,": "[2,4,"},
)
