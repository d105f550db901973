"""The memory of a session, from following each backend's allocator over the commands as MNN does when it resizes."""

from collections.abc import Mapping

from mobilediag.backends import Cost
from mobilediag.backends.memory.cpu import Cpu, runs_in_half
from mobilediag.backends.memory.device import Device
from mobilediag.backends.memory.metal import Metal
from mobilediag.backends.memory.opencl import OpenClBuffers, OpenClImages
from mobilediag.backends.memory.session import Block, Footprint, Session
from mobilediag.backends.memory.vulkan import VulkanBuffers, VulkanImages
from mobilediag.backends.traits import backend_traits
from mobilediag.ir.graph import Graph
from mobilediag.ir.plan import Command
from mobilediag.target import Target

__all__ = ["Block", "Footprint", "footprint"]

_DEVICES: dict[str, type[Device]] = {
    "cpu": Cpu,
    "metal": Metal,
    "opencl-buffers": OpenClBuffers,
    "opencl-images": OpenClImages,
    "vulkan-buffers": VulkanBuffers,
    "vulkan-images": VulkanImages,
}


def footprint(
    graph: Graph,
    first_of: Mapping[Command, Command],
    costs: Mapping[Command, Cost],
    target: Target,
    image_limit: int,
    winograd: bool = True,
) -> Footprint:
    """`first_of` has the plan's commands in their order, with the first of each one's form. `costs` is by those."""
    traits, on_cpu = backend_traits(target), Target("cpu", target.mnn, memory=target.memory)
    own = _DEVICES[traits.allocator](target, traits, target.stores_half, image_limit, winograd)
    if traits.is_gpu:
        backup = Cpu(on_cpu, backend_traits(on_cpu), False, image_limit, winograd)
        devices = {form: backup if cost.refusal else own for form, cost in costs.items()}
    elif target.stores_half:
        backup = Cpu(target, traits, False, image_limit)
        backup.pool, backup.weight_pool = own.pool, own.weight_pool
        devices = {form: own if runs_in_half(form) else backup for form in costs}
    else:
        devices = dict.fromkeys(costs, own)
    demands = {form: device.demand(form) for form, device in devices.items()}
    return Session(graph, {command: demands[form] for command, form in first_of.items()}, own).result
