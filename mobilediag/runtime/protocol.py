"""What every engine does for `verify`, `profile` and `chain`: convert, run, trace and time a model on one target."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from mobilediag.base.files import PathArg
from mobilediag.errors import MobilediagError
from mobilediag.formats.mnn.encoder import encode_net, op_record
from mobilediag.run_results import HandOver, Ran
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.runs import Array, Device, Feeds, Machine, Phases, Run, Stage, TracedCommand
from mobilediag.target import Target, releases

# Half precision rounds this to 1.
_PROBE_FEEDS = {"x": np.full((1, 4, 2, 2), -1 - 2**-12, np.float32)}
_VULKAN_BUILDS = {"vulkan": "image", "vulkan-buffer": "buffer"}
_IMAGE_SHADER, _ANY_SHADER = b"glsl_binaryImage_", b"glsl_binary"


class TargetEngine(ABC):
    """MNN on one backend, at one precision and memory mode. `opening.open_engine` makes one.

    A model that fails raises MnnRunError or ConvertError. Any other MobilediagError means that the engine itself can't
    go on, and says nothing about the model.
    """

    kind: Literal["package", "tools"]

    def __init__(self, host: Engine, device: Device) -> None:
        self.host = host  # has the scratch folder, the converter, onnxruntime, and MNN's CPU backend in floats
        self.device = device

    @property
    def target(self) -> Target:
        return self.device.target

    def convert(self, onnx_path: PathArg, mnn_path: PathArg | None = None) -> str:
        """With the target's converter options."""
        return self.host.convert(onnx_path, mnn_path, self.target.converter)

    @abstractmethod
    def run(self, mnn_path: PathArg, feeds: Feeds) -> Run:
        """Feeds that the model doesn't take are ignored."""

    @abstractmethod
    def tensors(self, mnn_path: PathArg, feeds: Feeds, names: Sequence[str]) -> dict[str, Array]:
        """Those of the named inner tensors and outputs that the file has, all from one run."""

    @abstractmethod
    def trace(self, mnn_path: PathArg, feeds: Feeds) -> list[TracedCommand]:
        """The commands, in the order in which they run."""

    @abstractmethod
    def time(self, mnn_path: PathArg, feeds: Feeds, warmup: int, runs: int) -> Phases:
        """From a cold start, without a tuning cache."""

    @abstractmethod
    def time_commands(self, mnn_path: PathArg, feeds: Feeds, runs: int) -> list[tuple[TracedCommand, float]]:
        """Each command with its milliseconds."""

    @abstractmethod
    def time_hand_overs(
        self, first: Stage, second: Stage, sources: Mapping[str, str], warmup: int, runs: int
    ) -> list[tuple[HandOver, dict[str, Array]]]:
        """Run one model into another. Gives each way that the engine can time, with the second's outputs."""

    @abstractmethod
    def restart(self) -> None:
        """Have a fresh process take the next call."""

    @abstractmethod
    def _start(self, probe: str, feeds: Feeds) -> tuple[Run, str, Machine]:
        """The probe's run on the backend, MNN's release, and the machine. Refuses a missing backend."""

    @abstractmethod
    def _libraries(self) -> list[Path]:
        """The files that hold MNN's code, as far as they are known."""

    @cached_property
    def ran(self) -> Ran:
        """Where models run, as read back from a run of one op."""
        probe = self.host.scratch(".mnn", standing_for="a model of one op")
        source = op_record("x", "Input", [], 0, "Input", {"dims": _PROBE_FEEDS["x"].shape, "dformat": "NCHW"})
        Path(probe).write_bytes(encode_net([source, op_record("y", "UnaryOp", [0], 1, "UnaryOp", {"opType": "ABS"})]))
        run, release, machine = self._start(probe, _PROBE_FEEDS)
        target, result = self.target, run.outputs["y"]
        if result.shape != _PROBE_FEEDS["x"].shape or not np.allclose(result, 1, atol=0.01):
            raise MobilediagError(f"MNN's {target.label} backend on {machine.text} gets a model of one op wrong")
        half = bool((result == 1).all())
        unchecked = self._vulkan_build()
        if target.stores_half and not half:
            unchecked.append("half precision, since this device computes in floats")
        if run.passed_through == "text":
            unchecked.append("more than six digits of each value, which is all that the tool writes before 3.5.0")
        if target.pinned and not (release and releases.resolve(release)[0] == target.mnn):
            unchecked.append(f"MNN {target.mnn}, the target's release")
        if self.kind == "tools":
            unchecked.append("the Session API")
        if self.kind == "tools" and release and release != self.host.version:
            unchecked.append(f"the converter of MNN {release}, since the installed one is {self.host.version}")
        if target.backend == "cpu" and machine.x86:
            unchecked.append("a phone's ARM kernels")
        modes = target.backend, target.precision, target.memory
        return Ran(self.kind, release, machine.text, machine.x86, *modes, half, unchecked, machine.is_phone)

    def _vulkan_build(self) -> list[str]:
        """Both builds answer to one forward type, so only their shaders' names tell them apart."""
        if not (wanted := _VULKAN_BUILDS.get(self.target.backend)):
            return []
        for code in map(Path.read_bytes, self._libraries()):
            if _ANY_SHADER in code:
                backend = "vulkan" if _IMAGE_SHADER in code else "vulkan-buffer"
                if backend != self.target.backend:
                    cause = f"this MNN has the {_VULKAN_BUILDS[backend]} build of Vulkan, not the {wanted} build"
                    raise MobilediagError(f"{cause}; give --backend {backend}, or use another build")
                return []
        return [f"whether this is the {wanted} build of Vulkan"]
