"""The sliding window of an ONNX convolution or pool, axis by axis."""

from collections.abc import Sequence
from typing import NamedTuple

from mobilediag.ir.nodes import input_shape, output_shape
from mobilediag.ir.source import Node

SAME_PADDING = ("SAME_UPPER", "SAME_LOWER")


class Window(NamedTuple):
    length: int
    result: int
    kernel: int
    stride: int
    dilation: int
    before: int  # explicit padding
    after: int
    extra: int  # a ConvTranspose's output_padding

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def overhang(self) -> int:
        """How far the windows of a convolution or pool reach beyond the input, both sides together."""
        return (self.result - 1) * self.stride + self.span - self.length

    @property
    def shortfall(self) -> int:
        return max(self.overhang, 0)

    @property
    def uncropped(self) -> int:
        """The length of a transposed convolution's result before any padding is taken off."""
        return (self.length - 1) * self.stride + self.span + self.extra

    @property
    def cropped_by_mnn(self) -> int:
        """What MNN takes off the start of that result when it is left to choose: it overlooks dilation and extra."""
        return int(((self.length - 1) * self.stride + self.kernel - self.result) / 2)


def windows(node: Node) -> list[Window]:
    lengths = input_shape(node)[2:]
    ones, zeros = [1] * len(lengths), [0] * len(lengths)
    pads = node.attrs.get("pads") or zeros * 2
    strides = node.attrs.get("strides") or ones
    columns = (
        lengths,
        output_shape(node)[2:],
        node.attrs.get("kernel_shape") or input_shape(node, 1)[2:],
        strides,
        node.attrs.get("dilations") or ones,
        pads,
        pads[len(lengths) :],
        node.attrs.get("output_padding") or zeros,
    )
    return [Window(*row) for row in zip(*columns, strict=False)]


def split_padding(totals: Sequence[int], auto_pad: str) -> list[int]:
    """ONNX's `pads` for these totals: the odd one goes to the start, except under SAME_UPPER."""
    befores = [total // 2 if auto_pad == "SAME_UPPER" else total - total // 2 for total in totals]
    return [*befores, *(total - before for total, before in zip(totals, befores, strict=True))]


def explicit_pads(node: Node, axes: Sequence[Window]) -> list[int]:
    """The `pads` that spell out a convolution's or pool's `auto_pad`, or those that it has."""
    if node.attrs.get("auto_pad", "").startswith("SAME"):
        return split_padding([axis.shortfall for axis in axes], node.attrs["auto_pad"])
    return [axis.before for axis in axes] + [axis.after for axis in axes]


def transposed_padding(node: Node) -> tuple[list[int], list[int]]:
    """The `pads` and `output_padding` that spell out a ConvTranspose's `output_shape` or `auto_pad`."""
    axes = windows(node)
    pads = split_padding([max(axis.uncropped - axis.result, 0) for axis in axes], node.attrs.get("auto_pad", ""))
    return pads, [axis.extra + max(axis.result - axis.uncropped, 0) for axis in axes]
