"""The faults of MNN's Padding op. Most are two records, since `constant-pad` and `mirror-pad` report by mode."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import groupby
from math import prod
from typing import NamedTuple

from mobilediag.analysis import Analysis
from mobilediag.base.phrases import listed, shape_text
from mobilediag.checks.faults.known.context import WithAnalysis
from mobilediag.checks.faults.record import (
    CORRUPTS,
    FAILS,
    GEOMETRY,
    MERGE_PASS,
    NO_FILE,
    ON_ARM,
    ONNX_PASS,
    Fault,
)
from mobilediag.checks.faults.triggers import Detail, InFile, OnNode
from mobilediag.convert import converter_traits
from mobilediag.ir.nodes import AnyNode, attributes, input_shape, integers, is_zero, operand
from mobilediag.ir.plan import REGION_AXES
from mobilediag.ir.source import Node

_PADS = ("Pad", "Padding")
_MIRRORED = ("edge", "reflect", "symmetric")
_fault = partial(Fault, rule="constant-pad", remedy="split-pad", source=GEOMETRY + "GeometryCrop.cpp", ran_on=ON_ARM)


class _Side(NamedTuple):
    axis: int
    length: int
    before: int
    after: int


def _mode(node: AnyNode) -> str:
    return str(attributes(node).get("mode") or "constant").lower()


def _sides(node: AnyNode) -> list[_Side]:
    """One for each axis. Empty where the amounts are not known."""
    shape, pads = input_shape(node), integers(node, 1, "pads") or []
    if isinstance(node, Node):
        axes, pairs = integers(node, 3), zip(pads, pads[len(pads) // 2 :], strict=False)
    else:
        axes, pairs = None, zip(pads[::2], pads[1::2], strict=False)
    amounts = {axis % len(shape): pair for axis, pair in zip(axes or range(len(shape)), pairs, strict=False)}
    return [_Side(axis, length, *amounts.get(axis, (0, 0))) for axis, length in enumerate(shape)] if amounts else []


def _padded(sides: list[_Side]) -> set[int]:
    return {side.axis for side in sides if max(side.before, side.after) > 0}


def _cropped(sides: list[_Side]) -> list[_Side]:
    return [side for side in sides if min(side.before, side.after) < 0]


def _crops_text(sides: list[_Side]) -> str:
    return ", ".join(f"axis {side.axis} by {side.before} and {side.after}" for side in _cropped(sides))


def _outer_axes(sides: list[_Side]) -> set[int]:
    """The padded axes that don't fit into a region, once neighbours that keep their length are merged."""
    groups: list[int | None] = []
    for padded, run in groupby(sides, key=lambda side: side.before + side.after != 0):
        if padded:
            groups += [side.axis for side in run]
        elif prod(side.length for side in run) > 1:
            groups.append(None)
    return {axis for axis in groups[:-REGION_AXES] if axis is not None}


def _fills_with_zeros(node: AnyNode) -> bool:
    value = operand(node, 2)
    return _mode(node) == "constant" and (value is None or is_zero(value))


def _in_modes(test: Callable[[AnyNode, list[_Side]], Detail], modes: tuple[str, ...] = ("constant",)) -> InFile:
    return InFile(_PADS, lambda node: _mode(node) in modes and test(node, _sides(node)))


def _mirrored(fault: Fault, test: Callable[[AnyNode, list[_Side]], Detail]) -> Fault:
    return replace(
        fault,
        kind=f"mirrored-{fault.kind}",
        rule="mirror-pad",
        trigger=_in_modes(test, _MIRRORED),
        example=fault.example.replace("Pad (", 'Pad <mode = "edge"> ('),
    )


def _has_own_axes(node: AnyNode, sides: list[_Side]) -> Detail:
    axes = integers(node, 3) or []
    in_order = [axis % len(sides or axes) for axis in axes] == list(range(len(sides)))
    return bool(axes) and not in_order and f"the amounts are meant for axes {shape_text(axes)}"


