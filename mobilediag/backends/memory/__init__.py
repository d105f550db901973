"""The memory of a session, from following each backend's allocator over the commands as MNN does when it resizes."""

from collections import Counter
from dataclasses import field
from typing import NamedTuple

from mobilediag.backends import Cost
from mobilediag.backends.memory.cpu import Cpu, runs_in_half
from mobilediag.backends.memory.device import STAGING, Device
from mobilediag.backends.memory.loading import load_weights
from mobilediag.backends.memory.metal import Metal
from mobilediag.backends.memory.opencl import OpenClBuffers, OpenClImages
from mobilediag.backends.memory.pools import Release, Request
from mobilediag.backends.memory.vulkan import VulkanBuffers, VulkanImages
from mobilediag.backends.traits import backend_traits
from mobilediag.base.records import record
from mobilediag.ir.graph import Graph, Tensor
from mobilediag.ir.plan import Command, Raster
from mobilediag.results import Evidence
from mobilediag.target import Target

_DEVICES: dict[str, type[Device]] = {
    "cpu": Cpu,
    "metal": Metal,
    "opencl-buffers": OpenClBuffers,
    "opencl-images": OpenClImages,
    "vulkan-buffers": VulkanBuffers,
    "vulkan-images": VulkanImages,
}


@record(slots=True, eq=False)
class Block:
    """One tensor, or the scratch of one command, for as long as it is held."""

    size: int
    command: Command  # that asked for it
    first: int  # the indices of the commands during which it is live
    last: int
    tensor: Tensor | None = None
    purpose: str = ""  # of scratch
    largest: int = 0  # the largest number of bytes that MNN works out in one piece for it
    on_gpu: bool = False


class Moment(NamedTuple):
    command: Command
    live: int  # bytes of tensors and scratch in use while it runs
    held: int  # what the pools have taken up to here, in use or not


@record()
class Footprint:
    """In bytes. `weights`, `activations` and `scratch` add up to `session_bytes`."""

    session_bytes: int = 0
    gpu_bytes: int = 0
    weights: int = 0  # with the constants
    scratch: int = 0  # at the peak
    repacked: int = 0  # the weights that are rewritten in the backend's own layout when the session is created
    peak: int = 0  # the index of the moment with the most live bytes
    evidence: Evidence = "source"  # whether the backend's model has been compared with runs of MNN
    moments: list[Moment] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    weights_of: Counter[Command] = field(default_factory=Counter)  # a constant counts for its first reader
    needs: Counter[Command] = field(default_factory=Counter)  # its operands and its scratch together
    shares: Counter[Command] = field(default_factory=Counter)  # its weights, and what it made the pools grow by

    @property
    def activations(self) -> int:
        """With what the pools hold and can't reuse."""
        return self.session_bytes - self.weights - self.scratch

    @property
    def at_peak(self) -> list[Block]:
        """The largest first."""
        return sorted((each for each in self.blocks if each.first <= self.peak <= each.last), key=lambda b: -b.size)


def footprint(
    graph: Graph, costs: dict[Command, Cost], target: Target, image_limit: int, winograd: bool = True
) -> Footprint:
    """`costs` has the plan's commands in their order, and says which of them fall back."""
    traits, on_cpu = backend_traits(target), Target("cpu", target.mnn, memory=target.memory)
    own = _DEVICES[traits.allocator](target, traits, target.stores_half, image_limit, winograd)
    if traits.is_gpu:
        backup = Cpu(on_cpu, backend_traits(on_cpu), False, image_limit, winograd)
        placed = {command: backup if cost.refusal else own for command, cost in costs.items()}
    elif target.stores_half:
        backup = Cpu(target, traits, False, image_limit)
        backup.pool, backup.weight_pool = own.pool, own.weight_pool
        placed = {command: own if runs_in_half(command) else backup for command in costs}
    else:
        placed = dict.fromkeys(costs, own)
    return _Session(graph, placed, own).result


Held = tuple[Tensor, Device]


