"""Arithmetic, activations and selection."""

from functools import partial
from math import prod

from mobilediag.analysis import Analysis
from mobilediag.base.phrases import shape_text
from mobilediag.checks.faults.known.context import hidden_from_converter, in_model
from mobilediag.checks.faults.known.mended.elementwise import INTEGER_EXPONENT
from mobilediag.checks.faults.ranges import may_be_negative
from mobilediag.checks.faults.record import CORRUPTS, GEOMETRY, IMPORTER, NO_SESSION, ON_ARM, ONNX_PASS, Fault
from mobilediag.checks.faults.triggers import Detail, InFile, OnNode
from mobilediag.ir.nodes import AnyNode, input_shape, is_constant, is_float, output_shape
from mobilediag.ir.source import Node

_ignored = partial(Fault, rule="ignored-attribute", ran_on=ON_ARM)
_unsupported = partial(
    Fault, rule="unsupported-op", effect=NO_SESSION, source=IMPORTER + "BinaryOpOnnx.cpp", ran_on=ON_ARM
)


def _reads_last_operand_as_is(node: AnyNode) -> bool:
    return prod(input_shape(node, 1)) == prod(output_shape(node)) and prod(input_shape(node, 2)) > 1


def _reads_past_last_operand(node: AnyNode) -> Detail:
    last, read = input_shape(node, 2), prod(output_shape(node))
    short = _reads_last_operand_as_is(node) and prod(last) < read
    return short and f"{read:,} values are read from {shape_text(last)}, which holds {prod(last):,}"


def _may_broadcast_last_operand(node: AnyNode) -> bool:
    last = input_shape(node, 2)
    return _reads_last_operand_as_is(node) and (1 in last or len(last) < len(output_shape(node)))


WHERE_BROADCAST = Fault(
    kind="where-broadcast",
    rule="where-broadcast",
    message="MNN does not broadcast the last operand of this Where, and reads past its end.",
    trigger=InFile(("Where", "Select"), _reads_past_last_operand, hidden_by_batch=_may_broadcast_last_operand),
    remedy="expand-where",
    source=GEOMETRY + "GeometrySelect.cpp",
    ran_on=ON_ARM,
    example="g (bool[2,4,6] condition, float[2,4,6] a, float[6] b) => (y) { y = Where (condition, a, b) }",
    near_miss={"a, b)": "b, a)"},
)


def _may_differ_in_sign(fmod: int, mod: Node) -> Detail:
    of_floats = mod.attrs.get("fmod", 0) == fmod and is_float(mod.outputs[0])
    return of_floats and any(map(may_be_negative, mod.inputs)) and "wrong where the operands' signs differ"


_remainder = partial(_ignored, severity="warning", source=IMPORTER + "BinaryOpOnnx.cpp", near_miss={"Neg": "Abs"})
_REMAINDER = "g (float[64] x) => (y) <float by = {{0.7}}> {{ a = Neg (x) y = Mod <fmod = {}> (a, by) }}"

FLOAT_MOD = _remainder(
    kind="float-mod",
    message="MNN gives a Mod of floats with fmod = 1 the sign of the divisor, not that of the dividend.",
    trigger=OnNode("Mod", partial(_may_differ_in_sign, 1)),
    remedy="signed-remainder",
    example=_REMAINDER.format(1),
)

TRUNCATED_FLOAT_MOD = _remainder(
    kind="truncated-float-mod",
    message="MNN gives a Mod of floats with fmod = 0 the sign of the dividend, not that of the divisor.",
    trigger=OnNode("Mod", partial(_may_differ_in_sign, 0)),
    remedy="divided-remainder",
    backends=("cpu", "metal", "vulkan"),  # Vulkan's image build leaves it to the CPU, and the other GPUs round down
    example=_REMAINDER.format(0),
    opset=28,
)


def _slope_off_channels(node: Node, looks_like_channels: bool) -> Detail:
    shape, rank = input_shape(node, 1), len(input_shape(node))
    own_axes = [axis for axis, size in enumerate(shape) if size > 1]
    axes = [axis + rank - len(shape) for axis in own_axes]
    if not is_constant(node, 1) or axes in ([], [1]) or rank < 2:
        return None
    return (
        len(shape) == 1 or own_axes == [1]
    ) == looks_like_channels and f"applied along axis 1, not {shape_text(axes)}"


_prelu = partial(
    _ignored,
    remedy="plain-prelu",
    message="MNN ignores the slope's shape of PRelu.",
    source=ONNX_PASS + "OnnxPrelu.cpp",
)

PRELU_AXIS = _prelu(
    kind="prelu-axis",
    trigger=OnNode("PRelu", lambda node: _slope_off_channels(node, True)),
    example="g (float[1,4,4,4] x, float[4] Slope) => (y) { y = PRelu (x, Slope) }",
    near_miss={"[4] Slope": "[4,1,1] Slope"},
)

PRELU_ANY_AXIS = _prelu(
    kind="prelu-any-axis",
    trigger=OnNode("PRelu", lambda node: _slope_off_channels(node, False)),
    fixed_in="3.4.0",
    example="g (float[1,4,4,4] x, float[1,1,4] Slope) => (y) { y = PRelu (x, Slope) }",
    near_miss={"[1,1,4]": "[4,1,1]"},
)

PRELU_VECTOR = _prelu(
    kind="prelu-vector",
    trigger=OnNode(
        "PRelu", lambda node: len(input_shape(node)) == 1 and is_constant(node, 1) and prod(input_shape(node, 1)) > 1
    ),
    effect=CORRUPTS,
    example="g (float[13] x, float[13] Slope) => (y) { y = PRelu (x, Slope) }",
    near_miss={"[13] x": "[2,13] x"},
)

SINGLE_OPERAND = _unsupported(
    kind="single-operand",
    message="MNN doesn't support {op} of one input.",
    trigger=OnNode(("Max", "Min", "Sum", "Mean"), lambda node: len(node.inputs) == 1, needs_shapes=False),
    effect="MNN crashes.",
    remedy="accepted-form",
    example="g (float[4,8] x) => (y) { y = Max (x) }",
    near_miss={"(x) }": "(x, x) }"},
)

MEAN_OF_TWO = _unsupported(
    kind="mean-of-two",
    message="MNN doesn't support Mean of two inputs.",
    trigger=OnNode("Mean", lambda node: len(node.inputs) == 2, needs_shapes=False),
    remedy="accepted-form",
    example="g (float[4,8] a, float[4,8] b) => (y) { y = Mean (a, b) }",
    near_miss={"(a, b)": "(a, b, a)"},
)


def _mixes_types(power: Node, analysis: Analysis) -> bool:
    """Except in a square, which becomes an op of one input, and where the converter casts the exponent."""
    base, exponent = power.input(0), power.input(1)
    if not (base and exponent and base.dtype and exponent.dtype) or is_float(base) == is_float(exponent):
        return False
    casts = analysis.target.mnn in INTEGER_EXPONENT.releases_on(analysis.target.backend)
    if casts and is_float(base) and not hidden_from_converter(exponent, analysis):
        return False
    return not (exponent.shape == () and exponent.data is not None and exponent.data == 2)


MIXED_POWER = _unsupported(
    kind="mixed-power",
    message="MNN doesn't support a Pow of a float and an integer.",
    trigger=in_model("Pow", _mixes_types, by_target=True),
    remedy="accepted-form",
    example="g (float[8,8] x) => (y) <int64 power = {3}> { y = Pow (x, power) }",
    near_miss={"{3}": "{2}"},
)
