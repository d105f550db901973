"""Run a Session command by command, with each command's tensors at hand. Imported only in the child process."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import MNN
import numpy as np

from mobilediag.runtime.child.mnn_runners import SessionRunner
from mobilediag.runtime.child.serve import RefusedError
from mobilediag.runtime.runs import Array, Device, Feeds

_COUNTER = re.compile(r"_raster_\d+$")
_WINOGRAD_LEVEL = 3
_QUANTISED_OPERANDS = ("Int8ToFloat", "ConvInt8", "DepthwiseConvInt8")


class Operand:
    """A command's input or output, valid until the next command."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor
        self.is_float = tensor.getDataType() is MNN.Halide_Type_Float
        is_whole = any(tensor.getDataType() is kind for kind in (MNN.Halide_Type_Int, MNN.Halide_Type_Uint8))
        self.is_readable = all(tensor.getShape()) and (self.is_float or is_whole)

    @property
    def address(self) -> int:
        return int(self._tensor.getNumpyData().ctypes.data)

    @cached_property
    def values(self) -> Array:
        """A copy in plain layout, whatever packing this processor uses. It dies with this object."""
        self._host = MNN.Tensor(self._tensor, self._tensor.getDimensionType())
        self._tensor.copyToHostTensor(self._host)
        return np.atleast_1d(self._host.getNumpyData())

    def write(self) -> None:
        """Hand the changed `values` back to MNN."""
        self._tensor.copyFrom(self._host)


@dataclass
class Step:
    op: str  # the name of the op that the command serves
    type: str  # as in a Plan
    inputs: list[Operand]
    outputs: list[Operand]


Hook = Callable[[Step], None]


def run_stepwise(path: str, feeds: Feeds, before: Hook, after: Hook) -> dict[str, Array]:
    """The hooks don't see quantised tensors, which claim to be floats and hold bytes."""
    runner = SessionRunner(path, Device())
    # Transforming the weights takes longer than one run, and the transform spreads an infinity over its whole tile.
    runner.interpreter.setSessionHint(_WINOGRAD_LEVEL, 0)
    runner.create()
    runner.resize({name: array.shape for name, array in feeds.items()})
    runner.prepare(feeds)
    runner.copy_in()
    step = Step("", "", [], [])
    failures: list[BaseException] = []

    def guarded(hook: Hook) -> bool:
        """An exception must not cross MNN's frames."""
        try:
            hook(step)
        except Exception as error:
            failures.append(error)
        return not failures

    def on_start(tensors: Sequence[Any], info: Any) -> bool:
        nonlocal step
        kind, _, quantised = info.getType().partition(" ")
        # A Raster gets an input for each of its regions.
        hidden = quantised or kind in _QUANTISED_OPERANDS or kind == "Raster"
        inputs = [] if hidden else [each for each in map(Operand, tensors) if each.is_readable]
        step = Step(_COUNTER.sub("", info.getName()), "Loop" if kind == "While" else kind, inputs, [])
        return guarded(before)

    def on_end(tensors: Sequence[Any], info: Any) -> bool:
        if " " not in info.getType() and step.type != "FloatToInt8":
            step.outputs = [each for each in map(Operand, tensors) if each.is_readable]
        return not failures and guarded(after)

    with np.errstate(all="ignore"):
        code = runner.interpreter.runSessionWithCallBackInfo(runner.session, on_start, on_end)
    if failures:
        raise failures[0]
    if code:
        raise RefusedError(f"runSession returned error {code}")
    runner.copy_out()
    return runner.results()
