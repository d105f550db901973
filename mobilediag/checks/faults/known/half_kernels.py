"""The CPU's kernels for half precision, where they differ from those for floats."""

from mobilediag.checks.faults.record import BACKEND, ON_ARM, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel
from mobilediag.ir.plan import Kernel


def _is_planar(kernel: Kernel) -> Detail:
    """The kernel takes one argument more than its caller passes, and reads `align_corners` from a stray register."""
    return len(kernel.inputs[0].shape or ()) == 4


HALF_GRID_CORNERS = Fault(
    kind="half-grid-corners",
    rule="cpu-kernel",
    message="In half precision, the CPU's GridSample ignores align_corners, and decides that by chance.",
    trigger=OnKernel("GridSample", _is_planar),
    remedy=("gather-pixels", "reflect-grid"),
    backends=("cpu",),
    precisions=("low",),
    since="3.0.1",
    source=BACKEND + "arm82/Arm82Functions.cpp",
    ran_on=ON_ARM,
    example="g (float[1,2,6,6] x, float[1,8,8,2] grid) => (y) { y = GridSample <align_corners = 0> (x, grid) }",
    near_miss={"GridSample <align_corners = 0> (x, grid)": "Relu (x)"},
)
