"""What a session holds before its first activation: the commands' weights, and the constants."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import field

from mobilediag.backends.memory.device import FLOAT, Demand, Device
from mobilediag.backends.memory.opencl import OpenClImages
from mobilediag.backends.memory.pools import Request
from mobilediag.base.records import record
from mobilediag.ir.graph import Graph, Tensor
from mobilediag.ir.plan import Command


@record()
class Loaded:
    """In bytes."""

    total: int = 0
    on_gpu: int = 0
    most_on_gpu: int = 0  # with the copies that pass while the commands are built
    repacked: int = 0
    by_command: Counter[Command] = field(default_factory=Counter)  # a constant counts for its first reader
    constants: list[tuple[int, Command, Tensor]] = field(default_factory=list)


def load_weights(graph: Graph, demands: Mapping[Command, Demand]) -> Loaded:
    loaded, seen, upload = Loaded(), set[tuple[Tensor, Device]](), 0
    for command, (device, (size, passing, bias), repacks, _, _) in demands.items():
        loaded.repacked += size if repacks else 0
        constants = 0
        for tensor in command.inputs:
            if tensor.constant and (tensor, device) not in seen:
                seen.add((tensor, device))
                loaded.constants.append((device.tensor(tensor).size, command, tensor))
                constants += loaded.constants[-1][0]
                if isinstance(device, OpenClImages):  # constants reach their images through one buffer, which stays
                    upload = max(upload, tensor.size * FLOAT)
        if not (size or bias or constants or passing):
            continue
        if pool := device.weight_pool:
            for each in filter(None, (bias, size, constants if device.traits.is_gpu else 0)):
                pool.take(Request(each))
            for release in [pool.take(Request(each)) for each in passing]:
                release()
        else:
            loaded.most_on_gpu = max(loaded.most_on_gpu, loaded.on_gpu + size + sum(passing))
        loaded.total += size + bias + constants
        loaded.on_gpu += size + bias + constants if device.traits.is_gpu else 0
        if size + constants:
            loaded.by_command[command] = size + bias + constants
    loaded.on_gpu += upload
    # Only the CPU in floats reads a computed constant where it lies.
    in_place = {tensor.name for tensor, device in seen if not (device.traits.is_gpu or device.half)}
    computed = sum(size for name, size in _computed_constants(graph).items() if name not in in_place)
    loaded.total += upload + computed * FLOAT
    return loaded


def _computed_constants(graph: Graph) -> dict[str, int]:
    """The operands of the ops that MNN runs on the CPU while it resizes. Their memory stays with the session."""
    ops = (op for op in graph.ops if op.outputs and op.outputs[0].constant and op.type != "Const")
    operands = {each.name: each.size for op in ops for each in (*op.inputs, *op.outputs) if each.constant}
    return {**operands, **graph.omitted_constants}
