"""The protocol's calls as runs of ModuleBasic.out."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import IntFlag
from pathlib import Path

import numpy as np

from mobilediag.base.files import PathArg
from mobilediag.errors import MobilediagError
from mobilediag.formats.mnn.file import Interface, read_interface
from mobilediag.formats.mnn.variables import DTYPES, decode_variables, encode_variables
from mobilediag.formats.mnn.wire import CorruptError
from mobilediag.run_results import HandOver
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import EngineError, Failure, MnnRunError
from mobilediag.runtime.process import ending_text
from mobilediag.runtime.protocol import TargetEngine
from mobilediag.runtime.runs import Array, Device, Feeds, Machine, Phases, Run, Stage, TracedCommand, as_held
from mobilediag.runtime.tools import output
from mobilediag.runtime.tools.build import TOOL, Build
from mobilediag.runtime.tools.site import Site

_SAVED = "output/output.mnn"  # from 3.5.0
_RELEASE = re.compile(r"[3-9]\.[0-9]{1,3}\.[0-9]{1,3}")
_MOST_REPEATS = 2
_SILENT = "the tool printed nothing; build it with -DMNN_USE_LOGCAT=OFF"


class _Mask(IntFlag):
    """The tool's third argument."""

    NONE = 0
    STATISTICS = 2
    OP_TIMES = 4
    VARIABLE_FILES = 128  # exact inputs under any name, where text files would round and need that name as a path


