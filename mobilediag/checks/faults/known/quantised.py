"""ONNX's quantisation ops, which MNN converts correctly only in a few forms."""

from collections.abc import Callable, Iterator
from functools import partial
from math import prod

from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.known.details import BYTES
from mobilediag.checks.faults.record import (
    BACKEND,
    CORRUPTS,
    MERGE_PASS,
    NO_FILE,
    NO_OUTPUT,
    ON_ARM,
    ONNX_PASS,
    WRONG_OR_FAILS,
    Fault,
)
from mobilediag.checks.faults.triggers import Blame, ByConverter, Detail, InModel, OnNode
from mobilediag.ir.nodes import input_shape, operands
from mobilediag.ir.ops import OpClass, onnx_ops
from mobilediag.ir.source import Node, SourceModel, Value
from mobilediag.target import BACKENDS

_MOVES = onnx_ops(OpClass.RESHAPE, OpClass.TRANSPOSE, OpClass.SLICE, OpClass.SPLIT, OpClass.GATHER)
_ANY_LAYOUT = frozenset({"Abs", "Clip", "Exp", "LeakyRelu", "Log", "Neg", "Relu", "Sigmoid", "Sqrt", "Tanh"})
_MOST_NODES = 16  # how far a tensor is followed, which keeps a contrived chain linear
_PAIR = """g (float[{}] x, float[8,8] W) => (y) <float scale = {{0.01}}, int8 zero = {{0}}> {{
        q = QuantizeLinear (x, scale, zero) d = DequantizeLinear (q, scale, zero) y = {} }}"""
_STEPS, _ZEROS = "float[8] step = {1,1,1,1,2,2,2,2}", "int8[8] zero = {0,0,0,0,0,0,0,0}"
_PRODUCT = """g (float[1,4,512] x, int8[512,8] W) => (y) <{}> {{
        q, scale, shift = DynamicQuantizeLinear (x) p = MatMulInteger (q, W, shift, zero)
        f = Cast <to = 1> (p) both = Mul (scale, step) y = Mul (f, both) }}"""
# Converters before 3.0.0 treat these ops in another way, which has not been measured.
_fault = partial(
    Fault, rule="quantised-op", remedy="dequantise", since="3.0.0", ran_on=ON_ARM,
    source=ONNX_PASS + "OnnxDeQuantizeLinear.cpp",
)  # fmt: skip


def _dequantising(test: Callable[[Node, Value], Detail], constant: bool) -> OnNode:
    def applied(node: Node) -> Detail:
        source = node.inputs[0]
        return source is not None and source.constant == constant and test(node, source)

    return OnNode("DequantizeLinear", applied)


def _scale_axis(node: Node) -> int:
    return int(node.attrs.get("axis", 1)) % max(len(input_shape(node)), 1)


def _kernels(node: Node) -> set[str]:
    """The types of the convolutions whose weights the node gives."""
    weights = node.outputs[0]
    return {reader.op_type for reader in weights.consumers if reader.input(1) is weights} & {"Conv", "ConvTranspose"}


def _is_taken_for_kernel(node: Node, source: Value) -> bool:
    return source.dtype == "int8" and bool(_kernels(node) or len(input_shape(node)) == 4)


def _is_unusual_kernel(node: Node, source: Value) -> Detail:
    shape, scales = input_shape(node), prod(input_shape(node, 1))
    usual = (
        _kernels(node) == {"Conv"} and len(shape) == 4 and scales == shape[0] and not (scales > 1 and _scale_axis(node))
    )
    detail = f"{shape_text(shape)} with scales {shape_text(input_shape(node, 1))}"
    return _is_taken_for_kernel(node, source) and not usual and detail


INT8_WEIGHTS = _fault(
    kind="int8-weights",
    message="MNN takes int8 weights of four axes or of a convolution only for a 2-D Conv, scaled by filter.",
    trigger=_dequantising(_is_unusual_kernel, constant=True),
    effect=WRONG_OR_FAILS,
    example="""g (float[1,2,6,6] x, int8[2,2,3,3] W) => (y) <float scale = {0.01}, int8 zero = {0}> {
        w = DequantizeLinear <axis = 0> (W, scale, zero) y = Conv <kernel_shape = [3,3]> (x, w) }""",
    near_miss={"float scale = {0.01}, int8 zero = {0}": "float[2] scale = {0.01,0.02}, int8[2] zero = {0,0}"},
)


