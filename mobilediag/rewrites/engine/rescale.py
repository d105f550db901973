"""Shrink tensors that overflow in half precision by a power of two, which rounds nothing in floats.

The scale enters through the weights that make them, and leaves through those that read them, or in a normalisation.
Each tensor of the result holds its old values times the scale to some power, which is 0 for most of them.
"""

from collections.abc import Iterable, Mapping
from math import ceil, log2, prod

import numpy as np

from mobilediag.formats.onnx.fold import SHAPE_READERS
from mobilediag.ir.half import HALF_MAX
from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import DeclinedError, fixed
from mobilediag.rewrites.engine.draft import Draft, View
from mobilediag.rewrites.engine.extract import MOVEMENT
from mobilediag.rewrites.engine.samples import Samples
from mobilediag.rewrites.engine.tensors import constant, tensor

NAME = "rescale"
_HEADROOM = 4  # other inputs reach further than the measured ones
_MASKED = 1e30  # a tensor that reaches this holds a mask, which may well turn infinite
_LEAST_SHIFT, _MOST_SHIFT = 2, 12
_MOST_COPIED = 16  # elements of a constant that is scaled here; the converter folds the others' Mul
# The operands that must all have the result's scale.
_ALIKE = dict.fromkeys(
    (
        *MOVEMENT, "Cast", "Relu", "LeakyRelu", "PRelu", "Neg", "Abs", "Gather", "GatherElements", "GatherND", "CumSum",
        "MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool", "Resize", "GridSample", "Trilu", "Dropout",
        "ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2",
    ),
    slice(1),
)  # fmt: skip
_ALIKE |= dict.fromkeys(("Add", "Sub", "Sum", "Mean", "Max", "Min", "Concat", "Clip", "Pad"), slice(None))
_ALIKE["Where"] = slice(1, 3)
_PRODUCTS = frozenset({"MatMul", "Gemm", "Conv", "ConvTranspose", "Mul", "Einsum"})  # a third operand is a bias
_NORMS = frozenset({"LayerNormalization", "InstanceNormalization", "GroupNormalization", "RMSNormalization"})
_MEANS = frozenset({"ReduceMean", "GlobalAveragePool"})
_BLIND = SHAPE_READERS | {"ArgMax", "ArgMin", "Sign", "IsNaN", "IsInf"}


def _is_float(value: Value | None) -> bool:
    return value is not None and value.dtype == "float32"


def _alike(node: Node) -> list[Value]:
    """Empty unless scaling these operands scales the result."""
    in_attributes = node.op_type in ("Clip", "Pad") and node.opset < 11 and node.attrs.keys() & {"min", "max", "value"}
    if node.domain or node.op_type not in _ALIKE or in_attributes or not _is_float(node.outputs[0]):
        return []
    return [value for value in node.inputs[_ALIKE[node.op_type]] if value and _is_float(value)]


def _factors(node: Node) -> list[Value]:
    is_product = not node.domain and node.op_type in _PRODUCTS and (node.op_type != "Einsum" or len(node.inputs) == 2)
    return [value for value in node.inputs[:2] if value] if is_product and _is_float(node.outputs[0]) else []


def _exponent(node: Node) -> float | None:
    """Of a node that raises its operand to a power."""
    if node.op_type == "Pow" and (given := node.input(1)) and given.constant and prod(given.shape or ()) == 1:
        return None if given.data is None else float(given.data.item())
    return {"Sqrt": 0.5, "Reciprocal": -1}.get(node.op_type)


def _is_square(node: Node) -> bool:
    return (_exponent(node) or 0) > 1 or (node.op_type == "Mul" and node.inputs[0] is node.inputs[1])


def _joined(seeds: Iterable[Value]) -> set[Value]:
    """With all that shares their scale, as a transformer's residual stream does from end to end."""
    found, seen, waiting = set[Value](), set[Value](), list(seeds)
    while waiting:
        if (value := waiting.pop()) in seen or value.constant or not _is_float(value):
            continue
        seen.add(value)
        node = value.producer
        if node and _is_square(node):
            waiting += filter(None, node.inputs[:1])
            continue
        found.add(value)
        waiting += (out for reader in value.consumers if value in _alike(reader) for out in reader.outputs)
        if node:
            waiting += _alike(node)
            factors = _factors(node) or (list(filter(None, node.inputs)) if node.op_type == "Div" else [])
            if factors and not any(each.constant or each in found for each in factors):
                waiting.append(factors[0] if node.op_type == "Div" else max(factors, key=_has_weights))
    return found


