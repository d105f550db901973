"""A LayerNorm over inner axes, which old runtimes apply to the last axes instead."""

from collections.abc import Iterator

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import Fault, WrongResults
from mobilediag.checks.nodes import Subject, input_shape
from mobilediag.ir.graph import Op
from mobilediag.results import Suggestion


def inner_axes(op: Op) -> list[int]:
    """The axes of a LayerNorm, unless they reach the last one."""
    rank = len(input_shape(op))
    axes = sorted(axis % rank for axis in op.params.get("axis") or () if rank)
    return axes if axes and axes[-1] != rank - 1 else []


def _faults(op: Subject) -> Iterator[Fault]:
    axes, shape = inner_axes(op) if isinstance(op, Op) else [], input_shape(op)
    if axes and max(shape[axes[0] :]) > 1:
        order = [axis for axis in range(len(shape)) if axis not in axes] + axes
        yield Fault(
            "layer-norm-axis",
            "MNN fuses this normalisation into a LayerNorm, and then applies it to the last axes instead of its own.",
            f"axes {shape_text(axes)} of {shape_text(shape)}",
            Suggestion(
                "Move those axes last, normalise, and move them back.",
                f"x = Transpose<perm={shape_text(order)}>(x)",
                f"x = x.permute{tuple(order)}",
            ),
        )


# The LayerNorm exists only once the converter has fused it.
RULE = WrongResults("layer-norm-axis", {"LayerNorm": _faults}, judged=lambda analysis: analysis.graph.walk())
check = RULE.check
