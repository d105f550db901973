"""Casts. MNN has no bool, and holds one as int32."""

from functools import partial

from mobilediag.checks.faults.ranges import range_of
from mobilediag.checks.faults.record import BACKEND, IMPORTER, MERGE_PASS, NO_FILE, NO_SESSION, ON_ARM, Fault
from mobilediag.checks.faults.triggers import Detail, OnNode
from mobilediag.checks.faults.truths import CASTS, truth_readers
from mobilediag.ir.nodes import is_float
from mobilediag.ir.source import Node

_NEED_ONE = CASTS | {"Not", "Xor", "Equal"}
_UNHELD = ("bfloat16", "float8", "float4", "int4", "uint4", "int2", "uint2", "complex", "object")
_fault = partial(Fault, rule="mistranslated-op", ran_on=ON_ARM)
_to_bool = partial(_fault, source=IMPORTER + "onnxOpConverter.cpp")


def _types(cast: Node) -> tuple[str, str]:
    source = cast.input(0)
    return source.dtype if source else "", cast.outputs[0].dtype


def _loses_fractions(cast: Node) -> Detail:
    source = cast.input(0)
    if _types(cast)[1] != "bool" or not is_float(source) or (source and source.constant and source.data is None):
        return None  # a constant too large to read is a stored mask
    low, high, whole = range_of(source)
    return not whole and low < 1 and high > -1 and "values between -1 and 1 become false"


CAST_TO_BOOL = _to_bool(
    kind="cast-to-bool",
    message="MNN casts to bool as it does to an integer, by dropping the fraction.",
    trigger=OnNode(CASTS, _loses_fractions, needs_shapes=False),
    remedy="compare-with-zero",
    example="g (float[64] x, float[64] a) => (y) { m = Abs (x) c = Cast <to = 9> (m) y = Where (c, a, x) }",
    near_miss={"Abs": "Ceil"},
)


def _keeps_magnitude(cast: Node) -> Detail:
    if _types(cast)[1] != "bool" or _loses_fractions(cast) or range_of(cast.input(0)).is_mask:
        return None
    reader = next((each for each, _ in truth_readers(cast.outputs[0]) if each.op_type in _NEED_ONE), None)
    return reader is not None and f"{reader.op_type} '{reader.name}' is right only for 0 and 1"


WIDE_BOOL = _to_bool(
    kind="wide-bool",
    message="MNN's cast to bool leaves a whole number as it is, so true may be other than 1.",
    trigger=OnNode(CASTS, _keeps_magnitude, needs_shapes=False),
    remedy="compare-with-zero",
    severity="warning",
    example="g (int64[64] x) => (y) <int64 one = {1}> { m = Add (x, one) c = Cast <to = 9> (m) y = Cast <to = 1> (c) }",
    near_miss={"Add": "Greater"},
)


def _is_removed(node: Node) -> bool:
    before, after = _types(node)
    return node.op_type == "Identity" or (node.op_type == "Cast" and before == after)


def _casts_input_to_bytes(cast: Node) -> Detail:
    source = cast.input(0) if _types(cast)[1] == "uint8" else None
    while source and source.producer and _is_removed(source.producer):
        source = source.producer.input(0)
    return source is not None and not source.producer and not source.constant


INPUT_TO_UINT8 = _fault(
    kind="input-to-uint8",
    rule="unsupported-op",
    message="MNN's converter crashes on a Cast of an input to uint8.",
    trigger=OnNode("Cast", _casts_input_to_bytes, needs_shapes=False),
    effect=NO_FILE,
    remedy="accepted-form",
    since="3.0.0",
    source=MERGE_PASS + "ConvDeQuantizeLinearFuseToConvInt8.cpp",
    example="g (int32[4,8] x) => (y) { y = Cast <to = 2> (x) }",
    near_miss={"y = Cast <to = 2> (x)": "a = Abs (x) y = Cast <to = 2> (a)"},
)


def _has_no_kernel(cast: Node) -> Detail:
    before, after = _types(cast)
    lacking = (after.startswith(_UNHELD) and before != after) or (before, after) == ("uint8", "int8")
    return lacking and f"{before} to {after}"


CAST_TYPES = _fault(
    kind="cast-types",
    rule="unsupported-op",
    message="MNN has no Cast between these types.",
    trigger=OnNode(CASTS, _has_no_kernel, needs_shapes=False),
    effect=NO_SESSION,
    remedy=("round-bfloat", "accepted-form"),
    source=BACKEND + "cpu/CPUCast.cpp",
    example="g (float[4,8] x) => (y) { c = Cast <to = 16> (x) y = Cast <to = 1> (c) }",
    near_miss={"to = 16": "to = 11"},
)