def _scales_another_axis(node: Node, source: Value) -> Detail:
    rank, axis = len(input_shape(node)), _scale_axis(node)
    used = 1 if source.dtype == "int8" else rank - 1
    dropped = prod(input_shape(node, 1)) > 1 and rank > 1 and axis != used
    return dropped and not _is_taken_for_kernel(node, source) and f"scaled along axis {used}, not {axis}"


SCALE_AXIS = _fault(
    kind="scale-axis",
    message="MNN's converter drops the axis of a DequantizeLinear.",
    trigger=_dequantising(_scales_another_axis, constant=True),
    effect=WRONG_OR_FAILS,
    example="""g (float[3,2] x, int8[2,2] W) => (y) <float[2] scale = {0.01,0.05}, int8[2] zero = {0,0}> {
        w = DequantizeLinear <axis = 0> (W, scale, zero) y = MatMul (x, w) }""",
    near_miss={"axis = 0": "axis = 1"},
)


def _has_other_form(node: Node) -> Detail:
    source = node.input(0)
    if node.attrs.get("block_size"):
        return f"blocks of {node.attrs['block_size']}"
    return source is not None and source.dtype not in (*BYTES, "int32", "") and source.dtype


NOT_BYTES = _fault(
    kind="blocks-or-width",
    message="MNN's converter takes a DequantizeLinear only of 8 or 32 bits, with no blocks.",
    trigger=OnNode("DequantizeLinear", _has_other_form),
    effect=WRONG_OR_FAILS,
    example="""g (float[3,4] x, int8[4,2] W) => (y) <float[2,2] scale = {0.01,0.05,0.02,0.03}> {
        w = DequantizeLinear <axis = 0, block_size = 2> (W, scale) y = MatMul (x, w) }""",
    near_miss={"float[2,2] scale = {0.01,0.05,0.02,0.03}": "float scale = {0.01}", " <axis = 0, block_size = 2>": ""},
    opset=21,
)


def _comes_from_quantising(value: Value) -> bool:
    for _ in range(_MOST_NODES):
        if value.producer is None or value.producer.op_type not in _MOVES or value.producer.inputs[0] is None:
            break
        value = value.producer.inputs[0]
    return value.producer is not None


def _ends_the_model(value: Value) -> bool:
    for _ in range(_MOST_NODES):
        if len(value.consumers) != 1 or value.consumers[0].op_type not in _ANY_LAYOUT:
            break
        value = value.consumers[0].outputs[0]
    return not value.consumers


def _of_bytes(source: Value) -> Detail:
    return source.dtype in BYTES and f"{source.dtype} {shape_text(source.shape)}"


def _is_unsigned(value: Value) -> Detail:
    return value.dtype == "uint8" and _of_bytes(value)


# A phone's kernels take every byte as signed. Those for x86-64 take it as unsigned, and so fail on int8 instead.
_unsigned = partial(_fault, backends=tuple(BACKENDS))

RAW_BYTES = _unsigned(
    kind="raw-bytes",
    message="MNN takes uint8 for int8 in a DequantizeLinear of an input, or of rows gathered from a table.",
    trigger=_dequantising(lambda _, source: not _comes_from_quantising(source) and _is_unsigned(source), False),
    example="""g (int64[1,5] ids, uint8[5,16] Table) => (y) <float scale = {0.004}, uint8 zero = {2}> {
        rows = Gather (Table, ids) y = DequantizeLinear (rows, scale, zero) }""",
    near_miss={"uint8": "int8"},
)


def _gives_out_bytes(model: SourceModel) -> Iterator[Blame]:
    for output in model.graph.outputs:
        maker = output.producer
        if maker and maker.op_type in ("QuantizeLinear", "DynamicQuantizeLinear") and _is_unsigned(output):
            yield Blame(maker, output.name)


UNSIGNED_OUTPUT = _unsigned(
    kind="unsigned-output",
    message="MNN's {op} writes int8 where the model's output should be uint8.",
    trigger=InModel(_gives_out_bytes),
    effect="Each value is 128 too low.",
    source=ONNX_PASS + "OnnxQuantizeLinear.cpp",
    example="g (float[8,8] x) => (y) <float scale = {0.04}, uint8 zero = {9}> { y = QuantizeLinear (x, scale, zero) }",
    near_miss={"uint8": "int8"},
)


def _converts_one_axis(node: Node) -> Detail:
    """The kernels pad the channels of each batch, and only a second axis gets room for that."""
    source, result = node.inputs[0], node.outputs[0]
    if source is None or source.constant or len(shape := input_shape(node)) != 1 or shape[0] < 2:
        return False
    if node.op_type == "QuantizeLinear":
        return not result.consumers and _of_bytes(result)
    return not _comes_from_quantising(source) and _of_bytes(source)


