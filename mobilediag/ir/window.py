"""The window that a convolution slides over its input, as MNN reads it from the op's parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mobilediag.ir.sizes import Shape


class Window(NamedTuple):
    """A kernel along one spatial axis."""

    kernel: int
    stride: int = 1
    dilation: int = 1
    pad_before: int = 0
    pad_after: int = 0
    pad_mode: str = "CAFFE"  # the pads as they are given, or SAME or VALID
    output_padding: int = 0  # of a transposed convolution

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def padded_size(self, size: int) -> int:
        return size if self.pad_mode == "VALID" else self.pad_before + size + self.pad_after

    def output_size(self, size: int) -> int:
        if self.pad_mode == "SAME":
            return -(-size // self.stride)
        return max((self.padded_size(size) - self.span) // self.stride + 1, 0)

    def transposed_output_size(self, size: int) -> int:
        if self.pad_mode == "SAME":
            return size * self.stride
        return (size - 1) * self.stride + self.span - self.pad_before - self.pad_after + self.output_padding

    def leading_pad(self, size: int, output: int) -> int:
        """How far before the input the first window starts."""
        return ((output - 1) * self.stride + self.span - size) // 2 if self.pad_mode == "SAME" else self.pad_before


class Convolution(NamedTuple):
    windows: tuple[Window, ...]  # height and width, after the depth in a 3-D one
    groups: int
    input_channels: int  # 0 where the file doesn't say; old files count those of one group
    output_channels: int  # 0 where only the weights say

    @classmethod
    def of(cls, common: Mapping[str, Any], kernel: Sequence[int] = ()) -> Convolution:
        """From an op's `common` table. `kernel` overrides the table's, for weights that are an input."""
        if "kernels" in common:
            own, strides, dilations = common["kernels"], common["strides"], common.get("dilates") or (1, 1, 1)
            pads = common.get("pads") or (0, 0, 0)
        else:
            own, strides, dilations = (
                (common.get(f"{key}Y", 1), common.get(f"{key}X", 1)) for key in ("kernel", "stride", "dilate")
            )
            pads = common.get("pads") or (common.get("padY", 0), common.get("padX", 0))
        ends = pads[len(own) :] if len(pads) == 2 * len(own) else pads
        mode, extras = common.get("padMode", "CAFFE"), common.get("outPads") or (0, 0, 0)
        windows = tuple(
            Window(size, strides[axis], dilations[axis], pads[axis], ends[axis], mode, extras[axis])
            for axis, size in enumerate(kernel or own)
        )
        return cls(windows, common.get("group", 1), common.get("inputCount", 0), common.get("outputCount", 0))

    @property
    def kernel(self) -> Shape:
        return tuple(window.kernel for window in self.windows)
