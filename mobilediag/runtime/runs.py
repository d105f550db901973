"""What an engine is given, and what it sends back."""

import platform
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mobilediag.ir.sizes import DeclaredShape, Shape
from mobilediag.run_results import Timing, ToolTiming
from mobilediag.target import ALL_BACKENDS, Target

Array = NDArray[Any]
Feeds = Mapping[str, Array]
Api = Literal["Session", "Module"]

_CPU_IN_FLOATS = Target("cpu", precision="high")
_MODES = {"normal": 0, "high": 1, "low": 2}  # MNN's numbers, for precision and memory alike
_TUNING_NONE, _TUNING_WIDE = 1, 4


@dataclass(frozen=True)
class Run:
    outputs: dict[str, Array]  # MNN has only float32 and int32 for these, and its tool gives all as float32
    seconds: float  # of one run, without loading the model; a cold one, but for the tool's
    api: Api | None = None  # None for onnxruntime
    passed_through: Literal["float32", "text"] | None = None  # what rounded the outputs on their way to us

    def outputs_like(self, expected: Feeds) -> dict[str, Array]:
        """The outputs, with each integer that only that rounding keeps from the expected one put back."""
        outputs = dict(self.outputs)
        for name in outputs.keys() & expected.keys() if self.passed_through else ():
            want, got = np.asarray(expected[name]), outputs[name]
            if not want.size and got.shape == (0,):  # a text file tells no shape of an empty tensor
                outputs[name] = np.zeros_like(want)
            elif want.dtype.kind in "iu" and want.size == got.size:
                want = want.reshape(got.shape)
                rounded = as_held(want, "int32").astype(np.float32)
                if self.passed_through == "text":
                    rounded = np.char.mod("%g", rounded).astype(np.float32)
                outputs[name] = np.where((rounded == got) & (want == as_held(want, "int32")), want, got.astype(float))
        return outputs


@dataclass(frozen=True)
class TracedCommand:
    name: str  # as MNN's log prints it
    type: str  # MNN's OpType name; a Loop is "While"
    shape: Shape  # of its first output
    regions: int  # 0 unless it is a Raster


@dataclass(frozen=True)
class Device:
    """Where MNN is asked to run."""

    target: Target = _CPU_IN_FLOATS
    threads: int = 1
    tuned: bool = True  # as in an app; without it a GPU tries no work group sizes

    @property
    def config(self) -> dict[str, int]:
        """MNN's ScheduleConfig, as its Python API takes it."""
        backend = ALL_BACKENDS[self.target.backend]
        mode = backend.gpu_mode
        if mode is not None and not self.tuned:
            mode = mode & ~_TUNING_WIDE | _TUNING_NONE
        return {
            "backend": backend.forward_type,
            "numThread": self.threads if mode is None else mode,
            "precision": _MODES[self.target.precision],
            "memory": _MODES[self.target.memory],
        }


@dataclass(frozen=True)
class Machine:
    name: str
    architecture: str
    is_phone: bool = False

    @property
    def text(self) -> str:
        return f"{self.name} ({self.architecture})"

    @property
    def x86(self) -> bool:
        return self.architecture.lower() in ("x86", "x86_64", "amd64", "i386", "i686")


def this_machine() -> Machine:
    return Machine(f"this {platform.system().replace('Darwin', 'macOS')} machine", platform.machine())


@dataclass(frozen=True)
class Stage:
    """One of two models that run one after the other."""

    path: str
    feeds: Feeds


@dataclass(frozen=True)
class Phases:
    api: str
    startup_ms: dict[str, float]
    steady: dict[str, Timing | ToolTiming]
    warmup: int  # the runs that were not timed


@dataclass(frozen=True)
class Port:
    """An input or output of a converted model, as MNN holds it."""

    name: str
    shape: DeclaredShape
    dtype: str
    layout: str


def as_held(array: Array, dtype: str) -> Array:
    """The array in the type that MNN holds, which has no 64-bit integers."""
    if dtype == "int32" and array.dtype.itemsize == 8:
        array = np.clip(array, -(2**31) if array.dtype.kind != "u" else 0, 2**31 - 1)
    return np.asarray(array, dtype, order="C")
