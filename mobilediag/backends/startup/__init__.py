"""What a GPU backend compiles and tunes while a session is first resized, without a cache file."""

from collections.abc import Hashable, Iterable
from dataclasses import field
from importlib import import_module

from mobilediag.backends.startup.steps import Device, Facts, Program, facts_of
from mobilediag.base.records import record
from mobilediag.ir.plan import Command

__all__ = ["Device", "Facts", "Preparation", "Work", "facts_of", "preparation"]


@record(slots=True)
class Work:
    """What is compiled and tuned."""

    programs: int = 0  # those that are compiled with tuning off too
    tuned_kernels: int = 0
    trials: int = 0


@record()
class Preparation:
    """A session's work, in all and by command."""

    total: Work = field(default_factory=Work)
    tuning_programs: int = 0  # compiled only to be tried
    by_command: dict[Command, Work] = field(default_factory=dict)  # what each is the first to need, if anything


def preparation(commands: Iterable[Command], device: Device) -> Preparation:
    """For the commands that the backend runs itself."""
    result = Preparation()
    if not device.facts.method:
        return result
    steps = import_module(f"{__name__}.{device.facts.method}").steps
    programs: set[Hashable] = set()
    candidates: set[Hashable] = set()
    tuned: set[Hashable] = set()
    for command in commands:
        if not (command.inputs and command.outputs and command.outputs[0].size):
            continue
        before, trials = (len(programs), len(tuned)), 0
        for step in steps(command, device):
            if isinstance(step, Program):
                (candidates if step.only_to_tune else programs).add(step.key)
            elif step.key not in tuned:
                tuned.add(step.key)
                trials += step.trials
        if before != (len(programs), len(tuned)):
            result.by_command[command] = Work(len(programs) - before[0], len(tuned) - before[1], trials)
    result.total = Work(len(programs), len(tuned), sum(work.trials for work in result.by_command.values()))
    result.tuning_programs = len(candidates - programs)
    return result