def _has_weights(value: Value) -> bool:
    """Whether it can be scaled for nothing."""
    node = value.producer
    while node and (operands := [each for each in _alike(node) if not each.constant]):
        node = operands[0].producer
    return node is not None and any(each.constant for each in _factors(node))


class _Scaling:
    def __init__(
        self, samples: Samples, node: Node, seeds: list[Value], largest: Mapping[str, float], scale: float
    ) -> None:
        self.draft = Draft(samples, node, any_shape=True)
        self.seeds, self.wanted, self.largest, self.scale = seeds, _joined(seeds), largest, scale
        self.powers: dict[Value, float] = {}
        self.inner: dict[Value, float] = {}  # of the outputs, before they get their scale back
        self._copies: dict[tuple[Value, float], View] = {}
        for each in samples.model.graph.nodes:
            if each.live:
                self._visit(each)

    def power(self, value: Value | None) -> float:
        return self.powers.get(value, 0) if value else 0

    def _visit(self, node: Node) -> None:
        inside = (value for body in node.bodies for inner in body.walk() for value in inner.inputs)
        if any(map(self.power, inside)):
            raise DeclinedError(f"the body of {node.name} reads the values")
        if not any(map(self.power, node.inputs)) and not any(v in self.wanted or v in self.seeds for v in node.outputs):
            return
        self.draft.node = node
        needed, attrs, power = self._plan(node)
        needed = {i: each for i, each in needed.items() if (value := node.input(i)) and each != self.power(value)}
        restores = power != 0 and any(value in self.draft.samples.outputs for value in node.outputs)
        if needed or attrs or restores:
            if node.domain or node.bodies or any(map(self.draft.is_used, range(1, len(node.outputs)))):
                raise DeclinedError(f"{node.name} can't take a scale")
            inputs = [self._at(v, needed.get(i, self.power(v))) if v else None for i, v in enumerate(node.inputs)]
            result = self.draft.add(node.op_type, inputs, fixed(*node.outputs[0].shape or ()), node.attrs | attrs)
            if restores:
                self.inner[node.outputs[0]] = power
                result, power = self._rescaled(result, node.outputs[0], power, 0), 0
            self.draft.set_output(result, here=True)
        self.powers |= {value: power for value in node.outputs if power and _is_float(value)}

    def _plan(self, node: Node) -> tuple[dict[int, float], dict[str, float], float]:
        """The powers that its operands need, by position; its new attributes; and the power of its result."""
        powers, wanted = [self.power(value) for value in node.inputs], float(node.outputs[0] in self.wanted)
        op_type = "" if node.domain else node.op_type
        is_seed = node.outputs[0] in self.seeds
        if _is_square(node) and is_seed and not powers[0]:
            return {0: 1, 1: 1} if op_type == "Mul" else {0: 1}, {}, _exponent(node) or 2
        if operands := _alike(node):
            power = max((self.power(value) for value in operands if self.power(value)), default=0)
            if len(operands) > 1 or is_seed:  # else a lone one is left: it may be a whole table of embeddings
                power = power or wanted
            return {i: power for i, value in enumerate(node.inputs) if value in operands}, {}, power
        if factors := _factors(node):
            for index in (index for index in (1, 0) if factors[index].constant):
                return {index: wanted - powers[1 - index], 2: wanted}, {}, wanted
            if wanted and not any(powers[:2]):
                return {0: wanted, 2: wanted}, {}, wanted
            return {2: sum(powers[:2])}, {}, sum(powers[:2])
        if op_type == "Div" and _is_float(node.outputs[0]):
            if (divisor := node.input(1)) and divisor.constant:
                return {1: powers[0] - wanted}, {}, wanted
            # The 1 of a reciprocal root stays, or the converter would no longer fuse its normalisation.
            numerator = powers[0] or (powers[1] if node.inputs[0] in self.wanted else 0)
            return {0: numerator}, {}, numerator - powers[1]
        if (exponent := _exponent(node)) is not None:
            return {}, {}, powers[0] * exponent
        if op_type in _NORMS and not any(map(self.draft.is_used, range(1, len(node.outputs)))):
            epsilon = {"epsilon": node.attrs.get("epsilon", 1e-5) * self.scale ** (2 * powers[0])} if powers[0] else {}
            return {1: wanted, 2: wanted}, epsilon, wanted
        if op_type == "BatchNormalization" and len(node.outputs) == 1:
            return {1: wanted - powers[0], 2: wanted, 3: powers[0]}, {}, wanted
        return {} if op_type in _BLIND else dict.fromkeys(range(len(powers)), 0), {}, 0

    def _at(self, value: Value, power: float) -> View:
        if power == self.power(value):
            return self.draft.read(value)
        if (value, power) not in self._copies:
            if value.stored is not None and prod(value.shape or ()) <= _MOST_COPIED and value.data is not None:
                copy = constant(self.draft, value.data * np.float32(self.scale**power), value.dtype).view
            else:
                copy = self._rescaled(tensor(self.draft, value).view, value, self.power(value), power)
            self._copies[value, power] = copy
        return self._copies[value, power]

    def _rescaled(self, view: View, value: Value, power: float, wanted: float) -> View:
        size = self.largest.get(value.name, 0)
        if max(size * self.scale**power, size * self.scale**wanted) > HALF_MAX:
            raise DeclinedError(f"{value.name!r} is needed at its full size of {size:.3g}")
        return self.draft.apply("Mul", view, constant(self.draft, self.scale ** (wanted - power), value.dtype).view)


