"""What a command asks of a GPU backend before the first run. Equal requests are served once."""

from collections.abc import Hashable, Iterator
from functools import cache
from typing import NamedTuple

from mobilediag.backends.packing import PACK
from mobilediag.backends.refusals import kind_of
from mobilediag.backends.traits import BackendTraits
from mobilediag.ir.graph import Tensor
from mobilediag.ir.plan import Kernel
from mobilediag.ir.window import Convolution
from mobilediag.results import Evidence
from mobilediag.target import releases

Grid = tuple[int, ...]  # a kernel's threads along each axis
Tile = tuple[int, ...]

_AS_BINARY = {"SUM": "ADD", "PROD": "MUL"}
_AS_UNARY = {"Sigmoid": "SIGMOID", "TanH": "TANH"}
UNARY = frozenset({"UnaryOp", "ReLU", "ReLU6", *_AS_UNARY})
BINARY = frozenset({"BinaryOp", "Eltwise"})


class Program(NamedTuple):
    key: tuple[Hashable, ...]  # the source file and all that goes into its options
    only_to_tune: bool = False


class Tuning(NamedTuple):
    key: Hashable  # under which MNN keeps the result
    trials: int


Steps = Iterator[Program | Tuning]


class Facts(NamedTuple):
    """The keys of a backend in rules/releases/startup.toml."""

    method: str = ""  # the module of this package that lists its steps; none for a backend that compiles nothing
    tunes: bool = False  # and so has a cache file
    caches_programs: bool = False  # in that file, beside the tuned sizes
    simd_products: bool = False  # most 1 x 1 convolutions take a kernel of fixed size, on an A14 or later
    evidence: Evidence = "source"
    tiles: tuple[Tile, ...] = ()  # those that a tiled matrix product tries


class Device(NamedTuple):
    facts: Facts
    traits: BackendTraits
    half: bool
    group_limit: int  # threads in one work group
    image_limit: int


@cache
def facts_of(backend: str, release: str) -> Facts:
    found = {key: releases.at(history, release) for key, history in releases.table("startup").get(backend, {}).items()}
    found["tiles"] = tuple(map(tuple, found.get("tiles", ())))
    return Facts(**found)


def program(*key: Hashable) -> Program:
    return Program(key)


def blocks(count: int, size: int = PACK) -> int:
    return -(-count // size)


def powers(base: int, limit: int) -> list[int]:
    """1, `base` and so on, up to and with `limit`. Always at least 1."""
    found = [1]
    while found[-1] * base <= limit:
        found.append(found[-1] * base)
    return found


def operation(kernel: Kernel) -> Hashable:
    """What a unary or binary kernel or a reduction computes. An activation's constants are part of its source."""
    params = kernel.params
    if kernel.type == "ReLU":
        return "ReLU", params.get("slope", 0.0)
    if kernel.type == "ReLU6":
        return "ReLU6", params.get("minValue", 0.0), params.get("maxValue", 6.0)
    if kernel.type == "Eltwise":
        return _AS_BINARY.get(params.get("type", "PROD"), params.get("type"))
    return _AS_UNARY.get(kernel.type) or kind_of(kernel)


def types(source: Tensor, result: Tensor) -> tuple[str, str]:
    return source.dtype, result.dtype


class Layer(NamedTuple):
    """A convolution as a backend sizes its kernels."""

    batch: int
    inputs: int
    outputs: int
    height: int  # of the output, as the width
    width: int
    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]
    activation: str

    @classmethod
    def of(cls, kernel: Kernel) -> "Layer":
        common = kernel.params.get("common", {})
        source, result = ((*(each[0].shape or ()), 1, 1, 1, 1)[:4] for each in (kernel.inputs, kernel.outputs))
        weights = kernel.inputs[1].shape or () if len(kernel.inputs) > 1 else ()
        windows = Convolution.of(common, weights[2:] if len(weights) == 4 else ()).windows
        sizes, strides, dilations = zip(*(window[:3] for window in windows), strict=True)
        pads = tuple(w.leading_pad(*ends) for w, *ends in zip(windows, source[2:], result[2:], strict=False))
        activation = "relu" if common.get("relu") else "relu6" if common.get("relu6") else ""
        return cls(result[0], source[1], result[1], result[2], result[3], sizes, strides, dilations, pads, activation)

    @property
    def pixels(self) -> int:
        return self.batch * self.height * self.width

    @property
    def is_dense(self) -> bool:
        return self.strides == self.dilations == (1, 1)

    @property
    def is_pointwise(self) -> bool:
        return self.kernel == self.strides == (1, 1) and not any(self.pads)

    @property
    def signature(self) -> Hashable:
        """What MNN adds to a kernel's name when it keeps the tuned size."""
        return self.inputs, self.outputs, self.kernel, self.strides, self.dilations

    def grid(self, channels: int, height: int, width: int) -> Grid:
        """Of an OpenCL kernel in which each thread computes a block of this size."""
        return blocks(self.outputs, channels) * blocks(self.width, width), self.batch * blocks(self.height, height)

    def leaves_a_pack(self, channels: int) -> bool:
        """Whether the last block of eight channels holds only one pack."""
        return channels > PACK and 0 < self.outputs % channels <= PACK