class ToolEngine(TargetEngine):
    kind = "tools"

    def __init__(self, host: Engine, device: Device, build: Build, site: Site) -> None:
        super().__init__(host, device)
        self._build, self._site = build, site
        self._saves_variables = False  # until a run shows it
        self._release = ""

    def run(self, mnn_path: PathArg, feeds: Feeds) -> Run:
        return self._run(mnn_path, feeds, runs=1)[0]

    def tensors(self, mnn_path: PathArg, feeds: Feeds, names: Sequence[str]) -> dict[str, Array]:
        return self._run(mnn_path, feeds, names=names)[0].outputs

    def trace(self, mnn_path: PathArg, feeds: Feeds) -> list[TracedCommand]:
        return output.commands(self._printed(mnn_path, feeds, _Mask.STATISTICS))

    def time(self, mnn_path: PathArg, feeds: Feeds, warmup: int, runs: int) -> Phases:
        """The tool has a warm-up of its own, which no argument changes."""
        printed = self._printed(mnn_path, feeds, runs=runs)
        if not (total := output.timing(printed)):
            raise MobilediagError(f"its {TOOL} printed no times", self._build.given)
        load = output.load_ms(printed)
        return Phases("Module", {} if load is None else {"load": load}, {"total": total}, output.repeats(printed))

    def time_commands(self, mnn_path: PathArg, feeds: Feeds, runs: int) -> list[tuple[TracedCommand, float]]:
        if self.target.backend != "cpu":
            raise MnnRunError(f"on a GPU, {TOOL} times only how long each op takes to queue")
        if not (times := output.command_times(self._printed(mnn_path, feeds, _Mask.OP_TIMES, runs))):
            raise MnnRunError(f"this release's {TOOL} prints none")
        return [(command, times.get((command.name, command.type), 0)) for command in self.trace(mnn_path, feeds)]

    def time_hand_overs(
        self, first: Stage, second: Stage, sources: Mapping[str, str], warmup: int, runs: int
    ) -> list[tuple[HandOver, dict[str, Array]]]:
        """The tool takes one model at a time, so it can show that both run, and time no hand-over."""
        between = self.run(first.path, first.feeds).outputs
        self.run(second.path, {**second.feeds, **{name: between[source] for name, source in sources.items()}})
        return []

    def restart(self) -> None:
        """Each call is a process of its own already."""

    def _start(self, probe: str, feeds: Feeds) -> tuple[Run, str, Machine]:
        machine, label = self._site.machine, self.target.label
        try:
            run = self._run(probe, feeds)[0]
        except EngineError as error:
            # A missing backend crashes the tool, and takes what it had printed along. The CPU tells that from the rest.
            try:
                self._run(probe, feeds, device=Device())
            except EngineError as on_cpu:
                cause = f"its {TOOL} doesn't run on {machine.text}: {on_cpu.cause}"
            else:
                cause = f"its {TOOL} has no {label} backend on {machine.text}: the build or the driver lacks it"
            raise MobilediagError(cause, self._build.given) from error
        return run, self._release or self._build.release(), machine

    def _libraries(self) -> list[Path]:
        return self._build.mnn_files

    def _printed(self, path: PathArg, feeds: Feeds, mask: _Mask = _Mask.NONE, runs: int = 0) -> str:
        printed = self._run(path, feeds, mask=mask, runs=runs)[1]
        if not output.repeats(printed):
            raise MobilediagError(_SILENT, self._build.given)
        return printed

    def _run(
        self,
        path: PathArg,
        feeds: Feeds,
        *,
        names: Sequence[str] | None = None,
        mask: _Mask = _Mask.NONE,
        runs: int = 0,
        device: Device | None = None,
    ) -> tuple[Run, str]:
        """The outputs, or else the tensors in `names`, and what the tool printed."""
        interface = read_interface(os.fspath(path))
        wanted = interface.outputs if names is None else [n for n in dict.fromkeys(names) if n in interface.tensors]
        if not wanted:
            return Run({}, 0, "Module"), ""
        config = (device or self.device).config
        mask |= _Mask.VARIABLE_FILES if interface.inputs else _Mask.NONE
        numbers = mask, config["backend"], runs, config["numThread"], config["precision"] + 4 * config["memory"]
        # A cache that another backend or driver wrote crashes the tool, so each run starts without one.
        arguments = [".", *(str(int(number)) for number in numbers), "tuning.cache"]
        with tempfile.TemporaryDirectory(dir=self.host.folder) as folder:
            job, start = Path(folder), time.perf_counter()
            self._write_job(job, self._inputs(path, interface, feeds), interface, wanted)
            result = _SAVED if self._saves_variables else "output"
            try:
                status, printed = self._site.run(os.path.abspath(path), job, arguments, result)
            except subprocess.TimeoutExpired:
                raise self._error(path, "hung", f"did not finish within {self.host.timeout:g} s") from None
            if status:
                raise self._error(path, "crashed", f"crashed ({ending_text(status)})", said=output.last_words(printed))
            if stage := output.failed_stage(printed):
                raise self._error(path, "failed", "failed", stage, output.last_words(printed))
            if output.forward_type(printed) not in (None, config["backend"]):
                raise self._error(path, "failed", f"fell back from {self.target.label} to another backend")
            try:
                run = self._results(job, wanted, printed, time.perf_counter() - start)
            except CorruptError as error:
                said = f"{error}; {output.last_words(printed)}".removesuffix("; ") if printed.strip() else _SILENT
                raise self._error(path, "failed", "left no whole result", said=said) from None
        total = output.timing(printed)
        return replace(run, seconds=total.mean / 1000) if total else run, printed

    def _inputs(self, path: PathArg, interface: Interface, feeds: Feeds) -> dict[str, Array]:
        for tensor in interface.inputs:
            if tensor.name not in feeds:
                raise self._error(path, "failed", "failed", said=f"it has an input {tensor.name!r} that was not given")
            if tensor.dtype not in DTYPES:
                raise self._error(path, "failed", "failed", said=f"{TOOL} takes no input of {tensor.dtype}")
        return {tensor.name: as_held(np.asarray(feeds[tensor.name]), tensor.dtype) for tensor in interface.inputs}

    def _write_job(self, job: Path, inputs: Feeds, interface: Interface, wanted: Sequence[str]) -> None:
        layouts = {tensor.name: tensor.layout for tensor in interface.inputs}  # a Module converts none
        names_only = dict.fromkeys(wanted, np.zeros((), np.float32))
        try:
            (job / "output").mkdir()
            if inputs:
                (job / "input.mnn").write_bytes(encode_variables(inputs, layouts))
                (job / "output.mnn").write_bytes(encode_variables(names_only))
            else:
                (job / "input.json").write_text(json.dumps({"outputs": list(wanted)}), encoding="utf-8")
            for index in range(len(wanted)):
                if self._saves_variables:  # a folder in its place spares the tool from printing each value to a file
                    for repeat in range(_MOST_REPEATS):
                        (job / "output" / f"{repeat}_{index}.txt").mkdir()
                else:  # it prints an output's shape only if it has a file to compare it with
                    (job / f"{index}.txt").write_bytes(b"0\n")
        except OSError:
            self.host.require_room(sum(array.nbytes for array in inputs.values()))
            raise

    def _results(self, job: Path, wanted: Sequence[str], printed: str, seconds: float) -> Run:
        if (job / _SAVED).is_file():
            arrays, release = decode_variables((job / _SAVED).read_bytes())
            self._saves_variables, self._release = True, release if _RELEASE.fullmatch(release) else ""
            if sorted(name for name, _ in arrays) != sorted(wanted):
                raise CorruptError("it saved other tensors than those asked for")
            return Run(dict(arrays), seconds, "Module", "float32")
        files = {name: job / "output" / f"0_{index}.txt" for index, name in enumerate(wanted)}
        if not all(file.is_file() for file in files.values()):
            raise CorruptError("an output was not written")
        outputs = {name: output.text_tensor(printed, name, file.read_bytes()) for name, file in files.items()}
        return Run(outputs, seconds, "Module", "text")

    def _error(self, path: PathArg, failure: Failure, happened: str, stage: str = "", said: str = "") -> EngineError:
        self.host.require_room()  # a full folder makes the tool fail in ways that look like the model's fault
        said = said.replace(f"{self._build.folder}{os.sep}", "")
        return self.host.error_about(path, MnnRunError, failure, happened, stage, said)