PAD_AXES = _fault(
    kind="pad-axes",
    message="MNN's converter drops the axes input of a Pad.",
    trigger=_in_modes(_has_own_axes),
    effect=FAILS,
    source=ONNX_PASS + "OnnxPad.cpp",
    example='g (float[3,4] x) => (y) <int64[4] p = {1,0,2,0}, int64[2] axes = {1,0}> { y = Pad (x, p, "", axes) }',
    near_miss={', "", axes)': ")"},
    opset=18,
)
MIRRORED_PAD_AXES = _mirrored(PAD_AXES, _has_own_axes)


def _pads_outer_axes(node: AnyNode, sides: list[_Side]) -> Detail:
    outer = [str(axis) for axis in sorted(_outer_axes(sides) & _padded(sides))]
    where = f"{'axis' if len(outer) == 1 else 'axes'} {listed(outer)}"
    return bool(outer) and not _fills_with_zeros(node) and f"wrong along {where}"


OUTER_PAD = _fault(
    kind="outer-pad",
    message="MNN fills the border of this Pad wrongly on axes that don't fit into a region.",
    trigger=_in_modes(_pads_outer_axes),
    example="g (float[3,3,6,5] x) => (y) <int64[8] p = {1,0,1,0,0,0,0,0}, float fill = {2}> { y = Pad (x, p, fill) }",
    near_miss={"1,0,1,0": "0,0,1,0"},
)
MIRRORED_OUTER_PAD = _mirrored(OUTER_PAD, _pads_outer_axes)


def _convolutions_joined(node: AnyNode, sides: list[_Side]) -> list[Node]:
    """The 2-D convolutions to whose pads the converter adds the amounts, if it then needs no Pad."""
    readers = node.outputs[0].consumers if isinstance(node, Node) else []
    spatial = len(sides) == 4 and not any(side.before or side.after for side in sides[:2]) and _fills_with_zeros(node)
    plain = (each.op_type == "Conv" and each.attrs.get("auto_pad", "NOTSET") == "NOTSET" for each in readers)
    return readers if spatial and all(plain) else []


def _only_crops(node: AnyNode, sides: list[_Side]) -> Detail:
    return not _padded(sides) and not _convolutions_joined(node, sides) and _crops_text(sides)


CROP_ONLY_PAD = _fault(
    kind="crop-only-pad",
    message="MNN treats a Pad that only crops as a plain copy.",
    trigger=_in_modes(_only_crops),
    effect=CORRUPTS,
    since="3.4.0",
    example="g (float[2,6] x) => (y) <int64[4] p = {0,-1,0,-1}> { y = Pad (x, p) }",
    near_miss={"-1": "1"},
)
MIRRORED_CROP_ONLY_PAD = _mirrored(CROP_ONLY_PAD, _only_crops)


def _crops_under_padding(node: AnyNode, sides: list[_Side]) -> Detail:
    """The sum of the two takes the cropped values back in, where the convolution should see zeros."""
    amounts = [side.before for side in sides[2:]] + [side.after for side in sides[2:]]
    for convolution in _convolutions_joined(node, sides):
        if any(amount < 0 < pad for amount, pad in zip(amounts, convolution.attrs.get("pads", ()), strict=False)):
            return f"{_crops_text(sides)}, before {convolution.name}"
    return None


CROP_BEFORE_PADDING = _fault(
    kind="crop-before-padding",
    message="MNN's converter sets what this Pad crops against the padding of the convolution after it.",
    trigger=_in_modes(_crops_under_padding),
    since="3.4.0",
    source=MERGE_PASS + "ConvPad.cpp",
    example="""g (float[1,3,8,8] x, float[4,3,3,3] W) => (y) <int64[8] p = {0,0,-2,0,0,0,0,0}> {
        c = Pad (x, p) y = Conv <pads = [1,1,1,1]> (c, W) }""",
    near_miss={"[1,1,1,1]": "[0,1,1,1]"},
)


def _shifts(_: AnyNode, sides: list[_Side]) -> Detail:
    return any(side.before + side.after == 0 for side in _cropped(sides)) and _crops_text(sides)


def _shifts_alone(node: AnyNode, analysis: Analysis) -> Detail:
    sides = _sides(node)
    joins = _convolutions_joined(node, sides) and converter_traits(analysis.target).fuses_pad_into_convolution
    return not joins and _shifts(node, sides)


