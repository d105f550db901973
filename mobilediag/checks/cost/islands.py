"""What commands on the CPU cost a GPU run: the islands that they form, and the tensors that cross."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.backends import command_cost
from mobilediag.base.phrases import bytes_text, counted
from mobilediag.checks.upgrades import reach
from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import Command


@dataclass(eq=False)
class Island:
    """Commands on the CPU that hand tensors to one another directly."""

    commands: list[Command] = field(default_factory=list)
    downloads: set[Tensor] = field(default_factory=set)  # written on the GPU and read here
    uploads: set[Tensor] = field(default_factory=set)

    @property
    def crossings(self) -> set[Tensor]:
        return self.downloads | self.uploads


def largest_image(analysis: Analysis) -> int:
    return analysis.thresholds("image-limit")["max_size"]


def copied_bytes(tensors: set[Tensor]) -> int:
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
    crossings = {tensor for island in found for tensor in island.crossings}
    return (
        f"{counted(len(commands), 'command')} on the CPU, in {counted(len(found), 'island')}: "
        f"{counted(len(crossings), 'crossing')} between GPU and CPU and {bytes_text(copied_bytes(crossings))} "
        "copied on every run."
    )


def by_node(analysis: Analysis, commands: list[Command]) -> Iterator[list[Command]]:
    groups: dict[object, list[Command]] = {}
    for command in commands:
        groups.setdefault(analysis.node_of(command.op) or command.op, []).append(command)
    return iter(groups.values())


def refusing_releases(analysis: Analysis, commands: list[Command]) -> tuple[tuple[str, ...], str]:
    """The judged releases that refuse these commands, and the first from which all of them run on the GPU."""
    cost = partial(command_cost, backend=analysis.target.backend, image_limit=largest_image(analysis))
    return reach(analysis.target, lambda release: any(cost(each, release=release).refusal for each in commands))
