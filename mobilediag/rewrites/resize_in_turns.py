"""A linear Resize of a volume as one of its planes, and then one of its depth."""

import numpy as np

from mobilediag.rewrites.engine.dims import DeclinedError, Size
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, constant, given


def _write(draft: Draft) -> None:
    x, node = given(draft), draft.node
    scales = node.input(2 if draft.opset > 10 else 1)
    factors = scales.data if scales and not draft.samples.varies(scales) else None
    factors = factors if factors is not None and factors.size else None
    cropped = node.attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    if x.rank != 5 or cropped or node.op_type != "Resize" or "axes" in node.attrs or draft.opset < 11:
        raise DeclinedError("it is not a plain Resize of a volume")
    sizes = draft.samples.parameter(node, "", 3) if factors is None else draft.expected()
    if len(sizes) != 5 or sizes[:2] != x.shape[:2]:
        raise DeclinedError("its sizes are unknown, or it resizes the channels")
    empty = constant(draft, np.zeros(0), "float32") if draft.opset < 13 else None

    def resized(image: Tensor, height: Size, width: Size, by: list[float]) -> Tensor:
        shape = (*image.shape[:2], height, width)
        if by:
            return image.op("Resize", [empty, constant(draft, [1, 1, *by], "float32")], shape, node.attrs)
        listed = Tensor(draft, draft.add("Identity", [], (Size((4,)),), sizes=shape), "int64")
        return image.op("Resize", [empty, empty, listed], shape, node.attrs)

    batch, channels, depth, height, width = x.shape
    by = [] if factors is None else factors.tolist()
    planes = resized(x.reshape(batch, channels * depth, height, width), sizes[3], sizes[4], by[3:])
    area = planes.shape[2] * planes.shape[3]
    y = resized(planes.reshape(batch, channels, depth, area), sizes[2], area, by and [by[2], 1])
    y.reshape(*y.shape[:3], *planes.shape[2:]).output()
    draft.exact = False


REWRITE = Rewrite("resize-in-turns", "Resize the planes, and then the depth.", {"Resize"}, _write)
