"""What the target's half precision does to the operands and the results of each command."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mobilediag.ir.ops import OpClass, mnn_ops
from mobilediag.runtime.half.arithmetic import store
from mobilediag.runtime.half.positions import coarsen_grid, redo_resize
from mobilediag.runtime.half.script import OpFacts, Script
from mobilediag.runtime.half.sums import Computed, redo_sums
from mobilediag.runtime.half.weights import Weights
from mobilediag.runtime.runs import Array

if TYPE_CHECKING:
    from mobilediag.runtime.child.mnn_stepping import Operand, Step

_LOOKUPS = mnn_ops(OpClass.GATHER, OpClass.GATHER_ELEMENTS)
_RECURRENT = ("LSTM", "RNN", "RNNSequenceGRU")
_FUSED = ("Attention", "LinearAttention", "FmhaV2", "Fmhca")
_DIVISIONS = ("REALDIV", "DIV")


class Emulator:
    """`before` and `after` are the hooks of one run."""

    def __init__(self, script: Script, weights: dict[str, Weights]) -> None:
        self.script, self.traits, self.weights = script, script.traits, weights
        self.float_sums: dict[str, None] = {}
        # Of the current command.
        self.originals: list[tuple[Operand, Array]] = []  # the operands that rounding changed, as they were
        self.terms = 0
        # Tensors in which half precision itself made an infinity. Any other one is clamped as it enters.
        self._overflowed: set[int] = set()

    def facts(self, step: Step) -> OpFacts:
        return self.script.ops.get(step.op) or OpFacts()

    def runs_in_half(self, step: Step) -> bool:
        op, kernels = self.facts(step), self.traits.kernels
        if kernels and (step.type not in kernels or not all(output.is_float for output in step.outputs)):
            return False
        return step.type not in op.on_cpu

    def only_copies(self, step: Step) -> bool:
        """Then rounding the result is the same as rounding the operands, which may be a whole embedding table."""
        return step.type == "Raster" or (step.type == "Loop" and self.facts(step).type in _LOOKUPS)

    def before(self, step: Step) -> None:
        self.originals, self.terms = [], 0
        if not self.runs_in_half(step) or self.only_copies(step):
            return
        for operand in _floats(step.inputs):
            original = operand.values.copy()
            entering = not self._overflowed or operand.address not in self._overflowed
            store(operand.values, self.traits, self.traits.clamps_on_entry and entering)
            if step.type == "GridSample" in self.traits.half_positions and operand is step.inputs[1]:
                coarsen_grid(operand.values, step.inputs[0].values, self.facts(step))
            if (operand.values.view(np.int32) != original.view(np.int32)).any():
                operand.write()
                self.originals.append((operand, original))

    def after(self, step: Step) -> None:
        results = [(output, output.values) for output in _floats(step.outputs)]
        if self._overflowed:
            self._overflowed -= {output.address for output, _ in results}
        if not self.runs_in_half(step):
            return
        if results and not self.only_copies(step):
            self._recompute(step, results[0][1])
        # A later reader may take the same tensor in floats. The result may share its memory, so that is written last.
        for operand, original in self.originals:
            operand.values[...] = original
            operand.write()
        clamps = not self.traits.clamped_results.isdisjoint((step.type, self.facts(step).operation))
        for output, values in results:
            if self.only_copies(step):
                clamps = self.traits.clamps_on_entry and not self._overflowed
            if not store(values, self.traits, clamps):
                self._overflowed.add(output.address)
            output.write()

    def _recompute(self, step: Step, result: Array) -> None:
        op, operands = self.facts(step), [operand.values for operand in _floats(step.inputs)]
        weights = self.weights.get(step.op, Weights()).arrays
        terms = redo_sums(Computed(step.type, op, operands, weights, result), self.traits)
        self.terms = terms or 0
        if terms is None or op.type in _FUSED or (op.type in _RECURRENT and step.type in ("Loop", op.type)):
            self.float_sums[step.op] = None
        if step.type == "Interp" in self.traits.half_positions and not redo_resize(operands[0], op, result):
            self.float_sums[step.op] = None
        if op.operation in _DIVISIONS and self.traits.quotient_of_zero and len(operands) == 2:
            divisor = operands[1]
            if divisor.ndim <= result.ndim and not divisor.all():
                zeros = divisor == 0
                np.copyto(result, 0, where=zeros.reshape(result.shape) if zeros.size == result.size else zeros)
        # This machine's exponential and maximum turn NaN into numbers.
        if self._overflowed and step.type in ("UnaryOp", "ReLU", "ReLU6") and operands[0].shape == result.shape:
            result[np.isnan(operands[0])] = np.nan


def _floats(operands: list[Operand]) -> list[Operand]:
    return [operand for operand in operands if operand.is_float]
