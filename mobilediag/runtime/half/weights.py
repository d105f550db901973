"""The weights inside ops, which no callback sees: rounded in a copy of the file, and kept for redoing sums."""

import mmap
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from mobilediag.formats.mnn.wire import Decoder, Record, Span
from mobilediag.ir.half import HALF_MAX
from mobilediag.ir.ops import HALF_WEIGHTS
from mobilediag.runtime.half.arithmetic import store
from mobilediag.runtime.half.script import Script
from mobilediag.runtime.runs import Array

_FIELDS = ("weight", "scaleData", "gamma", "slope", "bias", "biasData", "beta")  # factors before biases


@dataclass
class Weights:
    arrays: list[Array] = field(default_factory=list)  # the factors and the bias; empty if they are quantised
    beyond: float = 0.0  # the largest magnitude, if half precision can't hold it


def round_weights(path: str, copy: str, script: Script) -> dict[str, Weights]:
    """Write `copy`, and return each op's weights as views of it."""
    files = {}
    for suffix in ("", ".weight"):
        if os.path.isfile(path + suffix) and os.path.getsize(path + suffix):
            files[suffix] = np.asarray(np.memmap(shutil.copyfile(path + suffix, copy + suffix), np.uint8, "r+"))
    found = {}
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        decoder = Decoder(data)
        for op in decoder.tables(decoder.root("Net").get("oplists")):
            facts = script.ops.get(op.get("name", ""))
            if facts is None or "externalPath" in op or not (arrays := list(_arrays(op.get("main") or {}, files))):
                continue
            quantised = op["main"].get("quanParameter", {}).get("type", HALF_WEIGHTS) != HALF_WEIGHTS
            weights = found[op["name"]] = Weights([] if quantised else arrays)
            # Every backend keeps a LayerNorm's in floats.
            for array in arrays if facts.type not in {"LayerNorm", *facts.on_cpu} else ():
                if array.dtype == np.float32 and array.size:
                    largest = float(max(array.max(), -array.min()))
                    weights.beyond = max(weights.beyond, largest if largest > HALF_MAX else 0)
                    store(array, script.traits, script.traits.clamps_on_entry)
    return found


def _arrays(parameters: Record, files: dict[str, Array]) -> Iterator[Array]:
    def view(span: Span, dtype: type[np.generic]) -> Array:
        size = span.length * (4 if span.kind == "float" else 1)
        return files[""][span.start : span.start + size].view(dtype)

    packed = parameters.get("quanParameter")
    if packed and packed["type"] == HALF_WEIGHTS and "buffer" in packed:
        yield view(packed["buffer"], np.float16)
    for name in _FIELDS:
        if isinstance(span := parameters.get(name), Span) and span.kind == "float" and span.length:
            yield view(span, np.float32)
    external = parameters.get("external", ())  # an offset, and then the length of each array
    if external and not packed and "dims" not in parameters and ".weight" in files:
        for start, length in zip(accumulate(external), external[1:3], strict=False):
            yield files[".weight"][start : start + length].view(np.float32)