def _reach(value: Value, largest: Mapping[str, float]) -> tuple[float, int]:
    """How large its op's running total gets, and to which power that holds the result's scale."""
    size, node = largest.get(value.name, 0), value.producer
    if node and node.op_type in _MEANS and (source := node.input(0)):
        return size * prod(source.shape or ()) / max(prod(value.shape or ()), 1), 1
    return (size**2, 2) if node and node.op_type == "ReduceL2" else (size, 1)


def _shift(seeds: list[Value], powers: Mapping[Value, float], largest: Mapping[str, float]) -> int:
    """Other squares don't count: the converter fuses them into a normalisation, which computes in floats."""
    means = (node.outputs[0] for seed in seeds for node in seed.consumers if node.op_type in _MEANS)
    sizes = {value: (largest.get(value.name, 0), 1) for value, power in powers.items() if power == 1}
    sizes |= {value: _reach(value, largest) for value in (*seeds, *means) if value in powers}
    needed = (log2(size * _HEADROOM / HALF_MAX) / (times * powers[v]) for v, (size, times) in sizes.items() if size)
    return max(ceil(max(needed, default=0)), _LEAST_SHIFT)


def rescaled(samples: Samples, node: Node, fused: Iterable[Node], largest: Mapping[str, float]) -> Draft:
    """`node` overflows, or one that is `fused` with it. `largest` has the tensors' magnitudes. Raises DeclinedError."""
    largest = {name: size for name, size in largest.items() if size < _MASKED}
    around = [*node.outputs, *filter(None, node.inputs), *(value for each in fused for value in each.outputs)]
    seeds = [value for value in around if largest.get(value.name, 0) > HALF_MAX]
    seeds = seeds or [value for value in around if _reach(value, largest)[0] > HALF_MAX] or node.outputs[:1]
    for value in (each for each in seeds if each in samples.outputs or not each.producer):
        if (size := largest.get(value.name, 0)) > HALF_MAX:
            raise DeclinedError(f"{value.name!r} reaches {size:.3g}, and an input or an output must keep its scale")
    plan = _Scaling(samples, node, seeds, {}, 1)  # the powers are the same at any scale
    powers = plan.powers | plan.inner
    if not all(powers.get(value, 0) > 0 for value in seeds):
        raise DeclinedError("no weights or normalisation nearby can take a scale")
    if (shift := _shift(seeds, powers, largest)) > _MOST_SHIFT:
        raise DeclinedError("a scale that brought them into range would lose the small values")
    draft = _Scaling(samples, node, seeds, largest, 2.0**-shift).draft
    draft.node, draft.altered, draft.exact = node, set(plan.powers), False
    draft.summary = f"Divide the values by {2**shift:,} where they are made, and undo that where they are read."
    return draft
