"""Clip, Cast and Pow with bounds or types that the converter gets wrong."""

from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.checks.faults.known.context import hidden_from_converter, in_model, is_in_body, is_input, is_output
from mobilediag.checks.faults.ranges import may_be_negative
from mobilediag.checks.faults.record import (
    FAILS,
    IMPORTER,
    LATE_PASS,
    MERGE_PASS,
    NO_SESSION,
    ON_ARM,
    ON_X86,
    ONNX_PASS,
    WRONG_OR_FAILS,
    Fault,
)
from mobilediag.checks.faults.triggers import Detail, OnNode
from mobilediag.ir.nodes import integers, is_float
from mobilediag.ir.source import Node, Value

_fault = partial(Fault, rule="mistranslated-op", ran_on=ON_X86)
_clip = partial(_fault, source=ONNX_PASS + "OnnxClip.cpp")


def _is_integer(value: Value | None) -> bool:
    return value is not None and value.dtype in ("int32", "int64", "bool")


def _lacks_minimum(node: Node) -> bool:
    return not node.input(1) and "min" not in node.attrs and is_float(node.input(0)) and may_be_negative(node.input(0))


CLIP_WITHOUT_MINIMUM = _clip(
    kind="clip-without-minimum",
    message="MNN gives a Clip without a minimum the smallest positive float as one, so negative values become 0.",
    trigger=OnNode("Clip", _lacks_minimum, needs_shapes=False),
    remedy="plain-clip",
    fixed_in="3.2.3",
    commit="318a3de86",
    example='g (float[4,8] x) => (y) <float high = {1}> { y = Clip (x, "", high) }',
    near_miss={'Clip (x, "", high)': "Min (x, high)"},
)

INTEGER_CLIP = _clip(
    kind="integer-clip",
    message="MNN clips integers with its kernel for floats, which misreads their bits.",
    trigger=OnNode(
        "Clip",
        lambda node: _is_integer(node.input(0)) and all(bound.constant for bound in node.inputs[1:] if bound),
        needs_shapes=False,
    ),
    remedy="plain-clip",
    fixed_in="2.9.5",
    commit="ae6253fb4",
    example="g (int64[4,8] x) => (y) <int64 low = {1}, int64 high = {3}> { y = Clip (x, low, high) }",
    near_miss={"y = Clip (x, low, high)": "t = Max (x, low) y = Min (t, high)"},
)


def _guesses_integers(node: Node, analysis: Analysis) -> Detail:
    source, bounds = node.input(0), [bound for bound in node.inputs[1:] if bound]
    if not (source and is_float(source) and len(bounds) == 1):
        return None
    if not source.constant and is_in_body(node, analysis):
        outer = not is_in_body(source.producer, analysis) if source.producer else is_input(source, analysis)
        return outer and f"{source.name} comes from outside the branch or loop"
    hidden = all(hidden_from_converter(value, analysis) for value in (*bounds, source))
    return hidden and "its operands depend on an open size"


UNTYPED_CLIP = _clip(
    kind="untyped-clip",
    message="MNN's converter can't tell the type of this Clip, and makes up an integer for the bound that it lacks.",
    trigger=in_model("Clip", _guesses_integers),
    remedy="plain-clip",
    effect=NO_SESSION,
    ran_on=ON_ARM,
    example="g (float[1,n] x) => (y) { t = Neg (x) low = ReduceMean <keepdims = 0> (x) y = Clip (t, low) }",
    near_miss={"Clip": "Max"},
)

INTEGER_TO_HALF = _fault(
    kind="integer-to-half",
    message="MNN has no Cast from integers to float16.",
    trigger=OnNode(
        "Cast", lambda node: _is_integer(node.input(0)) and node.outputs[0].dtype == "float16", needs_shapes=False
    ),
    effect=NO_SESSION,
    remedy="accepted-form",
    fixed_in="3.0.4",
    source=IMPORTER + "CastOnnx.cpp",
    commit="766815282",
    example="g (int32[4,8] x) => (y) { h = Cast <to = 10> (x) f = Cast <to = 1> (h) y = Sqrt (f) }",
    near_miss={"h = Cast <to = 10> (x)": "t = Cast <to = 1> (x) h = Cast <to = 10> (t)"},
)


def _casts_positions(node: Node, analysis: Analysis) -> Detail:
    """The converter gave an ArgMin the type of its input. It stopped looking at the first Cast that it kept."""
    search = source.producer if (source := node.input(0)) else None
    if not (search and search.op_type == "ArgMin" and is_float(search.input(0)) and is_float(node.outputs[0])):
        return None
    casts = analysis.nodes_by_type["Cast"]
    changes = (cast for cast in casts if cast.inputs[0] and is_float(cast.inputs[0]) != is_float(cast.outputs[0]))
    return next(changes) is node and not is_output(node.outputs[0], analysis)


DROPPED_CAST = _fault(
    kind="dropped-cast",
    message="MNN's converter takes the result of an ArgMin for floats, and drops this Cast.",
    trigger=in_model("Cast", _casts_positions),
    effect=WRONG_OR_FAILS,
    remedy="search-floats",
    fixed_in="2.9.2",
    source=LATE_PASS + "RemoveInvalidCast.cpp",
    commit="65ec0ea40",
    example="g (float[4,8] x) => (y) { i = ArgMin (x) f = Cast <to = 1> (i) y = Sqrt (f) }",
    near_miss={"i = ArgMin (x)": "n = Neg (x) i = ArgMax (n)"},
)


def _casts_exponent(node: Node, analysis: Analysis) -> Detail:
    base, exponent = node.input(0), node.input(1)
    if not (exponent and _is_integer(exponent)) or hidden_from_converter(exponent, analysis):
        return None
    if is_output(node.outputs[0], analysis):
        return f"{node.outputs[0].name} loses its name"
    squares = exponent.shape == () and integers(node, 1) == [2]
    return _is_integer(base) and not squares and "the base stays an integer"


INTEGER_EXPONENT = _fault(
    kind="integer-exponent",
    message="MNN's converter rebuilds a Pow to cast its integer exponent to float, and breaks it.",
    trigger=in_model("Pow", _casts_exponent),
    effect=FAILS,
    remedy="accepted-form",
    fixed_in="3.1.3",
    source=MERGE_PASS + "BinaryAddToEltwise.cpp",
    commit="0769b81b5",
    example="g (int64[4,8] x) => (y) <int64 power = {3}> { p = Pow (x, power) y = Abs (p) }",
    near_miss={"int64": "float"},
)
