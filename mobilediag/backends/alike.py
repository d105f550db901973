"""Commands that cost the same on every backend. Models repeat their layers, and releases agree on most commands."""

from collections.abc import Hashable, Iterable
from operator import attrgetter

from mobilediag.ir.plan import Command, Kernel, Loop

_tensor_form = attrgetter("shape", "dtype", "layout", "constant")


class Alike:
    """Keeps the first command of each form. A form holds all that this package looks at in a command."""

    def __init__(self) -> None:
        self._first: dict[Hashable, Command] = {}

    def firsts(self, commands: Iterable[Command]) -> dict[Command, Command]:
        """For each command, the one that stands for it."""
        return {command: self._first.setdefault(_form(command), command) for command in commands}


def _form(command: Command) -> Hashable:
    inputs = command.inputs
    tensors = len(inputs), *map(_tensor_form, inputs), *map(_tensor_form, command.outputs)
    if isinstance(command, Kernel):
        return tensors, command.type, repr(command.params)
    if isinstance(command, Loop):
        counts = command.iterations, command.commands, command.size
        own = len(command.op.inputs), repr(command.op.params)
        return tensors, command.kind, counts, command.parallel, command.init, command.operation, own
    if len(command.families) == 1:
        return tensors, command.regions, command.families[0][:2]
    if any(family.in_turns for family in command.families):
        return command  # their order depends on the ops that made them
    places = {tensor: place for place, tensor in enumerate(inputs)}
    return tensors, command.regions, *[(each.first, each.outer, places[each.source]) for each in command.families]
