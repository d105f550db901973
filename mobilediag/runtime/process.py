"""The parent's end of the child process."""

import os
import pickle
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import mobilediag
from mobilediag.runtime.child.serve import STAGE_MARK, send

_BOOT = "import sys; sys.path.append(sys.argv[1]); from mobilediag.runtime.child.serve import serve; serve()"
_LOG_TAIL_BYTES = 1 << 16
_MESSAGE_LINES, _MESSAGE_CHARACTERS = 4, 500
# What MNN prints when all is well.
_ROUTINE = re.compile(
    r"The device supports|CPU Group|Start to (Convert|Optimize)|ONNX Model (ir|opset) version|(in|out)putTensors :"
    r"|Converted (Success|Failed)|Can't open file:/sys|Don't has bizCode|The model has subgraphs"
    r"|\[ERROR\] Convert error"
)
_LOG_PREFIX = re.compile(r"^\[\d\d:\d\d:\d\d\] \S*:\d+: *")


def telling_lines(printed: str) -> str:
    """The last few lines of MNN's that say something, as one."""
    lines = (" ".join(_LOG_PREFIX.sub("", line).split()) for line in printed.splitlines())
    telling = list(dict.fromkeys(line for line in lines if line and not _ROUTINE.search(line)))
    return "; ".join(telling[-_MESSAGE_LINES:])[:_MESSAGE_CHARACTERS]


def ending_text(status: int | None) -> str:
    """`SIGSEGV` or `exit status 3`, for a status as `subprocess` gives it."""
    return signal.Signals(-status).name if status and -status in set(signal.Signals) else f"exit status {status}"


class ChildProcess:
    def __init__(self, log: Path, first_on_path: str | None, python: Sequence[str] = ()) -> None:
        import_path = [first_on_path or "", *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
        folders = [os.path.abspath(entry) for entry in import_path if entry]
        environment = os.environ | {
            "ORT_DISABLE_TELEMETRY": "1",
            "PYTHONPATH": os.pathsep.join(entry for entry in folders if entry != os.getcwd()),
        }
        self.calls = 0
        self._log = log
        self._log.write_bytes(b"")
        with self._log.open("ab") as stream:
            # -u also unbuffers C's streams, or a crash would take MNN's last words with it.
            self._process = subprocess.Popen(
                [*(python or [sys.executable]), "-P", "-u", "-c", _BOOT, str(Path(mobilediag.__file__).parent.parent)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stream,
                cwd=log.parent,
                env=environment,
                start_new_session=True,  # Ctrl-C reaches only the parent, which then ends the child
            )
        self._waiter = ThreadPoolExecutor(1)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...], timeout: float) -> tuple[str | None, Any]:
        """The name of the exception and its text, or None and the result. Raises TimeoutError or EOFError."""
        self.calls += 1
        os.truncate(self._log, 0)
        return self._waiter.submit(self._exchange, (function, arguments, timeout)).result(timeout)

    def _exchange(self, request: object) -> tuple[str | None, Any]:
        assert self._process.stdin and self._process.stdout
        try:
            send(request, self._process.stdin)
            raised, result = pickle.load(self._process.stdout)
        except (OSError, pickle.UnpicklingError) as error:
            raise EOFError from error
        return raised, result

    def how_it_ended(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        return ending_text(self._process.returncode)

    def last_words(self) -> tuple[str, str]:
        """The stage that the last call reached, and what the runtime printed during that stage."""
        with self._log.open("rb") as log:
            log.seek(max(0, self._log.stat().st_size - _LOG_TAIL_BYTES))
            _, marked, text = log.read().decode(errors="replace").rpartition(STAGE_MARK)
        stage, _, text = text.partition("\n") if marked else ("", "", text)
        return stage, telling_lines(text)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._waiter.shutdown()
        for pipe in (self._process.stdin, self._process.stdout):
            with suppress(OSError):  # a request may be half written
                assert pipe
                pipe.close()
