"""A second child process, which works while the first one and the parent do."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

from mobilediag.runtime.engine import Engine

T = TypeVar("T")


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
