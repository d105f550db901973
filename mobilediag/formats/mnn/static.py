"""The ops that a file holds already lowered: the Rasters and Loops that `--saveStaticModel` writes."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from mobilediag.formats.mnn.schema import OP_TYPES
from mobilediag.formats.mnn.wire import CorruptError, Record
from mobilediag.ir.graph import Op
from mobilediag.ir.plan import Axis, Region

_NUMBERS_PER_REGION = 11  # the source's offset and strides, the destination's, then the sizes


@lru_cache(maxsize=64)
def _axes(*numbers: int) -> tuple[Axis, ...]:
    """Shared between regions, since a Raster may hold a million that differ only in their offsets."""
    if len(numbers) != 9 or min(numbers[:3]) < 0:
        raise CorruptError("a region doesn't have three axes")
    return tuple(Axis(*numbers[axis::3]) for axis in range(3))


def described_regions(records: Iterable[Record]) -> Iterator[Region]:
    for record in records:
        src, dst = record["src"], record["dst"]
        yield Region(_axes(*record["size"], *src["stride"], *dst["stride"]), src["offset"], dst["offset"])


def attribute_list(parameters: Record, key: str) -> list[int]:
    return next((entry.get("list", {}).get("i", []) for entry in parameters["attr"] if entry.get("key") == key), [])


def listed_regions(parameters: Record) -> Iterator[Region]:
    """The regions of a Raster that was built through MNN's expression API."""
    numbers = attribute_list(parameters, "region")
    for start in range(0, len(numbers), _NUMBERS_PER_REGION):
        entry = numbers[start : start + _NUMBERS_PER_REGION]
        yield Region(_axes(*entry[8:], *entry[1:4], *entry[5:8]), entry[0], entry[4])


def set_regions(op: Op, regions: Iterable[Region]) -> None:
    """The file lists one input for each region; the op keeps each input once."""
    place = {tensor: index for index, tensor in enumerate(dict.fromkeys(op.inputs))}
    op.params = {"regions": [(place[tensor], region) for tensor, region in zip(op.inputs, regions, strict=True)]}
    op.inputs = list(place)


def loop_parameters(loop: Record) -> Record:
    def commands(key: str) -> list[Record]:
        return [
            {**command, "op": {"type": OP_TYPES[command["op"]["type"]], "main": command["op"].get("main", {})}}
            for command in loop.get(key, [])
        ]

    if loop["loopNumber"] < 0 or any(len(command["size"]) != 3 for command in loop.get("commands", [])):
        raise CorruptError("a loop has an impossible size")
    kept = {key: loop[key] for key in ("loopNumber", "parallel")}
    return kept | {key: commands(key) for key in ("commands", "initCommand")}
