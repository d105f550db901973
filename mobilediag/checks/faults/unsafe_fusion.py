"""Nodes that MNN's converter merges or reorders although that changes the result."""

from collections.abc import Iterator
from math import prod

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import WRONG_OR_FAILS, Fault, WrongResults, on_nodes
from mobilediag.checks.nodes import input_shape
from mobilediag.ir.source import Node
from mobilediag.results import Suggestion

_SUBTRACT = Suggestion(
    "Subtract the negated constant, which the converter leaves alone.", "y = Sub(x, Neg(c))", "y = x - (-c)"
)
_AXES_AS_INPUT = 13  # from this opset on, the converter sees no axes on a Squeeze
_UNMOVED_AXES = (-1, 3)  # the converter moves nothing across a Squeeze of one of these


def _squeeze_faults(node: Node) -> Iterator[Fault]:
    for index, value in enumerate(node.inputs):
        squeeze, other = value.producer if value else None, node.input(1 - index)
        if not (value and squeeze and other) or squeeze.op_type != "Squeeze" or value.constant or not other.constant:
            continue
        axes, before, added = squeeze.attrs.get("axes", ()), input_shape(squeeze), input_shape(node, 1 - index)
        if squeeze.opset >= _AXES_AS_INPUT or len(axes) != 1 or axes[0] in _UNMOVED_AXES or len(added) > 1:
            continue
        detail = f"{shape_text(added)} is added to {shape_text(before)}, not {shape_text(value.shape or ())}"
        if axes[0] == len(before) - 1 and prod(added) > 1:
            message = "MNN's converter moves this Add ahead of the Squeeze that feeds it, onto another axis."
            yield Fault("squeezed-add", message, detail, _SUBTRACT, WRONG_OR_FAILS)
        elif not node.outputs[0].consumers:
            message = "MNN's converter moves this Add ahead of the Squeeze, so the output keeps the squeezed axis."
            yield Fault("squeezed-add", message, detail, _SUBTRACT, "The right values in another shape.", "warning")


RULE = WrongResults(
    "unsafe-fusion",
    {"Add": on_nodes(_squeeze_faults)},
    slips=(
        Fault(
            "bias-axis",
            "MNN's converter takes this constant for a bias because of its size, and adds it along another axis.",
            "",
            _SUBTRACT,
        ),
        Fault(
            "bias-rank",
            "MNN's converter takes this constant for a bias, so the result lacks the leading axes that it adds.",
            "",
            _SUBTRACT,
            "The right values in another shape, which later ops may misread.",
            "warning",
        ),
        Fault(
            "bias-after-activation",
            "MNN's converter folds this constant into the convolution's bias, ahead of the activation between them.",
            "",
            _SUBTRACT,
        ),
        Fault(
            "unpacked-input",
            "MNN's converter leaves out the change of layout that this node needs after `constant op tensor`.",
            "",
            Suggestion("Put the constant second in the arithmetic before it.", "t = Mul(x, c)", "t = x * c"),
        ),
        Fault(
            "leading-scalar",
            "MNN gives this result the layout of the single value that comes first, and leaves its data packed.",
            "",
            Suggestion("Give that value no axes.", "y = Mul(Reshape(c, []), x)", "y = c.reshape(()) * x"),
        ),
        Fault(
            "false-gelu",
            "MNN's converter replaces these nodes with GELU, which they only resemble.",
            "",
            Suggestion("Break the pattern: write the power as products.", "p = Mul(Mul(x, x), x)", "p = x * x * x"),
        ),
    ),
)
check = RULE.check
