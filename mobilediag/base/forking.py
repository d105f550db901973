"""Work on another core, in a copy of this process, which has all that was worked out so far."""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar, cast

T = TypeVar("T")


@contextmanager
def in_fork(work: Callable[[], T]) -> Iterator[Callable[[], T]]:
    """Gives a function that waits for the result. If no fork has one, it does the work itself, and meets its error."""
    # Windows has no fork, macOS's libraries don't survive one, and a lock that another thread holds would stay held.
    if sys.platform != "linux" or threading.active_count() > 1:
        yield work
        return
    reading, writing = os.pipe()
    with open(reading, "rb") as replies, open(writing, "wb") as reply:
        try:
            child = os.fork()
        except OSError:  # as under a limit on processes
            child = None
        if child == 0:
            try:
                replies.close()  # or it would wait for ever on a parent that was killed
                pickle.dump(work(), reply)
                reply.flush()
            finally:
                os._exit(0)  # the parent does all the cleaning up

        def result() -> T:
            with suppress(EOFError, pickle.UnpicklingError):
                return cast(T, pickle.load(replies))
            return work()

        try:
            reply.close()
            yield result
        finally:
            if child:
                with suppress(ProcessLookupError, ChildProcessError):  # where the caller ignores SIGCHLD
                    os.kill(child, signal.SIGKILL)
                    os.waitpid(child, 0)
