"""For `fp16-range`: constants that change when the GPU stores them in half precision."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mobilediag.analysis import Analysis
from mobilediag.backends.half import HalfTraits, half_traits
from mobilediag.formats.mnn.model import MnnModel
from mobilediag.formats.onnx.fold import SHAPE_READERS
from mobilediag.ir.graph import Tensor
from mobilediag.ir.half import HALF_MASK_FILL, HALF_MAX, HALF_MAX_EXACT_INTEGER, HALF_UNDERFLOW
from mobilediag.ir.nodes import AnyNode, AnyValue, is_float, operand, operands, operation
from mobilediag.ir.ops import OpClass, op_class
from mobilediag.ir.source import Value
from mobilediag.results import Finding, Severity, Suggestion

RULE = "fp16-range"
HIGH_PRECISION = "or run with Precision_High"
_SENTINEL = 1e30  # stands for "infinity", and is not meant as a quantity
_MOST_STEPS_TO_SOFTMAX = 256
_ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Div", "Pow", "Sum", "Mod", "MatMul", "Gemm"})
# These read their constants on the CPU, or are not harmed by an infinite one.
_UNHARMED = frozenset({"Resize", "Upsample", "Interp", "Clip", "Min", "Max", "BatchNormalization", "NonMaxSuppression"})
_SIZE_PRODUCTS = ("Mul", "ReduceProd", "Size")
_KEEP_VALUES = {OpClass.RESHAPE, OpClass.CAST, OpClass.REPEAT, OpClass.CONCAT, OpClass.SELECT}
_MIX_VALUES = frozenset({"MatMul", "BatchMatMul", "Gemm", "Conv", "Convolution", "Einsum"})
Readers = Mapping[AnyValue, Sequence[AnyNode]]


class _Constants(NamedTuple):
    """What the file alone decides."""

    large: list[tuple[AnyNode, NDArray[Any]]]  # each with a node that reads it at run time
    tiny: list[tuple[AnyNode, float]]
    readers: Readers


def constant_findings(analysis: Analysis) -> Iterator[Finding]:
    large, tiny, readers = analysis.per_model("extreme constants", lambda: _extreme_constants(analysis))
    yield from (_vanishing_factor(analysis, node, factor) for node, factor in tiny)
    yield from filter(None, (_judge(analysis, node, data, readers) for node, data in large))


def _extreme_constants(analysis: Analysis) -> _Constants:
    most = analysis.thresholds(RULE)["largest_constant"]
    nodes = analysis.nodes
    readers: dict[AnyValue, list[AnyNode]] = {}
    for node in nodes:
        for value in operands(node):
            readers.setdefault(value, []).append(node)
    # Folding is slow, so a computed constant is folded only where something large went into it and may have changed.
    stored = {value: data for value in readers if (data := _stored(analysis, value, most)) is not None}
    large = {value: data for value, data in stored.items() if _is_large(data)}
    suspects = set(large)
    found = _Constants([], list(_tiny_factors(stored, readers)), readers)
    for node in nodes:
        given = [] if suspects.isdisjoint(node.inputs) else [value for value in operands(node) if value in suspects]
        if node.outputs and node.outputs[0].constant:
            if (given and operation(node) not in SHAPE_READERS) or _makes_large_numbers(node):
                suspects.update(node.outputs)
            if len(given) == 1 and given[0] in large and op_class(node) in _KEEP_VALUES:
                large[node.outputs[0]] = large[given[0]]
        elif operation(node) not in _UNHARMED:
            for value in (each for each in given if is_float(each)):
                if (data := large.get(value)) is None:
                    data = value.data
                if data is not None:
                    found.large.append((node, data))
    return found


def _tiny_factors(stored: Mapping[AnyValue, NDArray[Any]], readers: Readers) -> Iterator[tuple[AnyNode, float]]:
    """A tiny epsilon in a sum is lost too, but whether that matters depends on the data."""
    for value, data in stored.items():
        if data.size == 1 and 0 < abs(factor := float(data.item())) <= HALF_UNDERFLOW:
            for node in readers[value]:
                if operation(node) == "Mul" and not node.outputs[0].constant:
                    yield node, factor


def _vanishing_factor(analysis: Analysis, node: AnyNode, factor: float) -> Finding:
    root = f"{abs(factor) ** 0.5:.6g}"
    remedy = Suggestion(f"Apply it in two steps, {HIGH_PRECISION}.", f"y = Mul(Mul(x, {root}), {root})")
    message = "A factor is so small that half precision makes it 0."
    places, hit = [analysis.place(node, detail=f"{factor:g}")], analysis.target.judged_releases
    return Finding(RULE, "warning", message, places, cost="The product is 0.", releases=hit, suggestion=remedy)


def _stored(analysis: Analysis, value: AnyValue, most: int) -> NDArray[Any] | None:
    """A small floating-point constant as the file holds it."""
    if not value.constant or not is_float(value) or not 0 < prod(value.shape or ()) <= most:
        return None
    if not isinstance(value, Tensor):
        return value.data if value.stored is not None else None
    if value.data is not None or not isinstance(analysis.model, MnnModel):
        return value.data
    pieces = list(analysis.model.chunks(value))
    return np.concatenate(pieces) if pieces else None


def _is_large(data: NDArray[Any] | None) -> bool:
    """A lone number, such as an angle's period, may lose its last digits. A list of positions may not."""
    return (
        data is not None
        and data.size > 0
        and bool(np.abs(data).max() > (HALF_MAX_EXACT_INTEGER if data.size > 1 else HALF_MAX))
    )


