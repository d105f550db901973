"""Follow an emulated run beside one in floats, to learn which commands lose their values, and how."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mobilediag.ir.half import HALF_MAX, HALF_MIN_NORMAL
from mobilediag.ir.ops import MNN_COMPARISONS
from mobilediag.runtime.half.drift import loses_integers, measure_drift, still_masks
from mobilediag.runtime.half.emulator import Emulator
from mobilediag.runtime.half.script import Cause, Change, OpFacts, Script, Traced
from mobilediag.runtime.half.weights import Weights
from mobilediag.runtime.runs import Array

if TYPE_CHECKING:
    from mobilediag.runtime.child.mnn_stepping import Step

_KEPT = 1 << 15  # values of each result
_RANKING = frozenset({"ArgMax", "ArgMin", "TopKV2", "SIGN", *MNN_COMPARISONS})
_TO_WHOLE = frozenset({"FLOOR", "CEIL", "ROUND", "Cast"})
_DECISIONS = _RANKING | _TO_WHOLE
_HURT_BY_ZERO = frozenset({"RSQRT", "RECIPROCAL", "LOG", "REALDIV", "DIV", "POW"})
_CANCELLING = frozenset({"ADD", "SUB", "SUM", "MEAN", "Eltwise", "Pooling", "Pooling3D"})
_NEAR_IN_RANK, _NEAR_A_STEP = 0.15, 0.05  # of the values' spread; of a whole number
_FLOAT_NOISE = 1e-6


class _InFloats(NamedTuple):
    sample: Array
    peak: float
    is_finite: bool
    decision: tuple[Array, list[Array]] | None  # a sample of what it was made on, and all of its results


def _sample(values: Array) -> Array:
    return values.reshape(-1)[:: values.size // _KEPT | 1].copy()


def _peak(values: Array) -> float:
    return float(np.abs(values).max(where=np.isfinite(values), initial=0))


def _basis(step: Step, op: OpFacts) -> Array | None:
    """A sample of the floats that a command turns into a decision, if it does."""
    floats = [operand for operand in step.inputs if operand.is_float]
    if not floats or op.operation not in _DECISIONS:
        return None
    return _sample(max((operand.values for operand in floats), key=np.size))


class FloatRun:
    """`before` and `after` are the hooks of the run in floats."""

    def __init__(self, script: Script) -> None:
        self._script = script
        self.results: deque[_InFloats] = deque()
        self._basis: Array | None = None

    def before(self, step: Step) -> None:
        self._basis = _basis(step, self._script.ops.get(step.op, OpFacts()))

    def after(self, step: Step) -> None:
        if step.outputs:
            values = step.outputs[0].values
            is_step = self._basis is not None and not (step.type == "Cast" and step.outputs[0].is_float)
            decided = [output.values.copy() for output in step.outputs] if is_step else []
            decision = (self._basis, decided) if self._basis is not None and decided else None
            self.results.append(_InFloats(_sample(values), _peak(values), bool(np.isfinite(values).all()), decision))


class Tracer(Emulator):
    def __init__(self, script: Script, weights: dict[str, Weights], floats: FloatRun) -> None:
        super().__init__(script, weights)
        self._floats, self.traced = floats.results, Traced()
        self._operands: list[Array] = []  # before rounding
        self._basis: Array | None = None

    def before(self, step: Step) -> None:
        floats = () if self.only_copies(step) else (operand for operand in step.inputs if operand.is_float)
        self._operands = [operand.values.copy() for operand in floats]
        super().before(step)
        self._basis = _basis(step, self.facts(step))

    def after(self, step: Step) -> None:
        super().after(step)
        if not step.outputs:
            return
        right = self._floats.popleft()
        if right.decision and self._is_near_tie(step, *right.decision):
            self.traced.ties.append(step.op)
            for output, values in zip(step.outputs, right.decision[1], strict=True):
                output.values[...] = values
                output.write()
        # A Raster is named after the op that reads it.
        if step.type != "Raster" or self.facts(step).moves:
            change = self._change(step, right)
            earlier = self.traced.changes.get(step.op)
            if earlier and earlier.cause != "rounding":
                change = earlier._replace(drift=change.drift)
            self.traced.changes[step.op] = change

    def _is_near_tie(self, step: Step, basis: Array, decided: list[Array]) -> bool:
        """Whether the decision changed, though what it was made on only drifted."""
        now = self._basis
        if now is None or (step.outputs[-1].values == decided[-1]).all():
            return False
        ordinary = np.isfinite(basis) & ~still_masks(basis, now)
        change = np.sqrt(np.mean(np.square(now - basis), where=ordinary))
        if (op := self.facts(step)).operation in _TO_WHOLE:
            # An index must stay what it is, while a pixel may drift as it would in a float.
            is_near = change <= _NEAR_A_STEP or not measure_drift(basis, now).exceeds(op.output_limit)
            return bool(is_near and (basis != np.rint(basis)).any())
        return bool(change <= _NEAR_IN_RANK * np.std(basis, where=ordinary))

    def _change(self, step: Step, right: _InFloats) -> Change:
        values = step.outputs[0].values
        sample, operand = _sample(values), max(map(_peak, self._operands), default=0.0)
        drift = measure_drift(right.sample, sample)
        masks = still_masks(right.sample, sample) & (np.abs(right.sample) > HALF_MAX)
        if right.is_finite and not masks.any():  # what the sample may have missed
            drift = drift._replace(broken=max(drift.broken, int((~np.isfinite(values)).sum())))
        cause, magnitude = self._cause(step, right, sample, operand, bool(drift.broken))
        if masks.any() and not drift.broken:
            cause, magnitude = "mask", float(right.sample[masks][0])
        return Change(drift, cause, magnitude, self.terms)

    def _cause(self, step: Step, right: _InFloats, sample: Array, operand: float, broken: bool) -> tuple[Cause, float]:
        """The likeliest reason, should the result be far off."""
        op = self.facts(step)
        if beyond := self.weights.get(step.op, Weights()).beyond:
            return "weights", beyond
        if self.runs_in_half(step) and operand > HALF_MAX:
            return "operand", max((float(each.flat[np.abs(each).argmax()]) for each in self._operands), key=abs)
        if self.runs_in_half(step) and step.outputs[0].is_float and right.peak > HALF_MAX:
            return "overflow", right.peak
        if step.type == "Cast" and step.outputs[0].is_float and loses_integers(right.sample, sample):
            return "integers", right.peak
        if self.terms and (broken or self.terms > HALF_MAX):
            return "sum-overflow", right.peak
        if op.operation in _CANCELLING and right.peak <= _FLOAT_NOISE * operand and not broken:
            return "noise", operand
        tiny = op.operation in _HURT_BY_ZERO and any((np.abs(each) < HALF_MIN_NORMAL).any() for each in self._operands)
        if tiny or right.peak < HALF_MIN_NORMAL:
            return ("tiny-operand", 0.0) if tiny else ("underflow", right.peak)
        return ("sum", right.peak) if self.terms else ("rounding", operand or right.peak)