SHIFTING_PAD = _fault(
    kind="shifting-pad",
    message="MNN ignores a Pad's amounts on an axis where they cancel out.",
    trigger=WithAnalysis(_in_modes(_shifts), _shifts_alone, by_target=True),
    example="g (float[2,6] x) => (y) <int64[4] p = {0,1,0,-1}> { y = Pad (x, p) }",
    near_miss={"-1": "1"},
)
MIRRORED_SHIFTING_PAD = _mirrored(SHIFTING_PAD, _shifts)


def _crops_beside_border(node: AnyNode, sides: list[_Side]) -> Detail:
    padded, cropped = _padded(sides), {side.axis for side in _cropped(sides)}
    if not padded or len(cropped | padded) < 2 or cropped <= _outer_axes(sides) or _shifts(node, sides):
        return None
    return not _fills_with_zeros(node) and _crops_text(sides)


CROPPING_BORDER = _fault(
    kind="cropping-border",
    message="MNN misplaces the border of a Pad that also crops.",
    trigger=_in_modes(_crops_beside_border),
    effect=CORRUPTS,
    example="g (float[4,6] x) => (y) <int64[4] p = {1,-2,1,0}, float fill = {2}> { y = Pad (x, p, fill) }",
    near_miss={"-2": "2"},
)
MIRRORED_CROPPING_BORDER = _mirrored(CROPPING_BORDER, _crops_beside_border)


def _crops_too_much(_: AnyNode, sides: list[_Side]) -> Detail:
    past = [side for side in sides if side.length + min(side.before, 0) + min(side.after, 0) < 0]
    return _crops_text(past)


OVERCROPPING_PAD = _fault(
    kind="overcropping-pad",
    message="MNN copies a negative number of values for a Pad that crops more than an axis holds.",
    trigger=_in_modes(_crops_too_much),
    effect=CORRUPTS,
    example="g (float[2,4] x) => (y) <int64[4] p = {0,-5,0,3}> { y = Pad (x, p) }",
    near_miss={"-5": "-2"},
)


def _fills_from_nothing(node: AnyNode, _: list[_Side]) -> Detail:
    return 0 in input_shape(node) and not _fills_with_zeros(node)


EMPTY_PAD = _fault(
    kind="empty-pad",
    message="MNN ignores the value of a Pad whose input is empty, and fills the result with zeros.",
    trigger=_in_modes(_fills_from_nothing),
    example="""g (float[2,4] x) => (y) <int64[1] at = {2}, int64[4] p = {1,0,1,0}, float fill = {3}> {
        s = Slice (x, at, at) b = Pad (s, p, fill) y = Add (b, x) }""",
    near_miss={"{3}": "{0}"},
)


def _has_value_attribute(node: Node) -> Detail:
    value = node.attrs.get("value", 0)
    return bool(value and _mode(node) == "constant" and _padded(_sides(node))) and f"value {value:g}"


PAD_VALUE_ATTRIBUTE = _fault(
    kind="pad-value-attribute",
    message="MNN's converter drops the value attribute of a Pad before opset 11, and pads with zeros.",
    trigger=OnNode("Pad", _has_value_attribute),
    source=ONNX_PASS + "OnnxPad.cpp",
    example="g (float[2,6] x) => (y) { y = Pad <pads = [0,1,0,1], value = 2.0> (x) }",
    near_miss={"2.0": "0.0"},
    opset=10,
)

WRAP_PAD = _fault(
    kind="wrap-pad",
    rule="unsupported-op",
    message="MNN doesn't support Pad in wrap mode.",
    trigger=OnNode("Pad", lambda node: _mode(node) == "wrap", needs_shapes=False),
    effect=NO_FILE,
    remedy="join-ends",
    source=ONNX_PASS + "OnnxPad.cpp",
    example='g (float[2,6] x) => (y) <int64[4] p = {0,1,0,1}> { y = Pad <mode = "wrap"> (x, p) }',
    near_miss={"wrap": "edge"},
    opset=19,
)