def _makes_large_numbers(node: AnyNode) -> bool:
    """Whether a node on constants counts positions, fills a tensor, or multiplies numbers or sizes to a large one."""
    kind, result, source = operation(node), node.outputs[0], operand(node, 0)
    if kind == "Cast" and isinstance(source, Value) and is_float(result):
        counted = source.stored is not None or (source.producer and source.producer.op_type in _SIZE_PRODUCTS)
        return bool(counted and source.dtype in ("int32", "int64") and _is_large(source.data))
    if kind in ("Mul", "Div", "Pow") and is_float(result) and prod(result.shape or ()) == 1:
        return all(isinstance(each, Value) and each.stored is not None for each in operands(node)) and _is_large(
            result.data
        )
    fills = kind == "ConstantOfShape" and is_float(result)
    return (fills or kind == "Range") and _is_large(result.data)


def _judge(analysis: Analysis, node: AnyNode, data: NDArray[Any], readers: Readers) -> Finding | None:
    values = data[np.isfinite(data)].astype(np.float64)
    extreme = float(values[np.abs(values).argmax()]) if values.size else 0
    severity: Severity = "warning"
    traits = half_traits(analysis.target)
    if abs(extreme) <= HALF_MAX:
        lost = values[values.astype(np.float16) != values]
        if values.size < 2 or not lost.size or (values != values.round()).any():
            return None
        message = f"A constant holds whole numbers beyond {HALF_MAX_EXACT_INTEGER:,}, which half precision rounds."
        detail = f"{lost.size:,} values change; {lost[-1]:,.0f} becomes {float(np.float16(lost[-1])):,.0f}"
        cost = "Neighbouring positions become the same number."
        remedy = Suggestion(
            f"Keep them as integers, or scale them on export together with what they feed, {HIGH_PRECISION}."
        )
    elif _feeds_softmax(node, readers):
        if not (risk := _mask_risk(node, traits)):
            return None
        (severity, message, cost), detail = risk, f"{extreme:g}"
        remedy = Suggestion(
            "Mask with -10,000, which does the same.", "y = Where(mask, -10000, scores)", "x.masked_fill(mask, -1e4)"
        )
    elif operation(node) == "Div" and data.size == 1 and (divisor := operand(node, 1)) and divisor.constant:
        message = f"A divisor is beyond half precision's {HALF_MAX:,}."
        detail, cost = f"{extreme:g}", "The converter multiplies by its inverse, which keeps few digits or becomes 0."
        remedy = Suggestion(f"Rescale, so that the values divided stay below {HALF_MAX:,}, {HIGH_PRECISION}.")
    else:
        is_quantity = operation(node) in _ARITHMETIC and (0 < extreme < _SENTINEL or operation(node) == "Div")
        if traits.saturates and not is_quantity and abs(extreme) >= HALF_MASK_FILL:
            return None  # it stays larger than any other value
        severity = "error" if is_quantity else "warning"
        message = f"A constant{' in arithmetic' if is_quantity else ''} is beyond half precision's {HALF_MAX:,}."
        detail, cost = f"{extreme:g}", "It becomes infinite, and results computed from it infinite, zero or NaN."
        cost = f"It becomes {HALF_MAX:,}." if traits.saturates else cost
        remedy = Suggestion(
            f"Rescale, so that the constant and the values around it stay below {HALF_MAX:,}, {HIGH_PRECISION}."
        )
        if operation(node) == "Mul" and data.size == 1 and is_quantity:
            root = f"{abs(extreme) ** 0.5:.6g}"
            remedy = Suggestion(remedy.summary, f"y = Mul(Mul(x, {root}), {root})")
    places = [analysis.place(node, detail=detail)]
    hit = analysis.target.judged_releases
    return Finding(RULE, severity, message, places, cost=cost, releases=hit, suggestion=remedy)


def _mask_risk(node: AnyNode, traits: HalfTraits) -> tuple[Severity, str, str] | None:
    """The severity, the message and the cost. A mask that stops at the largest half still masks."""
    beyond = f"is beyond half precision's {HALF_MAX:,}."
    if operation(node) == "Mul" and not traits.clamps_on_entry:
        message = f"The constant that a mask is multiplied by before a Softmax {beyond}"
        if traits.saturates:
            return "warning", message, "A driver may make it infinite, and 0 times infinity is NaN."
        return (
            "error",
            message,
            "It becomes infinite, and 0 times infinity is NaN, at every position that is not masked.",
        )
    if traits.saturates or _leaves_every_row_open(node):
        return None
    message = f"A mask constant before a Softmax {beyond}"
    return "warning", message, "It becomes infinite, so a row that is masked whole, as by left padding, gives NaN."


def _leaves_every_row_open(node: AnyNode) -> bool:
    """Whether the mask is fixed, as a causal one is, and masks no row whole."""
    if op_class(node) is OpClass.SELECT:
        condition, chosen = operand(node, 0), operand(node, 1)
        pattern = condition.data if condition and condition.constant else None
        masked = None if pattern is None else (pattern != 0) == bool(chosen and chosen.constant)
    else:
        fill = next(value for value in operands(node) if value.constant).data if operation(node) == "Add" else None
        masked = None if fill is None else np.abs(fill) > HALF_MAX
    return masked is not None and masked.ndim > 0 and not masked.all(axis=-1).any()


def _feeds_softmax(start: AnyNode, readers: Readers) -> bool:
    pending, seen = deque([start]), {start}
    while pending and len(seen) < _MOST_STEPS_TO_SOFTMAX:
        for output in pending.popleft().outputs:
            for node in readers.get(output, ()):
                if operation(node) in ("Softmax", "LogSoftmax"):
                    return True
                if node not in seen and operation(node) not in _MIX_VALUES:
                    seen.add(node)
                    pending.append(node)
    return False
