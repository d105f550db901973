"""Reductions that Metal shares out among its threads wrongly."""

from functools import partial

from mobilediag.backends.refusals import kind_of
from mobilediag.base.phrases import product_text
from mobilediag.checks.faults.kernels import around_axis
from mobilediag.checks.faults.record import BACKEND, Fault
from mobilediag.checks.faults.triggers import Detail, OnKernel
from mobilediag.ir.nodes import is_float
from mobilediag.ir.plan import Kernel

_SIMD_WIDTH = 32
_fault = partial(Fault, rule="gpu-kernel", backends=("metal",), source=BACKEND + "metal/MetalReduction.mm")


def _sizes(kernel: Kernel) -> tuple[int, int, int]:
    return around_axis(kernel, (kernel.params.get("dim") or [0])[0])


def _has_a_thread_per_result(kernel: Kernel) -> bool:
    """Otherwise a whole SIMD group works on each result, and gets it right."""
    outer, length, inner = _sizes(kernel)
    return length <= outer * inner


def _power_of_two_from(count: int) -> int:
    return 1 << (count - 1).bit_length()


def _spills_into_next_row(kernel: Kernel) -> Detail:
    outer, _, inner = _sizes(kernel)
    across = _power_of_two_from(outer)
    # A thread group is `across` outer rows by as many inner positions as fill the SIMD width. Smaller grids fit.
    rounded_up = across < _SIMD_WIDTH <= across * _power_of_two_from(inner) and inner % (_SIMD_WIDTH // across) > 0
    return outer > 1 and rounded_up and _has_a_thread_per_result(kernel) and f"{product_text((outer, inner))} results"


OVERLAPPING_REDUCTION = _fault(
    kind="overlapping-reduction",
    message="{backend} starts more threads than this reduction has results, and the spare ones overwrite others.",
    trigger=OnKernel("Reduction", _spills_into_next_row),
    remedy=("fewer-axes", "reduce-with-sum", "chain-operands", "plain-loss"),
    since="3.3.0",
    example="g (float[2,8,7,7] x) => (y) { y = ReduceMean <axes = [1]> (x) }",
    near_miss={"7,7": "8,8"},
)


def _multiplies_results(kernel: Kernel) -> Detail:
    results = kernel.outputs[0].size
    return kind_of(kernel) == "PROD" and results > 1 and _has_a_thread_per_result(kernel) and f"{results:,} results"


PRODUCT_OF_RESULTS = _fault(
    kind="product-of-results",
    message="{backend} multiplies the results of a ReduceProd with those of the neighbouring threads.",
    trigger=OnKernel("Reduction", _multiplies_results),
    remedy="by-halves",
    since="3.3.0",
    example="g (float[8,4] x) => (y) { y = ReduceProd <axes = [1]> (x) }",
    near_miss={"[8,4]": "[2,4]"},
)


def _interleaves_integers(kernel: Kernel) -> Detail:
    """Floats are left alone, as they hardly ever tie."""
    outer, length, inner = around_axis(kernel, kernel.params.get("axis", 0))
    lanes = 256 if outer * inner < 16 else 16 if outer * inner < 256 else 1
    return not is_float(kernel.inputs[0]) and 1 < lanes < length and f"the index that is lowest modulo {lanes} wins"


TIED_LANES = _fault(
    kind="tied-lanes",
    message="Among equal integers, {backend}'s {op} doesn't always give the first.",
    trigger=OnKernel(("ArgMax", "ArgMin"), _interleaves_integers),
    severity="warning",
    remedy="count-rivals",
    backends=("metal", "vulkan-buffer"),
    source=BACKEND + "metal/MetalArgMax.mm",
    ran_on=("vulkan-buffer",),
    example="g (int32[32,40] x) => (y) { n = Abs (x) y = ArgMax <axis = 1> (n) }",
    near_miss={"40": "16"},
)
