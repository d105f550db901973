"""A Slice whose start or steps MNN reads differently from ONNX."""

from collections.abc import Iterator

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import Fault, WrongResults
from mobilediag.checks.nodes import Subject, operand
from mobilediag.checks.slices import slice_bounds
from mobilediag.ir.source import Node
from mobilediag.results import Suggestion


def _faults(subject: Subject) -> Iterator[Fault]:
    every = slice_bounds(subject)
    stepped = any(each.indices != each._replace(step=1).indices for each in every)
    if stepped and isinstance(subject, Node) and not operand(subject, 3):
        axes, steps = shape_text([each.axis for each in every]), shape_text([each.step for each in every])
        yield Fault(
            "steps-without-axes",
            "MNN's converter drops the steps of a Slice that leaves out its axes.",
            f"steps {steps} become 1",
            Suggestion("Name the axes.", f"y = Slice(x, starts, ends, {axes}, {steps})"),
        )
    for axis, length, start, _, _ in every:
        if start is not None and start < -length and start % length:
            yield Fault(
                "early-start",
                "MNN wraps a Slice's start around when it lies before the axis, where ONNX starts at 0.",
                f"start {start:,} on axis {axis} of length {length:,} becomes {start % length:,}",
                Suggestion(
                    "Limit the start to the axis's length.",
                    f"y = Slice(x, [0], ends, [{axis}])",
                    f"x.narrow({axis}, max(x.size({axis}) - {-start}, 0), min(x.size({axis}), {-start}))",
                ),
            )


RULE = WrongResults("slice-bounds", {"Slice": _faults, "StridedSlice": _faults})
check = RULE.check
