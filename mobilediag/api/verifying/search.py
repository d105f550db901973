"""Find the nodes that MNN gets wrong, by converting and running ever smaller pieces of the model.

Reading a whole model's inner tensors would be quicker, but it stops MNN from fusing them, which hides some faults,
and it says nothing of a model that crashes or won't convert.
"""

import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mobilediag.api.verifying.attempts import Attempt
from mobilediag.api.verifying.pieces import Cutter, Piece
from mobilediag.ir.source import Node
from mobilediag.phrases import counted
from mobilediag.progress import Progress
from mobilediag.runtime.compare import compare_all
from mobilediag.runtime.errors import ConvertError, MnnRunError, OnnxRunError
from mobilediag.runtime.runs import Array

MOST_FAULTS = 5
FEW_NODES = 12  # a larger failing piece means an error that builds up, not one wrong op
_HUGE = {"f": 1e30, "i": 2**31 - 2}


@dataclass
class Fault:
    node: Node
    steps: list[Node]  # the smallest piece found to fail
    attempt: Attempt  # how it failed
    fold_constants: bool


class Search:
    def __init__(self, cutter: Cutter, tolerance: float, progress: Progress) -> None:
        self.cutter = cutter
        self.tolerance = tolerance
        self.progress = progress
        self.attempts: dict[tuple[tuple[Node, ...], bool], Attempt] = {}

    def faults(self, wrong_outputs: Sequence[str]) -> Iterator[Fault]:
        """In graph order. After each, the search goes on behind it with onnxruntime's values."""
        steps = self.cutter.steps
        upstream = self.cutter.ancestors(wrong_outputs)
        if self.fails(relevant := [step for step in steps if step in upstream]):
            steps = relevant
        for _ in range(MOST_FAULTS):
            if not self.fails(steps):
                return
            end = self._shortest_failing_start(steps)
            fault = self._shrink(steps[:end])
            yield fault
            if len(fault.steps) > FEW_NODES or fault.attempt.kind == "hang":
                return
            steps = steps[end:]

    def _shortest_failing_start(self, steps: list[Node]) -> int:
        return bisect_left(range(len(steps)), True, key=lambda length: self.fails(steps[:length]))

    def _shrink(self, steps: list[Node]) -> Fault:
        """`steps` fails, and would pass without its last node."""
        last = steps[-1]
        if not self.fails([last]):
            upstream = self.cutter.ancestors(list(last.proto.output))
            if self.fails(relevant := [step for step in steps if step in upstream]):
                steps = relevant
        length = 1
        while length < len(steps) and not self.fails(steps[-length:]):
            length *= 2
        shorter = range(min(length, len(steps)))
        steps = steps[-bisect_left(shorter, True, length // 2 + 1, key=lambda n: self.fails(steps[-n:])) :]
        if len(steps) <= FEW_NODES:
            for step in steps[::-1]:
                if self.fails(rest := [other for other in steps if other is not step]):
                    steps = rest
        folds = self.fails(steps, fold_constants=True)
        return Fault(steps[-1], steps, self.attempts[tuple(steps), folds], folds)

    def fails(self, steps: list[Node], fold_constants: bool = False) -> bool:
        if not steps:
            return False
        key = tuple(steps), fold_constants
        if key not in self.attempts:
            self.progress(f"Narrowing down: trying {counted(len(steps), 'node')} up to {steps[-1].name}")
            self.attempts[key] = self._attempt(steps, fold_constants)
        return self.attempts[key].failed

    def _attempt(self, steps: list[Node], fold_constants: bool) -> Attempt:
        engine = self.cutter.subject.engine
        kept = set(engine.folder.iterdir())
        try:
            piece = self.cutter.cut(steps, fold_constants)
            return self._judge(piece)
        except OnnxRunError:
            return Attempt()  # no reference for this cut, so nothing speaks against MNN
        except (ConvertError, MnnRunError) as error:
            return Attempt(error=error)
        finally:
            engine.restart()  # a wrong graph may have damaged the heap without a sign
            for file in set(engine.folder.iterdir()) - kept:  # each piece may be as large as the model
                os.remove(file)

    def _judge(self, piece: Piece) -> Attempt:
        engine = self.cutter.subject.engine
        expected = engine.run_onnx(piece.file, piece.feeds, optimise=False).outputs
        actual = engine.run_mnn(engine.convert(piece.file), piece.feeds).outputs
        return Attempt(compare_all(_saturated(expected), _saturated(actual), self.tolerance))


def _saturated(tensors: dict[str, Array]) -> dict[str, Array]:
    """Inside a graph, -inf and the lowest float mean the same, and so do the largest int64 and int32."""
    wide = {name: array for name, array in tensors.items() if array.dtype.kind in _HUGE and array.itemsize >= 4}
    return tensors | {name: np.clip(a, -_HUGE[a.dtype.kind], _HUGE[a.dtype.kind]) for name, a in wide.items()}
