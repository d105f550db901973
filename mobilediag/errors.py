"""The one error that users see."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike


class MobilediagError(Exception):
    """The tool could not do its job. The command line prints this as one line and exits with status 2."""

    def __init__(self, cause: str, path: str | PathLike[str] | None = None) -> None:
        super().__init__(cause, path)
        self.cause = cause
        self.path = path

    def __str__(self) -> str:
        return self.cause if self.path is None else f"{self.path}: {self.cause}"


@contextmanager
def faults_reported(path: str | PathLike[str] | None = None) -> Iterator[None]:
    """Turn a fault of our own into the same error: uncaught, it would exit with 1 and read as a finding."""
    try:
        yield
    except MobilediagError:
        raise
    except MemoryError as error:
        raise MobilediagError("out of memory", path) from error
    except Exception as error:
        raise MobilediagError(f"internal error, please report it: {error!r}", path) from error
