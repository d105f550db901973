"""The bounds of an ONNX Slice or an MNN StridedSlice, per axis and as written."""

from typing import NamedTuple

from mobilediag.ir.graph import Op
from mobilediag.ir.nodes import AnyNode, input_shape, integers, operand, type_of

_FROM_ONNX = 1


class Bounds(NamedTuple):
    axis: int
    length: int
    start: int | None  # None for "from the edge"
    end: int | None
    step: int

    @property
    def indices(self) -> range:
        return range(self.length)[self.start : self.end : self.step]


def slice_bounds(node: AnyNode) -> list[Bounds]:
    """In the order of the axes. Empty where they are not known."""
    shape = input_shape(node)
    starts, ends = integers(node, 1, "starts"), integers(node, 2, "ends")
    masks = node.params if isinstance(node, Op) else {}
    if starts is None or ends is None or not shape or masks.get("ellipsisMask") or masks.get("newAxisMask"):
        return []
    if isinstance(node, Op) and type_of(node) != "StridedSlice":
        return []  # MNN's own Slice is ONNX's Split
    if isinstance(node, Op) and masks.get("fromType") != _FROM_ONNX:
        axes, steps_at = None, 3
    else:
        axes, steps_at = integers(node, 3, "axes"), 4
        if axes is None and operand(node, 3):
            return []
    bounds = []
    steps = integers(node, steps_at) or [1] * len(starts)
    for i, (axis, start, end, step) in enumerate(zip(axes or range(len(shape)), starts, ends, steps, strict=False)):
        open_start, open_end, shrunk = (
            masks.get(mask, 0) >> i & 1 for mask in ("beginMask", "endMask", "shrinkAxisMask")
        )
        axis %= len(shape)
        if step and not shrunk:
            bounds.append(Bounds(axis, shape[axis], None if open_start else start, None if open_end else end, step))
    return sorted(bounds, key=lambda each: each.axis)
