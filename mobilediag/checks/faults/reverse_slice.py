"""A Slice with a negative step, which MNN lowers to the wrong regions."""

from collections.abc import Iterator
from math import prod

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import CORRUPTS, Fault, WrongResults
from mobilediag.checks.nodes import Subject, input_shape
from mobilediag.checks.slices import Bounds, slice_bounds
from mobilediag.ir.plan import REGION_AXES
from mobilediag.results import Suggestion


def _backward(subject: Subject) -> list[Bounds]:
    return [bounds for bounds in slice_bounds(subject) if bounds.step < 0]


def _faults(subject: Subject) -> Iterator[Fault]:
    backward = _backward(subject)
    if not backward:
        return
    sizes = list(input_shape(subject))
    for bounds in slice_bounds(subject):
        sizes[bounds.axis] = len(bounds.indices)
    leading = sizes[:-REGION_AXES]
    details = []
    if prod(leading) > 1:
        details.append(f"the axes before the last three are {shape_text(leading)}, not all 1")
    for bounds in backward:
        # MNN limits a backward end to the tensor's rank, where it means the axis's length.
        stop = bounds.indices.stop
        if stop > len(sizes) and len(range(bounds.indices.start, len(sizes), bounds.step)) != len(bounds.indices):
            details.append(f"axis {bounds.axis} should stop at {stop}, and is copied down to {len(sizes)}")
    if details:
        message = "MNN copies the wrong regions for this Slice with a negative step, such as a flip."
        yield Fault("reverse-slice", message, "; ".join(details), _as_gathers(backward), CORRUPTS)


def _as_gathers(backward: list[Bounds]) -> Suggestion:
    def spelled(indices: range) -> str:
        shown = list(indices) if len(indices) < 5 else [*indices[:2], "...", indices[-1]]
        return shape_text(shown)

    return Suggestion(
        "Reverse with a Gather of constant indices.",
        "\n".join(f"x = Gather<axis={bounds.axis}>(x, {spelled(bounds.indices)})" for bounds in backward),
        "\n".join(
            f"x = x.index_select({bounds.axis}, torch.arange{bounds.indices.start, bounds.indices.stop, bounds.step})"
            for bounds in backward
        ),
    )


RULE = WrongResults(
    "reverse-slice",
    {"Slice": _faults, "StridedSlice": _faults},
    lambda subject: len(input_shape(subject)) > REGION_AXES and bool(_backward(subject)),
)
check = RULE.check