class _Session:
    def __init__(self, graph: Graph, placed: dict[Command, Device], own: Device) -> None:
        self.result = result = Footprint(evidence=own.evidence)
        self._placed, self._outputs = placed, set(graph.outputs)
        devices = {own, *placed.values()}
        self._pools = {pool for device in devices for pool in device.pools}
        self._homes: dict[Tensor, Device] = {}  # where each is written
        self._readers: Counter[Held] = Counter()
        self._live: dict[Held, tuple[Block, Release]] = {}
        self._unpacked: dict[Held, tuple[Block, Release]] = {}
        self._unpacked_readers: Counter[Held] = Counter()
        self._now = self._live_bytes = 0

        loaded = load_weights(graph, placed)
        result.weights, result.repacked, result.weights_of = loaded.total, loaded.repacked, loaded.by_command
        result.shares.update(loaded.by_command)
        result.blocks += (Block(size, by, -1, -1, tensor, largest=size) for size, by, tensor in loaded.constants)
        self._count_readers()
        for self._now, (command, device) in enumerate(placed.items()):
            self._resize(command, device)

        result.weights += sum(pool.stranded for pool in {device.weight_pool for device in devices} if pool)
        held = sum(pool.held for pool in self._pools)
        if own.traits.is_gpu:
            on_gpu = loaded.on_gpu + sum(pool.held for pool in own.pools)
            on_gpu += own.weight_pool.stranded if own.weight_pool else 0
            result.gpu_bytes = max(on_gpu, loaded.most_on_gpu)
            held += result.gpu_bytes - on_gpu
        result.session_bytes = result.weights + held
        result.peak = max(range(len(placed)), key=lambda index: result.moments[index].live, default=0)
        result.scratch = sum(
            each.size for each in result.blocks if each.purpose and each.first <= result.peak <= each.last
        )

    def _count_readers(self) -> None:
        for command, device in self._placed.items():
            for tensor in command.inputs:
                if not tensor.constant:
                    home = self._homes.setdefault(tensor, device)
                    if home is not device and not self._readers[tensor, device]:
                        self._readers[tensor, home] += 1  # one copy serves all the readers on the other device
                    self._readers[tensor, device] += 1
            for tensor in command.outputs:
                self._homes[tensor] = device

    def _resize(self, command: Command, device: Device) -> None:
        before = self.result.moments[-1].held if self._now else 0
        read = [tensor for tensor in command.inputs if not tensor.constant]
        for tensor in read:
            if (tensor, device) not in self._live:
                home = self._homes[tensor]
                if (tensor, home) not in self._live:  # an input of the model
                    self._place(tensor, home, command, fresh=True)
                if home is not device:
                    self._place(tensor, device, command)
                    self._done_reading(tensor, home)
        for tensor in command.outputs:
            if (tensor, device) not in self._live:
                self._place(tensor, device, command)

        operands = sum(self._live[tensor, device][0].size for tensor in {*read, *command.outputs})
        without_scratch = self._live_bytes
        passing = self._scratch(command, device)
        self.result.needs[command] = operands + self._live_bytes - without_scratch
        held = sum(pool.held for pool in self._pools)
        self.result.moments.append(Moment(command, self._live_bytes, held))
        if held > before:
            self.result.shares[command] += held - before
        for block, release in passing:
            self._free(block, release)
        for tensor in read:
            self._done_reading(tensor, device)

    def _scratch(self, command: Command, device: Device) -> list[tuple[Block, Release]]:
        """Take it, and return what is given back as soon as the command is resized."""
        passing = []
        if scratch := device.scratch(command):
            taken = [self._take(each, device, command, None, scratch.purpose) for each in scratch.requests if each.size]
            for block, _ in taken:
                block.largest = max(block.largest, scratch.unsplit)
            passing = [] if scratch.kept else taken
        if isinstance(command, Raster) and isinstance(device, Cpu):
            # The CPU keeps a plain copy for the tensor's other readers, and frees it only if they all use it.
            for tensor in device.unpacked_sources(command):
                key = tensor, device
                if key not in self._unpacked:
                    self._unpacked[key] = self._take(device.unpacked(tensor), device, command, None, STAGING)
                    self._unpacked_readers[key] = self._readers[key]
                self._unpacked_readers[key] -= 1
                if not self._unpacked_readers[key]:
                    passing.insert(0, self._unpacked.pop(key))
        return passing

    def _place(self, tensor: Tensor, device: Device, command: Command, fresh: bool = False) -> None:
        request = device.tensor(tensor) if tensor.shape is not None else Request(0)
        self._live[tensor, device] = self._take(request, device, command, tensor, fresh=fresh)

    def _take(
        self,
        request: Request,
        device: Device,
        by: Command,
        tensor: Tensor | None,
        purpose: str = "",
        fresh: bool = False,
    ) -> tuple[Block, Release]:
        size = request.size
        block = Block(size, by, self._now, len(self._placed), tensor, purpose, size, device.traits.is_gpu)
        self.result.blocks.append(block)
        self._live_bytes += size
        return block, device.pool_for(request).take(request, fresh) if size else lambda: None

    def _free(self, block: Block, release: Release) -> None:
        # The source of a copy between devices is gone before the command itself starts.
        block.last = len(self.result.moments) - 1
        self._live_bytes -= block.size
        release()

    def _done_reading(self, tensor: Tensor, device: Device) -> None:
        self._readers[tensor, device] -= 1
        if not self._readers[tensor, device] and not (tensor in self._outputs and self._homes[tensor] is device):
            self._free(*self._live.pop((tensor, device)))
