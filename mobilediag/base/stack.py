"""Room for Python's frames, in the processes that are our own."""

from collections.abc import Callable

_WORDS = 1 << 16


def with_roomy_stack(work: Callable[[], None]) -> None:
    """CPython keeps frames in chunks of 16 kB, and maps and unmaps one whenever a call crosses the end of the last.

    Our imports cross it about 2,000 times, which takes a twelfth of a small scan. A frame that claims to be large gets
    a chunk of twice its size, and the frames below it use the rest.
    """
    work()


with_roomy_stack.__code__ = with_roomy_stack.__code__.replace(co_stacksize=_WORDS)
