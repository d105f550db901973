"""For faults that depend on where a command's operands come from, or on what reads its result."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mobilediag.analysis import Analysis
from mobilediag.backends.refusals import kind_of
from mobilediag.convert.net import NetTensor
from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import Command, Kernel, Loop

_MAX_READ = 1 << 12  # elements


def small_constant(tensor: Tensor) -> NDArray[np.generic] | None:
    if not tensor.constant or not 0 < tensor.size <= _MAX_READ:
        return None
    return tensor.contents() if isinstance(tensor, NetTensor) else tensor.data


def operation(command: Command | None) -> str:
    """Such as SQRT or POW, whether a kernel or the Loop of a broadcast computes it. For other commands, the type."""
    if isinstance(command, Loop) and command.kind == "broadcast":
        return command.operation
    if isinstance(command, Kernel):
        return kind_of(command) or command.type
    return command.type if command else ""


class Dataflow:
    """The edges between the commands of a plan, found when first asked for."""

    def __init__(self, commands: list[Command]) -> None:
        self._commands = commands

    @cached_property
    def writer(self) -> dict[Tensor, Command]:
        return {tensor: command for command in self._commands for tensor in command.outputs}

    @cached_property
    def readers(self) -> dict[Tensor, list[Command]]:
        readers: dict[Tensor, list[Command]] = {}
        for command in self._commands:
            for tensor in command.inputs:
                readers.setdefault(tensor, []).append(command)
        return readers

    def origin(self, tensor: Tensor) -> Tensor:
        """The tensor whose values this one holds, past any copies from a single source."""
        passed = {tensor}
        while (copy := self.writer.get(tensor)) and copy.type == "Raster" and len(sources := copy.inputs) == 1:
            if (tensor := sources[0]) in passed:
                break
            passed.add(tensor)
        return tensor

    def computed_by(self, tensor: Tensor) -> Command | None:
        return self.writer.get(self.origin(tensor))

    def constant(self, tensor: Tensor) -> NDArray[np.generic] | None:
        return small_constant(self.origin(tensor))


def dataflow(analysis: Analysis) -> Dataflow:
    return analysis.shared_by(analysis.plan, "dataflow", lambda: Dataflow(analysis.plan.commands))
