"""Where the tool runs. This machine is here, and a phone in `phone.py`."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from mobilediag.errors import MobilediagError
from mobilediag.runtime.runs import Machine, this_machine
from mobilediag.runtime.tools.build import TOOL, Build


class Ended(NamedTuple):
    status: int  # negative for a signal
    printed: str


class Site(Protocol):
    machine: Machine

    def run(self, model: str, job: Path, arguments: Sequence[str], result: str) -> Ended:
        """Run the tool on `model` in the folder `job`, whose file or folder `result` is then up to date.

        `arguments` follow the model's. Raises subprocess.TimeoutExpired, with the tool stopped.
        """


def run_program(
    command: Sequence[str], timeout: float, folder: Path | None = None, environment: Mapping[str, str] | None = None
) -> Ended:
    # Into a file, since a pipe stays open as long as any process that the program started, such as adb's server.
    with tempfile.TemporaryFile() as log:
        status = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=folder, env=environment, timeout=timeout,
            start_new_session=True,  # Ctrl-C reaches only us, and not the adb that is cleaning up after it
            check=False,
        ).returncode  # fmt: skip
        log.seek(0)
        return Ended(status, log.read().decode(errors="replace").replace("\r\n", "\n"))


class ThisMachine:
    def __init__(self, build: Build, preloaded: str, timeout: float) -> None:
        if build.is_for_android:
            raise MobilediagError(f"its {TOOL} is built for Android; name a phone with --device SERIAL", build.given)
        self.machine = this_machine()
        self._build, self._timeout = build, timeout
        first = {"LD_LIBRARY_PATH": str(build.folder), "DYLD_LIBRARY_PATH": str(build.folder), "LD_PRELOAD": preloaded}
        self._environment = os.environ | {
            name: os.pathsep.join(filter(None, (entry, os.environ.get(name)))) for name, entry in first.items() if entry
        }

    def run(self, model: str, job: Path, arguments: Sequence[str], result: str) -> Ended:
        try:
            return run_program([str(self._build.tool), model, *arguments], self._timeout, job, self._environment)
        except OSError as error:
            built_for = f" (it is built for {self._build.abi})" if self._build.abi else ""
            cause = f"its {TOOL} can't be started on {self.machine.text}: {error.strerror}{built_for}"
            raise MobilediagError(cause, self._build.given) from error