FLAT_BYTES = _fault(
    kind="flat-bytes",
    message="MNN's {op} of a tensor with one axis writes a whole group of channels for each value.",
    trigger=OnNode(("QuantizeLinear", "DequantizeLinear"), _converts_one_axis),
    effect=CORRUPTS,
    backends=tuple(BACKENDS),
    source=BACKEND + "cpu/CPUInt8ToFloat.cpp",
    example="g (int8[40000] x) => (y) <float scale = {0.1}, int8 zero = {3}> { y = DequantizeLinear (x, scale, zero) }",
    near_miss={"40000": "1,40000"},
)


def _is_paired(node: Node, source: Value, at_the_end: bool) -> Detail:
    return _comes_from_quantising(source) and _ends_the_model(node.outputs[0]) == at_the_end and _of_bytes(source)


_UNPAIRED = {"q = QuantizeLinear (x, scale, zero) d = DequantizeLinear (q, scale, zero)": "d = Abs (x)"}

DEQUANTISED_OUTPUT = _fault(
    kind="dequantised-output",
    message="MNN's converter loses an output that a DequantizeLinear gives, directly or through unary ops.",
    trigger=_dequantising(lambda n, source: _is_paired(n, source, True) and n.outputs[0].name, constant=False),
    effect=NO_OUTPUT,
    source=MERGE_PASS + "EliminateQuantAndDequant.cpp",
    example=_PAIR.format("8,8", "Neg (d)"),
    near_miss=_UNPAIRED,
)

DROPPED_PAIR = _fault(
    kind="dropped-pair",
    message="MNN's converter removes a QuantizeLinear and its DequantizeLinear, so nothing is rounded or clamped.",
    trigger=_dequantising(lambda node, source: _is_paired(node, source, False), constant=False),
    effect="Other values wherever the range clamps, as it does where the quantiser folded a Relu into it.",
    severity="warning",
    source=MERGE_PASS + "EliminateQuantAndDequant.cpp",
    example=_PAIR.format("8,8", "MatMul (d, W)"),
    near_miss=_UNPAIRED,
)

SWAPPED_AXES = _fault(
    kind="swapped-axes",
    message="MNN's converter swaps the first two axes in a DequantizeLinear of four axes whose sizes it knows.",
    trigger=ByConverter(),
    effect=WRONG_OR_FAILS,
    example=_PAIR.format("2,3,8,8", "Softmax (d)"),
    near_miss=_UNPAIRED,
)

SCALAR_ZERO_POINT = _fault(
    kind="scalar-zero-point",
    message="MNN's converter misapplies a single zero point of a MatMulInteger's weights.",
    trigger=OnNode(
        "MatMulInteger", lambda n: bool(n.input(3)) and not input_shape(n, 3) and "one zero point for all columns"
    ),
    effect=WRONG_OR_FAILS,
    fixed_in="3.1.2",
    source=MERGE_PASS + "MergeDynamicQuantV1.cpp",
    example=_PRODUCT.format("float step = {2}, int8 zero = {0}"),
    near_miss={"float step = {2}, int8 zero = {0}": f"{_STEPS}, {_ZEROS}"},
)


def _weight_scales(product: Node) -> Iterator[Value]:
    """After the product come a Cast, and a Mul by the two scales' own product."""
    for cast in product.outputs[0].consumers:
        for scaled in (each for each in cast.outputs[0].consumers if each.op_type == "Mul"):
            for factor in operands(scaled):
                maker = factor.producer if isinstance(factor, Value) else None
                if maker and maker.op_type == "Mul":
                    yield from (each for each in maker.inputs if each and each.constant)


def _has_unmatched_zero_point(node: Node) -> Detail:
    for scale in _weight_scales(node):
        if not node.input(3):
            return "no zero point"
        if len(scale.shape or ()) != len(input_shape(node, 3)):
            return f"zero points {shape_text(input_shape(node, 3))} with scales {shape_text(scale.shape)}"
    return None


UNMATCHED_ZERO_POINT = _fault(
    kind="unmatched-zero-point",
    message="MNN's converter needs a zero point for each scale of a MatMulInteger's weights.",
    trigger=OnNode("MatMulInteger", _has_unmatched_zero_point),
    effect=NO_FILE,
    source=MERGE_PASS + "MergeDynamicQuantV1.cpp",
    example=_PRODUCT.format(f"{_STEPS}, int8 zero = {{0}}"),
    near_miss={"int8 zero = {0}": _ZEROS},
)
