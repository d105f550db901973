"""The child process: call each function that the parent sends, and send back what it returns."""

import ctypes
import faulthandler
import os
import pickle
import signal
import sys
from typing import IO, Any

import numpy as np

from mobilediag.formats.onnx.partial_import import allow_partial_onnx

STAGE_MARK = "\0stage "
_GRACE_SECONDS = 10
_PR_SET_PDEATHSIG = 1


class RefusedError(Exception):
    """The runtime declined without raising; its reason is in what it printed."""


class SessionRefusedError(RefusedError):
    """A Session can't take the model, though a Module may."""


class ModuleOnlyError(SessionRefusedError):
    """The model has control flow, or a shape that depends on data."""


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # The child may be another Python, and numpy 1 can't read the pickles of numpy 2.
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            return np.ndarray, (value.shape, value.dtype.str, pickle.PickleBuffer(np.ascontiguousarray(value).data))
        return NotImplemented


def send(message: object, pipe: IO[bytes]) -> None:
    _Pickler(pipe, 5).dump(message)
    pipe.flush()


def enter_stage(stage: str) -> None:
    """Leave a mark in the log, which is all that survives a crash."""
    os.write(2, f"\n{STAGE_MARK}{stage}\n".encode())


def serve() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    allow_partial_onnx()
    # MNN prints to standard output, so the replies move to a descriptor of their own.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while True:
        try:
            function, arguments, timeout = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        # MNN holds the GIL while it hangs. This timer doesn't need it, so it ends an orphan on any system.
        faulthandler.dump_traceback_later(timeout + _GRACE_SECONDS, exit=True)
        reply: tuple[str | None, object]
        try:
            reply = None, function(*arguments)
        except Exception as error:  # MNN raises bare Exception
            reply = type(error).__name__, str(error)
        faulthandler.cancel_dump_traceback_later()
        send(reply, replies)
