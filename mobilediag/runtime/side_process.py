"""A second child process, which works while the first one and the parent do."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

from mobilediag.base.files import PathArg
from mobilediag.runtime.engine import Engine

T = TypeVar("T")

TOO_LARGE_TO_HOLD_TWICE = 1 << 29  # bytes of weights


def size_of(*paths: PathArg) -> int:
    return sum(os.path.getsize(path) for path in paths if os.path.isfile(path))


class SideProcess:
    """It starts at once, shares the host's folder, and must be closed."""

    def __init__(self, host: Engine) -> None:
        with ExitStack() as stack:
            self._thread = stack.enter_context(ThreadPoolExecutor(1))
            self._engine = stack.enter_context(host.another_process())
            self._engine.start()  # here, since Linux ends a child with the thread that started it
            self.submit(lambda engine: engine.version)  # which has it load MNN
            self.close = stack.pop_all().close  # ends the work, done or not

    def submit(self, work: Callable[[Engine], T]) -> Future[T]:
        """`work` runs in another thread, so it must touch nothing but its engine."""
        return self._thread.submit(work, self._engine)
