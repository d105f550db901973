"""Where an ONNX Resize samples, axis by axis."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mobilediag.ir.nodes import input_shape, output_shape
from mobilediag.ir.source import Node

_PIXELS_TRIED = 4096


class ResizedAxis(NamedTuple):
    length: int
    result: int
    scale: float

    @property
    def pixels(self) -> NDArray[np.int64]:
        """The first of the result."""
        return np.arange(min(self.result, _PIXELS_TRIED))

    def is_centred(self, coordinates: str) -> bool:
        return coordinates == "half_pixel" or (coordinates == "pytorch_half_pixel" and self.result > 1)

    def positions(self, coordinates: str) -> NDArray[np.float64]:
        """Of `pixels` in the input, under a coordinate_transformation_mode."""
        if coordinates == "align_corners":
            at = self.pixels * (self.length - 1) / max(self.result - 1, 1)
        else:
            at = (self.pixels + 0.5) / self.scale - 0.5 if self.is_centred(coordinates) else self.pixels / self.scale
        return at.round(6).clip(0, self.length - 1)


def resized_axes(node: Node) -> list[ResizedAxis]:
    """Those that the node scales."""
    given = node.input(2 if node.opset > 10 else 1)
    scales = given.data if given and given.data is not None and given.data.size == len(input_shape(node)) else None
    axes = (
        ResizedAxis(length, result, result / max(length, 1) if scales is None else float(scales[axis]))
        for axis, (length, result) in enumerate(zip(input_shape(node), output_shape(node), strict=False))
    )
    return [axis for axis in axes if axis.scale != 1]


def interpolated_rank(node: Node) -> int:
    """MNN adds leading axes until the first one that changes comes after batch and channels."""
    before, after = input_shape(node), output_shape(node)
    return len(before) + (2 if before[:1] != after[:1] else 1 if before[:2] != after[:2] else 0)
