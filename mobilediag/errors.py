"""The one error that users see."""

from os import PathLike


class MobilediagError(Exception):
    """The tool could not do its job. The command line prints this as one line and exits with status 2."""

    def __init__(self, cause: str, path: str | PathLike[str] | None = None) -> None:
        super().__init__(cause, path)
        self.cause = cause
        self.path = path

    def __str__(self) -> str:
        return self.cause if self.path is None else f"{self.path}: {self.cause}"
