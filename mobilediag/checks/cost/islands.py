"""What commands on the CPU cost a GPU run: the islands that they form, and the tensors that cross."""

from collections.abc import Iterable
from dataclasses import field

from mobilediag.analysis import Analysis
from mobilediag.backends import command_cost
from mobilediag.base.grouping import grouped_by
from mobilediag.base.phrases import bytes_text, counted
from mobilediag.base.records import record
from mobilediag.checks.upgrades import Reach, reach
from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import Command
from mobilediag.target import Target


@record(eq=False)
class Island:
    """Commands on the CPU that hand tensors to one another directly."""

    commands: list[Command] = field(default_factory=list)
    downloads: set[Tensor] = field(default_factory=set)  # written on the GPU and read here
    uploads: set[Tensor] = field(default_factory=set)

    @property
    def crossings(self) -> list[Tensor]:
        """A tensor that a Loop updates in place crosses both ways."""
        return [*self.downloads, *self.uploads]


def copied_bytes(tensors: Iterable[Tensor]) -> int:
    return sum(tensor.size * (1 if tensor.dtype.endswith("int8") else 4) for tensor in tensors)


def islands(analysis: Analysis) -> dict[Command, Island]:
    """The island of each command that runs on the CPU."""
    island_of: dict[Command, Island] = {}
    writer: dict[Tensor, Command] = {}
    for command, cost in analysis.costs.items():
        sources = [(tensor, writer[tensor]) for tensor in command.inputs if tensor in writer]
        writer.update(dict.fromkeys(command.outputs, command))
        if cost.refusal:
            joined = dict.fromkeys(island_of[source] for _, source in sources if source in island_of)
            island, *others = sorted(joined, key=lambda each: -len(each.commands)) or [Island()]
            for other in (
                *others,
                Island([command], {tensor for tensor, source in sources if source not in island_of}),
            ):
                island.commands += other.commands
                island.downloads |= other.downloads
                island.uploads |= other.uploads
                island_of.update(dict.fromkeys(other.commands, island))
        else:
            for tensor, source in sources:
                if source in island_of:
                    island_of[source].uploads.add(tensor)
    return island_of


def traffic_text(commands: list[Command], island_of: dict[Command, Island]) -> str:
    found = {island_of[command] for command in commands}
    downloads = {tensor for island in found for tensor in island.downloads}  # several islands may read one
    crossings = [*downloads, *(tensor for island in found for tensor in island.uploads)]
    return (
        f"{counted(len(commands), 'command')} on the CPU, in {counted(len(found), 'island')}: "
        f"{counted(len(crossings), 'crossing')} between GPU and CPU and {bytes_text(copied_bytes(crossings))} "
        "copied on every run."
    )


def first_of_each_node(commands: Iterable[Command]) -> list[Command]:
    return [first for first, *_ in grouped_by(lambda command: command.op.origin, commands).values()]


def any_refused(analysis: Analysis, commands: Iterable[Command], target: Target) -> bool:
    return any(command_cost(command, target, analysis.largest_image).refusal for command in commands)


def refusing_releases(analysis: Analysis, commands: list[Command]) -> Reach:
    return reach(analysis.target, lambda release: any_refused(analysis, commands, analysis.target.on_release(release)))
