"""What OpenCL's two modes share: the search for a local size, Loops, and the options of a few kernels."""

from collections.abc import Hashable
from functools import lru_cache
from itertools import product
from math import prod

from mobilediag.backends.images import image_axes
from mobilediag.backends.packing import extent
from mobilediag.backends.runs import count_runs
from mobilediag.backends.startup.steps import Device, Grid, Steps, Tuning, blocks, powers, program, types
from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import Family, Kernel, Loop

_ALWAYS_TRIED = 4  # local sizes up to this are tried along an axis however short it is
PROBE = "probe"  # many kernels first compile a variant only to ask for its largest work group
_GATE_PROGRAMS = ("MUL", "ADD", "SIGMOID", "TANH")
SAMPLERS = frozenset({"Interp", "Interp3D", "GridSample"})
ROUNDING = 4  # the `resizeType` of nearest with rounding


@lru_cache(4096)
def _local_sizes(lengths: Grid, group_limit: int) -> int:
    choices = (powers(2, max(length, _ALWAYS_TRIED)) for length in lengths)
    return sum(prod(sizes) <= group_limit for sizes in product(*choices))


def tuned(name: Hashable, grid: Grid, device: Device) -> Tuning:
    """Each local size is launched once, and one more launch lets the driver choose."""
    lengths = tuple(1 << max(min(length, device.group_limit), 1).bit_length() - 1 for length in grid)
    return Tuning((name, grid), _local_sizes(lengths, device.group_limit) + 1)


def local_size(length: int, limit: int) -> int:
    """The threads that share one reduction. The number is compiled in."""
    return powers(2, min(length, limit))[-1]


def around(kernel: Kernel, axis: int) -> tuple[int, int, int]:
    """The first input's elements before, along and after an axis."""
    shape = kernel.inputs[0].shape or (1,)
    axis %= len(shape)
    return prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])


def region_grid(family: Family, merged: int = 1) -> Grid:
    outer, middle, inner = (axis.size for axis in family.first.axes)
    return inner * merged, middle, outer


def run_lengths(families: list[Family]) -> list[int]:
    """For each family, how many of its regions one launch copies."""
    first = families[0]
    if all(each.source is first.source and each.first.axes == first.first.axes for each in families):
        regions = sum(each.regions for each in families)
        return [regions // count_runs(families) if regions > 1 else 1] * len(families)
    return [each.regions // count_runs([each]) if each.outer else 1 for each in families]


def pooling_options(kernel: Kernel) -> Hashable:
    params = kernel.params
    average, counting = params.get("type") == "AVEPOOL", params.get("countType", "DEFAULT")
    with_padding = counting == "INCLUDE_PADDING" or (
        counting == "DEFAULT" and params.get("padType", "CAFFE") == "CAFFE"
    )
    return average, average and with_padding, len(kernel.outputs)


def norm_options(kernel: Kernel) -> Hashable:
    return bool(kernel.params.get("useRMSNorm")), bool(kernel.params.get("affine"))


def norm_length(kernel: Kernel) -> int:
    shape = kernel.inputs[0].shape or ()
    if (groups := kernel.params.get("group", 1)) > 1:
        return int(prod(shape[1:]) // groups)
    return prod(shape[len(shape) - len(kernel.params.get("axis") or ()) :])


def loop_steps(loop: Loop, device: Device) -> Steps:
    kinds, size = types(loop.inputs[0], loop.outputs[0]), (*loop.size, 1, 1, 1)[:3]
    width = loop.iterations if loop.parallel or not loop.operation else 1
    if loop.init:
        yield program("loop", kinds)
        yield tuned("batch_gather", (1, loop.outputs[0].size, 1), device)
    if loop.kind == "matmul":
        rows, _, columns = size
        params = loop.op.params
        flags = bool(params.get("transposeA")), bool(params.get("transposeB")), len(loop.op.inputs) > 2
        yield program("loop", kinds, "matmul", flags, columns % 4)
        yield tuned("batch_matmul", (blocks(columns), blocks(rows), width), device)
    elif loop.kind == "recurrent":
        yield from (program("loop", kinds, gate) for gate in _GATE_PROGRAMS)
        yield tuned("loop_binary", ((loop.outputs[0].shape or (1,))[-1], 1, 1), device)
    elif loop.kind in ("broadcast", "cumulative"):
        yield program("loop", kinds, loop.operation)
        yield tuned(loop.kind, size, device)
    else:
        yield program("loop", kinds, "indexed", loop.kind)
        yield tuned("batch_gather", (size[0] * size[1], size[2], width), device)
        if loop.operation:
            yield program("loop", kinds, loop.operation, "indexed")
            yield tuned("broadcast", size, device)


def pixel_grid(tensor: Tensor) -> Grid:
    """A thread for each pack of channels of each pixel."""
    batch, channels, height, width = image_axes(tensor)
    return blocks(channels), width, batch * height


def packed_grid(family: Family) -> Grid:
    """Of a region that moves whole packs, so that the axis over the channels is a quarter as long."""
    pixels, channels = extent(family.source).pixel, extent(family.source).channel
    sizes = [axis.size for axis in family.first.axes]
    reaches = [(axis.size - 1) * abs(axis.src) // pixels % channels for axis in family.first.axes]
    if any(reaches):
        over_channels = reaches.index(max(reaches))
        sizes[over_channels] = blocks(sizes[over_channels])
    return tuple(reversed(sizes))
