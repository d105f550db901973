"""What the tests of several files ask about a node or a kernel, and the details in which they answer."""

from math import prod

from mobilediag.backends.packing import extent
from mobilediag.base.phrases import shape_text
from mobilediag.ir.nodes import AnyNode, input_shape, operand, output_shape
from mobilediag.ir.onnx_window import explicit_pads, windows
from mobilediag.ir.plan import Kernel
from mobilediag.ir.source import Node

CONVOLUTIONS = ("Conv", "ConvTranspose")
BYTES = ("int8", "uint8")
NEAREST_DOWN, CUBIC, NEAREST_ROUNDED = 1, 3, 4  # the resizeType of an Interp


def is_3d(node: AnyNode) -> bool:
    """Whether it slides over three spatial axes."""
    return len(input_shape(node)) == 5


def is_relu6(clip: Node) -> bool:
    given = (value.data if value else None for value in (operand(clip, 1), operand(clip, 2)))
    bounds = [None if data is None or data.size != 1 else data.item() for data in given]
    return [0, 6] in (bounds, [clip.attrs.get("min"), clip.attrs.get("max")])


def sizes_text(node: AnyNode) -> str:
    return f"{shape_text(input_shape(node))} to {shape_text(output_shape(node))}"


def operands_text(node: AnyNode, between: str = "@") -> str:
    return f"{shape_text(input_shape(node))} {between} {shape_text(input_shape(node, 1))}"


def pads_text(node: Node) -> str:
    return f"pads {shape_text(explicit_pads(node, windows(node)))}"


def batch_text(kernel: Kernel) -> str:
    """Empty for a batch of 1."""
    return f"batch of {batch}" if (batch := extent(kernel.inputs[0]).batch) > 1 else ""


def normalised_length(norm: Kernel) -> int:
    """How many values a LayerNorm takes together."""
    shape, groups = norm.inputs[0].shape or (), norm.params.get("group", 1)
    first = max(len(shape) - len(norm.params.get("axis") or ()), 0)
    return int(prod(shape[1:]) // groups if groups > 1 else prod(shape[first:]))


def spatial_lengths(resize: Kernel) -> list[tuple[int, int]]:
    """Of each axis after the channels, before and after."""
    return list(zip(resize.inputs[0].shape or (), resize.outputs[0].shape or (), strict=False))[2:]
