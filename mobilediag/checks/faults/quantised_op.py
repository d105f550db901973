"""ONNX's quantisation ops, which MNN converts correctly only in a few forms."""

from collections.abc import Iterator
from math import ceil, prod

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.record import NO_OUTPUT, UNQUANTISED, WRONG_OR_FAILS, Fault, WrongResults, on_nodes
from mobilediag.checks.nodes import input_shape
from mobilediag.ir.source import Node, Value
from mobilediag.results import Suggestion

_BYTES = ("int8", "uint8")
_MOVES = frozenset({"Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Slice", "Split", "Gather", "Identity"})
_ANY_LAYOUT = frozenset({"Abs", "Clip", "Exp", "LeakyRelu", "Log", "Neg", "Relu", "Sigmoid", "Sqrt", "Tanh"})
_MOST_STEPS = 16  # how far a tensor is followed, which keeps a contrived chain linear
_TILE_ROWS, _TILE_ELEMENTS = 4, 2048  # the int8 product works in tiles of whole groups of rows, of about this size


def _stored_faults(node: Node, source: Value) -> Iterator[Fault]:
    shape, scales = input_shape(node), prod(input_shape(node, 1))
    axis = node.attrs.get("axis", 1) % max(len(shape), 1)
    readers = node.outputs[0].consumers
    kernels = {reader.op_type for reader in readers if reader.input(1) is node.outputs[0]} & {"Conv", "ConvTranspose"}
    stored = Suggestion("Store these weights as floats, and quantise with MNN's --weightQuantBits.")
    if source.dtype == "int8" and (kernels or len(shape) == 4):
        if kernels != {"Conv"} or len(shape) != 4 or scales != shape[0] or (scales > 1 and axis):
            message = "MNN takes int8 weights of four axes or of a convolution only for a 2-D Conv, scaled by filter."
            detail = f"{shape_text(shape)} with scales {shape_text(input_shape(node, 1))}"
            yield Fault("int8-weights", message, detail, stored, WRONG_OR_FAILS)
    elif scales > 1 and axis != (used := 1 if source.dtype == "int8" else len(shape) - 1) and len(shape) > 1:
        message = "MNN's converter drops the axis of a DequantizeLinear."
        yield Fault("scale-axis", message, f"scaled along axis {used}, not {axis}", stored, WRONG_OR_FAILS)


def _comes_from_quantising(value: Value) -> bool:
    for _ in range(_MOST_STEPS):
        if value.producer is None or value.producer.op_type not in _MOVES or value.producer.inputs[0] is None:
            break
        value = value.producer.inputs[0]
    return value.producer is not None


def _ends_the_model(value: Value) -> bool:
    for _ in range(_MOST_STEPS):
        if len(value.consumers) != 1 or value.consumers[0].op_type not in _ANY_LAYOUT:
            break
        value = value.consumers[0].outputs[0]
    return not value.consumers


def _dequantise_faults(node: Node) -> Iterator[Fault]:
    source = node.inputs[0]
    if source is None:
        return
    if source.constant:
        yield from _stored_faults(node, source)
    elif source.dtype in _BYTES and not _comes_from_quantising(source):
        yield Fault(
            "raw-bytes",
            "MNN misreads the bytes in a DequantizeLinear of an input, or of rows gathered from a table.",
            f"{source.dtype} {shape_text(input_shape(node))}",
            Suggestion("Write it with plain arithmetic.", "y = Mul(Sub(Cast<to=1>(x), Cast<to=1>(zero)), scale)"),
        )
    elif source.dtype in _BYTES and _ends_the_model(node.outputs[0]):
        message = "MNN's converter loses an output that a DequantizeLinear gives, directly or through unary ops."
        yield Fault("dequantised-output", message, node.outputs[0].name, UNQUANTISED, NO_OUTPUT)
    elif source.dtype in _BYTES:
        yield Fault(
            "dropped-pair",
            "MNN's converter removes a QuantizeLinear and its DequantizeLinear, so nothing is rounded or clamped.",
            f"{source.dtype} {shape_text(input_shape(node))}",
            UNQUANTISED,
            "Other values wherever the range clamps, as it does where the quantiser folded a Relu into it.",
            "warning",
        )


def _product_faults(node: Node) -> Iterator[Fault]:
    if node.input(3) and not input_shape(node, 3):
        message = "MNN's converter misapplies a single zero point of a MatMulInteger's weights."
        yield Fault("scalar-zero-point", message, "one zero point for all columns", UNQUANTISED, WRONG_OR_FAILS)
    *outer, depth = input_shape(node) or (1,)
    most = _TILE_ROWS * ceil(_TILE_ELEMENTS / max(depth, 1) / _TILE_ROWS)
    if prod(outer) > most:
        message = "MNN's int8 product after dynamic quantisation is wrong once its rows fill more than one tile."
        yield Fault("int8-tiles", message, f"{prod(outer):,} rows, and a tile holds {most:,}", UNQUANTISED)


RULE = WrongResults(
    "quantised-op",
    {"DequantizeLinear": on_nodes(_dequantise_faults), "MatMulInteger": on_nodes(_product_faults)},
    slips=[
        Fault(
            "swapped-axes",
            "MNN's converter swaps the first two axes in a DequantizeLinear of four axes whose sizes it knows.",
            "",
            UNQUANTISED,
            WRONG_OR_FAILS,
        )
    ],
)
check = RULE.check
