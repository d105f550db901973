"""What the child process sends back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray

from mobilediag.ir.sizes import DeclaredShape, Shape
from mobilediag.target import Target

Array = NDArray[Any]
Feeds = Mapping[str, Array]
Api = Literal["Session", "Module"]

_CPU_IN_FLOATS = Target("cpu", precision="high")


@dataclass(frozen=True)
class Run:
    outputs: dict[str, Array]  # from MNN, integers and booleans are int32 and all floats are float32
    seconds: float  # of this one cold run, without loading the model
    api: Api | None = None  # None for onnxruntime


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


@dataclass(frozen=True)
class Port:
    """An input or output of a converted model, as MNN holds it."""

    name: str
    shape: DeclaredShape
    dtype: str
    layout: str
