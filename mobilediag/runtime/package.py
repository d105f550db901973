"""The engine that is MNN's Python package, with whatever backend it was built with."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from mobilediag.base.files import PathArg
from mobilediag.errors import MobilediagError
from mobilediag.run_results import HandOver
from mobilediag.runtime.child import chain_calls, mnn_calls, timing_calls
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import EngineError, MnnRunError
from mobilediag.runtime.protocol import TargetEngine
from mobilediag.runtime.runs import Array, Device, Feeds, Machine, Phases, Run, Stage, TracedCommand, this_machine

T = TypeVar("T")


class PackageEngine(TargetEngine):
    kind = "package"

    def __init__(self, host: Engine, device: Device, process: Engine) -> None:
        """`process` runs nothing at other settings: the first runtime that MNN makes in it fixes them."""
        super().__init__(host, device)
        self.process = process

    def run(self, mnn_path: PathArg, feeds: Feeds) -> Run:
        return self._call(mnn_calls.run, mnn_path, dict(feeds), self.device)

    def tensors(self, mnn_path: PathArg, feeds: Feeds, names: Sequence[str]) -> dict[str, Array]:
        return self._call(mnn_calls.run_for_tensors, mnn_path, dict(feeds), list(names), self.device)

    def trace(self, mnn_path: PathArg, feeds: Feeds) -> list[TracedCommand]:
        shapes = {name: array.shape for name, array in feeds.items()}
        return self._call(mnn_calls.trace, mnn_path, shapes, dict(feeds), self.device)

    def time(self, mnn_path: PathArg, feeds: Feeds, warmup: int, runs: int) -> Phases:
        self.restart()  # start-up is timed as an app meets it, without a warm heap or compiled kernels
        return self._call(timing_calls.time_mnn, mnn_path, dict(feeds), self.device, warmup, runs)

    def time_commands(self, mnn_path: PathArg, feeds: Feeds, runs: int) -> list[tuple[TracedCommand, float]]:
        return self._call(timing_calls.time_commands, mnn_path, dict(feeds), self.device, runs)

    def time_hand_overs(
        self, first: Stage, second: Stage, sources: Mapping[str, str], warmup: int, runs: int
    ) -> list[tuple[HandOver, dict[str, Array]]]:
        arguments = first, second, sources, self.device, warmup, runs
        return self.process.call(MnnRunError, second.path, chain_calls.time_hand_overs, *arguments)

    def restart(self) -> None:
        self.process.restart()

    def _call(self, function: Callable[..., T], path: PathArg, *arguments: Any) -> T:
        return self.process.call(MnnRunError, path, function, os.path.abspath(path), *arguments)

    def _start(self, probe: str, feeds: Feeds) -> tuple[Run, str, Machine]:
        installed = f"the installed MNN {self.process.version}"
        try:
            if not self.process.call(EngineError, None, mnn_calls.has_backend, self.device):
                raise MobilediagError(
                    f"{installed} has no {self.target.label} backend here, and would run on the CPU instead; "
                    "MNN's wheel for macOS has Metal, and --tools runs any other build"
                )
            run = self.run(probe, feeds)
        except EngineError as error:
            raise MobilediagError(f"{installed} can't start its {self.target.label} backend: {error.cause}") from error
        return run, self.process.version, self.process.call(EngineError, None, this_machine)

    def _libraries(self) -> list[Path]:
        return list(map(Path, self.process.call(EngineError, None, mnn_calls.loaded_libraries)))
