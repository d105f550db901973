"""The lifetimes of tensors and scratch, as MNN takes and returns them from one command to the next."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import field
from typing import NamedTuple

from mobilediag.backends.memory.cpu import Cpu
from mobilediag.backends.memory.device import STAGING, Demand, Device, Scratch
from mobilediag.backends.memory.loading import load_weights
from mobilediag.backends.memory.pools import Release, Request
from mobilediag.base.records import record
from mobilediag.ir.graph import Graph, Tensor
from mobilediag.ir.plan import Command, Raster
from mobilediag.results import Evidence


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


Taken = tuple[Block, Release | None]


class _Holdings:
    """The tensors on one device."""

    def __init__(self) -> None:
        self.readers: dict[Tensor, int] = {}  # that are still to come
        self.live: dict[Tensor, Taken] = {}
        self.unpacked: dict[Tensor, Taken] = {}
        self.unpacked_readers: dict[Tensor, int] = {}


class Session:
    def __init__(self, graph: Graph, demands: Mapping[Command, Demand], own: Device) -> None:
        self.result = result = Footprint(evidence=own.evidence)
        self._outputs, self._end = set(graph.outputs), len(demands)
        self._on = {device: _Holdings() for device in {own, *(demand.device for demand in demands.values())}}
        self._pools = {pool for device in self._on for pool in device.pools}
        self._homes: dict[Tensor, Device] = {}  # where each is written
        self._now = self._live_bytes = self._held = 0

        loaded = load_weights(graph, demands)
        result.weights, result.repacked, result.weights_of = loaded.total, loaded.repacked, loaded.by_command
        result.shares.update(loaded.by_command)
        result.blocks += (Block(size, by, -1, -1, tensor, largest=size) for size, by, tensor in loaded.constants)
        self._count_readers(demands)
        for self._now, (command, demand) in enumerate(demands.items()):
            self._resize(command, demand)

        result.weights += sum(pool.stranded for pool in {device.weight_pool for device in self._on} if pool)
        held = sum(pool.held for pool in self._pools)
        if own.traits.is_gpu:
            on_gpu = loaded.on_gpu + sum(pool.held for pool in own.pools)
            on_gpu += own.weight_pool.stranded if own.weight_pool else 0
            result.gpu_bytes = max(on_gpu, loaded.most_on_gpu)
            held += result.gpu_bytes - on_gpu
        result.session_bytes = result.weights + held
        live = [moment.live for moment in result.moments]
        result.peak = live.index(max(live)) if live else 0
        result.scratch = sum(
            each.size for each in result.blocks if each.purpose and each.first <= result.peak <= each.last
        )

    def _count_readers(self, demands: Mapping[Command, Demand]) -> None:
        for command, demand in demands.items():
            device = demand.device
            readers = self._on[device].readers
            for tensor in command.inputs:
                if not tensor.constant:
                    home = self._homes.setdefault(tensor, device)
                    if home is not device and tensor not in readers:
                        at_home = self._on[home].readers  # one copy serves all the readers on the other device
                        at_home[tensor] = at_home.get(tensor, 0) + 1
                    readers[tensor] = readers.get(tensor, 0) + 1
            for tensor in command.outputs:
                self._homes[tensor] = device

    def _resize(self, command: Command, demand: Demand) -> None:
        result, device = self.result, demand.device
        live, read = self._on[device].live, []
        for tensor in command.inputs:
            if tensor.constant:
                continue
            read.append(tensor)
            if tensor not in live:
                home = self._homes[tensor]
                if tensor not in self._on[home].live:  # an input of the model
                    self._on[home].live[tensor] = self._take(home.request(tensor), home, command, tensor, fresh=True)
                if home is not device:
                    live[tensor] = self._take(device.request(tensor), device, command, tensor)
                    self._done_reading(tensor, home)
        for tensor, request in zip(command.outputs, demand.outputs, strict=True):
            if tensor not in live:
                live[tensor] = self._take(request, device, command, tensor)

        needs = -self._live_bytes
        for tensor in {*read, *command.outputs}:
            needs += live[tensor][0].size
        passing = self._scratch(command, device, demand.scratch) if demand.scratch else []
        if isinstance(device, Cpu) and isinstance(command, Raster):
            passing = self._unpack(command, device)[::-1] + passing
        result.needs[command] = needs + self._live_bytes
        held = 0
        for pool in self._pools:
            held += pool.held
        result.moments.append(Moment(command, self._live_bytes, held))
        if held > self._held:
            result.shares[command] += held - self._held
        self._held = held
        for taken in passing:
            self._free(*taken)
        for tensor in read:
            self._done_reading(tensor, device)

    def _scratch(self, command: Command, device: Device, scratch: Scratch) -> list[Taken]:
        """Take it, and return what is given back as soon as the command is resized."""
        taken = [self._take(each, device, command, None, scratch.purpose) for each in scratch.requests if each.size]
        for block, _ in taken if scratch.unsplit else ():
            block.largest = max(block.largest, scratch.unsplit)
        return [] if scratch.kept else taken

    def _unpack(self, raster: Raster, device: Cpu) -> list[Taken]:
        """The CPU keeps a plain copy for the tensor's other readers, and frees it only if they all use it."""
        on, done = self._on[device], []
        for tensor in device.unpacked_sources(raster):
            if tensor not in on.unpacked:
                on.unpacked[tensor] = self._take(device.unpacked(tensor), device, raster, None, STAGING)
                on.unpacked_readers[tensor] = on.readers.get(tensor, 0)
            on.unpacked_readers[tensor] -= 1
            if not on.unpacked_readers[tensor]:
                done.append(on.unpacked.pop(tensor))
        return done

    def _take(
        self,
        request: Request,
        device: Device,
        by: Command,
        tensor: Tensor | None,
        purpose: str = "",
        fresh: bool = False,
    ) -> Taken:
        size = request.size
        block = Block(size, by, self._now, self._end, tensor, purpose, size, device.traits.is_gpu)
        self.result.blocks.append(block)
        self._live_bytes += size
        return block, device.pool_for(request).take(request, fresh) if size else None

    def _free(self, block: Block, release: Release | None) -> None:
        # The source of a copy between devices is gone before the command itself starts.
        block.last = len(self.result.moments) - 1
        self._live_bytes -= block.size
        if release:
            release()

    def _done_reading(self, tensor: Tensor, device: Device) -> None:
        on = self._on[device]
        left = on.readers[tensor] = on.readers.get(tensor, 0) - 1
        if not left and not (tensor in self._outputs and self._homes[tensor] is device):
            self._free(*on.live.pop(tensor))
